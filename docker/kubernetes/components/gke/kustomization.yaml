# For the driver that GKE installs, which has no runtime to hand it out. Only a privileged pod may open a GPU that it
# has not reserved.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - daemonset
patches:
  - target: {kind: DaemonSet, labelSelector: gpufleet/nodes=default}
    patch: |
      - op: add
        path: /spec/template/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchExpressions/-
        value: {key: cloud.google.com/gke-accelerator, operator: DoesNotExist}
  - target: {kind: Namespace}
    patch: |
      - op: add
        path: /metadata/labels/pod-security.kubernetes.io~1enforce
        value: privileged
