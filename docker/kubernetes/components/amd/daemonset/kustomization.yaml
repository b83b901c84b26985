apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../agent
nameSuffix: -amd
labels:
  - pairs: {gpufleet/nodes: amd}
    includeSelectors: true
patches:
  - path: patch.yaml
