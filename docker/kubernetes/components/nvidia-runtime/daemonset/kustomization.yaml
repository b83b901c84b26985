apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../agent
nameSuffix: -nvidia-runtime
labels:
  - pairs: {gpufleet/nodes: nvidia-runtime}
    includeSelectors: true
patches:
  - path: patch.yaml
