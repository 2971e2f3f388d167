apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: connect-four
  labels:
    app.kubernetes.io/component: job
spec:
  clusterSelector:
    ray.io/cluster: selfplay
  # After a lost head, KubeRay runs this again. `sweep` then resumes the run of this name, where `train` would
  # start another. A job that sweeps nothing is one run.
  entrypoint: >-
    selfplay sweep connect_four-alphazero --address auto
    --set name=connect-four
    --set storage=$SELFPLAY_STORAGE
    --set learner.device=$SELFPLAY_LEARNER_DEVICE
    --set workers.count=16
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "60"  # time for a last checkpoint when the job is stopped
  submitterConfig:
    backoffLimit: 20 # the submitter fails for as long as the head is away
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
