apiVersion: apps/v1
kind: Deployment
metadata:
  name: selfplay-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: selfplay-dashboard
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dashboard
          image: selfplay-cpu
          command: [selfplay, dashboard, --storage, $(SELFPLAY_STORAGE), --host, 0.0.0.0, --port, "8000"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          envFrom:
            - configMapRef: {name: selfplay-settings}
          env:
            - name: SELFPLAY_DASHBOARD_TOKEN
              valueFrom:
                secretKeyRef: {name: selfplay-tokens, key: dashboard_token}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            tcpSocket: {port: http}
          volumeMounts:
            - {name: runs, mountPath: /mnt/runs, readOnly: true}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: selfplay-runs}
---
apiVersion: v1
kind: Service
metadata:
  name: selfplay-dashboard
spec:
  selector:
    app.kubernetes.io/name: selfplay-dashboard
  ports:
    - {name: http, port: 8000, targetPort: http}
