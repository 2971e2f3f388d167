apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: selfplay-runs
spec:
  accessModes: [ReadWriteMany] # every pod reads and writes the same runs
  resources:
    requests:
      storage: 100Gi
