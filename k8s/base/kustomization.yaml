apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: selfplay
resources:
  - namespace.yaml
  - volume.yaml
  - raycluster.yaml
  - rayjob.yaml
  - dashboard.yaml
images:
  - name: selfplay
    newName: selfplay # where you pushed the image
    newTag: 0.1.0
  - name: selfplay-cpu
    newName: selfplay-cpu # the same image will do, but is gigabytes larger
    newTag: 0.1.0
configMapGenerator:
  - name: selfplay-settings
    literals:
      - SELFPLAY_STORAGE=/mnt/runs
      - SELFPLAY_LEARNER_DEVICE=cuda
      - SELFPLAY_CACHE=/mnt/runs/.cache # so that only the first pod compiles a game
secretGenerator:
  - name: selfplay-tokens
    envs: [tokens.env] # auth_token and dashboard_token; you write it, and git ignores it
generatorOptions:
  disableNameSuffixHash: true # Kustomize does not follow renames into KubeRay's resources
