apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpufleet-agent
spec:
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/os, operator: In, values: [linux]}
                  - {key: nvidia.com/gpu.present, operator: In, values: ["true"]}
      runtimeClassName: nvidia
