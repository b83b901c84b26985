apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../agent
nameSuffix: -gke
labels:
  - pairs: {gpufleet/nodes: gke}
    includeSelectors: true
patches:
  - path: patch.yaml
