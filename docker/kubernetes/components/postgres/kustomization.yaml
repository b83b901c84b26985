# One Postgres on a volume of the default storage class, with neither a standby nor backups.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - statefulset.yaml
  - service.yaml
  - network-policy.yaml
patches:
  - path: server-patch.yaml
