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
                  - {key: cloud.google.com/gke-accelerator, operator: Exists}
      containers:
        - name: agent
          env:
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
          volumeMounts:
            - {name: driver, mountPath: /usr/local/nvidia, readOnly: true, mountPropagation: HostToContainer}
            # The host's own, since a container's is a copy from its start, when the driver may not be installed yet.
            - {name: dev, mountPath: /dev}
          # The default is in /dev.
          terminationMessagePath: /tmp/termination-log
          securityContext: {privileged: true, allowPrivilegeEscalation: null}
      volumes:
        - name: driver
          hostPath: {path: /home/kubernetes/bin/nvidia, type: DirectoryOrCreate}
        - name: dev
          hostPath: {path: /dev, type: Directory}
