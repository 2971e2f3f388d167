apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: selfplay
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
    secretName: selfplay-tokens
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {cpu: 500m, memory: 512Mi}
    securityContext: &container-security
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}

  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # coordinators run here, but no worker, learner or evaluator
    template:
      spec:
        # Ray drains a node for 30 s, while a learner there saves, and only then begins to shut down.
        terminationGracePeriodSeconds: &grace 90
        securityContext: &pod-security
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: selfplay-cpu
            securityContext: *container-security
            envFrom: &settings
              - configMapRef: {name: selfplay-settings}
            volumeMounts: &mounts
              - {name: runs, mountPath: /mnt/runs}
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
        volumes: &volumes
          - name: runs
            persistentVolumeClaim: {claimName: selfplay-runs}

  workerGroupSpecs:
    - groupName: cpu
      minReplicas: 0
      maxReplicas: 32
      rayStartParams: {}
      template:
        spec:
          terminationGracePeriodSeconds: *grace
          securityContext: *pod-security
          containers:
            - name: ray
              image: selfplay-cpu
              securityContext: *container-security
              envFrom: *settings
              volumeMounts: *mounts
              resources: # Ray counts CPUs from the limit
                requests: {cpu: "8", memory: 16Gi}
                limits: {cpu: "8", memory: 16Gi}
          volumes: *volumes

    - groupName: gpu
      minReplicas: 0
      maxReplicas: 2
      labels:
        selfplay/workers: "no" # or they would take its spare CPUs, and keep the pod from going
      rayStartParams: {}
      template:
        spec:
          terminationGracePeriodSeconds: *grace
          securityContext: *pod-security
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: selfplay
              securityContext: *container-security
              envFrom: *settings
              volumeMounts: *mounts
              resources:
                requests: {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
          volumes: *volumes
