# For NVIDIA's runtime as the runtime class `nvidia`, as the GPU Operator and k3s set it up.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - daemonset
patches:
  - target: {kind: DaemonSet, labelSelector: gpufleet/nodes=default}
    patch: |
      - op: add
        path: /spec/template/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchExpressions/-
        value: {key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}
