apiVersion: v1
kind: Namespace
metadata:
  name: selfplay
  labels:
    pod-security.kubernetes.io/enforce: restricted
