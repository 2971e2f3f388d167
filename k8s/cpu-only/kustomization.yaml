apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: selfplay
resources:
  - ../base # or ../s3, for a bucket as well
configMapGenerator:
  - name: selfplay-settings
    behavior: merge
    literals:
      - SELFPLAY_LEARNER_DEVICE=cpu
patches:
  - target: {kind: RayCluster}
    patch: |
      - {op: test, path: /spec/workerGroupSpecs/1/groupName, value: gpu}
      - {op: remove, path: /spec/workerGroupSpecs/1}
