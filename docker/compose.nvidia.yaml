# Gives the agent the host's driver and GPUs. It needs the NVIDIA Container Toolkit.
services:
  agent:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, compute, utility]}
