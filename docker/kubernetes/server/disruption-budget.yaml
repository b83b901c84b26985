apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpufleet-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: gpufleet-server}
