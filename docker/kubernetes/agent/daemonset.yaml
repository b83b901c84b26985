# It runs on every Linux node, since no label marks the GPU nodes of every cluster. Each component with a DaemonSet of
# its own takes its nodes away from this one.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpufleet-agent
  labels: &labels
    app.kubernetes.io/name: gpufleet-agent
    app.kubernetes.io/part-of: gpufleet
    gpufleet/nodes: default
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpufleet-agent, gpufleet/nodes: default}
  updateStrategy:
    # Two agents at once on a node would be taken for two hosts with one id.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: gpufleet-agent
      # nvidia.com/gpu, amd.com/gpu and whatever else a pool is tainted with: a node that is missed is not planned for.
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/os, operator: In, values: [linux]}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: gpufleet-agent
          envFrom:
            - configMapRef: {name: gpufleet-agent}
          env:
            - name: GPUFLEET_ID
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: GPUFLEET_TOKEN
              valueFrom:
                secretKeyRef: {name: gpufleet-agent, key: enrol-token}
          # No GPU is asked for, so none is taken from jobs. The image's NVIDIA_VISIBLE_DEVICES=all shows them.
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/gpufleet-agent}
            - {name: tmp, mountPath: /tmp}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        # The key lasts as long as the pod. The next pod enrols again, and is known by the node's GPUs.
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
