# Needs the secrets that docs/deploy.md makes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gpufleet

resources:
  - namespace.yaml
  - priority-class.yaml
  - server
  - agent

components:
  # Leave this out to use a Postgres of your own.
  - components/postgres
  # Unless NVIDIA's runtime is your GPU nodes' default, add the one that suits them.
  # - components/nvidia-runtime
  # - components/gke
  # - components/amd

# Put the names that your registry has them by in newName.
images:
  - {name: gpufleet-server, newName: gpufleet-server, newTag: 0.1.0}
  - {name: gpufleet-agent, newName: gpufleet-agent, newTag: 0.1.0}

# Any of each program's variables can go here.
configMapGenerator:
  - name: gpufleet-server
    literals:
      - GPUFLEET_LOG_FORMAT=json
  - name: gpufleet-agent
    literals:
      - GPUFLEET_SERVER=http://gpufleet-server:8750
