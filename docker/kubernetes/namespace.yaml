apiVersion: v1
kind: Namespace
metadata:
  name: gpufleet
  labels:
    pod-security.kubernetes.io/enforce: restricted
