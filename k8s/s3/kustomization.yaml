apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: selfplay
resources:
  - ../base
configMapGenerator:
  - name: selfplay-settings
    behavior: merge
    literals:
      - SELFPLAY_STORAGE=s3://my-bucket/runs
      - SELFPLAY_CACHE= # each pod's own
secretGenerator:
  - name: selfplay-s3
    envs: [s3.env] # AWS_ACCESS_KEY_ID and the like; you write it, and git ignores it
generatorOptions:
  disableNameSuffixHash: true
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: selfplay-runs, namespace: selfplay}
  - target: {kind: RayCluster}
    patch: |
      - {op: remove, path: /spec/headGroupSpec/template/spec/volumes}
      - {op: remove, path: /spec/headGroupSpec/template/spec/containers/0/volumeMounts}
      - op: add
        path: /spec/headGroupSpec/template/spec/containers/0/envFrom/-
        value: {secretRef: {name: selfplay-s3}}
      - {op: remove, path: /spec/workerGroupSpecs/0/template/spec/volumes}
      - {op: remove, path: /spec/workerGroupSpecs/0/template/spec/containers/0/volumeMounts}
      - op: add
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/envFrom/-
        value: {secretRef: {name: selfplay-s3}}
      - {op: remove, path: /spec/workerGroupSpecs/1/template/spec/volumes}
      - {op: remove, path: /spec/workerGroupSpecs/1/template/spec/containers/0/volumeMounts}
      - op: add
        path: /spec/workerGroupSpecs/1/template/spec/containers/0/envFrom/-
        value: {secretRef: {name: selfplay-s3}}
  - target: {kind: Deployment}
    patch: |
      - {op: remove, path: /spec/template/spec/volumes}
      - {op: remove, path: /spec/template/spec/containers/0/volumeMounts}
      - op: add
        path: /spec/template/spec/containers/0/envFrom/-
        value: {secretRef: {name: selfplay-s3}}
