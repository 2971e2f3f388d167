apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: connect-four
  labels:
    app.kubernetes.io/component: job
spec:
  clusterSelector:
    ray.io/cluster: selfplay
  entrypoint: >-
    selfplay train connect_four-alphazero --address auto
    --set storage=$SELFPLAY_STORAGE
    --set learner.device=$SELFPLAY_LEARNER_DEVICE
    --set workers.count=16
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "60"  # time for a last checkpoint when the job is stopped
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: selfplay-cpu
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          envFrom: # this pod's shell fills in the entry point's variables
            - configMapRef: {name: selfplay-settings}
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {cpu: "1", memory: 512Mi}
