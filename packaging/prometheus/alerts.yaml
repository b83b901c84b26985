# Alert rules for gpufleet-server. Every replica reports the same fleet, so each rule gives one alert for a job.
groups:
  - name: gpufleet
    rules:
      - alert: GpufleetArtifactFails
        # An artifact can fail on no node, as when its selector matches none any more.
        expr: >-
          max by (job, artifact) (gpufleet_artifact_failing_nodes) > 0
          or max by (job, artifact) (gpufleet_artifact_ok == 0 and gpufleet_artifact_current == 1)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.artifact }} fails its check; failing nodes: {{ $value }}"
          description: "`gpufleet artifacts show {{ $labels.artifact }}` has the causes and fixes, and `artifacts history` the change."

      - alert: GpufleetVerdictsNotCurrent
        # Without Postgres none is current, and that has its own alert.
        expr: >-
          count by (job, instance) (gpufleet_artifact_current == 0)
          unless on (job, instance) gpufleet_snapshot_stale == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has no current verdict for some artifacts: {{ $value }}"
          description: "`gpufleet artifacts list` says which, and why."

      - alert: GpufleetPlanIncomplete
        expr: min by (job) (gpufleet_plan_complete) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The default plan leaves nodes out, so pipelines get no value
          description: "`gpufleet targets` names the nodes and the fix."

      - alert: GpufleetSnapshotStale
        expr: gpufleet_snapshot_stale == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach Postgres"
          description: It answers for the fleet as it was, and stores nothing. After its --max-stale it refuses pipelines.

      - alert: GpufleetNodesSilent
        expr: max by (job) (gpufleet_nodes{state="silent"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Agents that have stopped reporting: {{ $value }}"
          description: Their nodes are planned for and checked as they last were. Restart the agents, or retire the nodes.
