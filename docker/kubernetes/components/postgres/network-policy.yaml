apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpufleet-postgres
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: gpufleet-postgres}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: gpufleet-server}
      ports:
        - port: 5432
