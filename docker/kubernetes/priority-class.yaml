# The agent is scheduled before jobs, and evicted after them. It never takes the place of one that runs.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpufleet-agent
value: 1000000
preemptionPolicy: Never
