# For `promtool test rules`. Servers a and b are replicas.
rule_files:
  - ../../packaging/prometheus/alerts.yaml
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'gpufleet_artifact_failing_nodes{job="f", instance="a", artifact="broken"}', values: 0 0 4x5 0x5}
      - {series: 'gpufleet_artifact_failing_nodes{job="f", instance="b", artifact="broken"}', values: 0 0 4x5 0x5}
      - {series: 'gpufleet_artifact_ok{job="f", instance="a", artifact="broken"}', values: 1 1 0x5 1x5}
      - {series: 'gpufleet_artifact_current{job="f", instance="a", artifact="broken"}', values: 1x15}
      - {series: 'gpufleet_artifact_failing_nodes{job="f", instance="a", artifact="homeless"}', values: 0x15}
      - {series: 'gpufleet_artifact_ok{job="f", instance="a", artifact="homeless"}', values: 1x8 0x6}
      - {series: 'gpufleet_artifact_current{job="f", instance="a", artifact="homeless"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 1m, alertname: GpufleetArtifactFails, exp_alerts: []}
      - eval_time: 4m
        alertname: GpufleetArtifactFails
        exp_alerts:
          - exp_labels: {job: f, artifact: broken, severity: critical}
            exp_annotations:
              summary: "broken fails its check; failing nodes: 4"
              description: "`gpufleet artifacts show broken` has the causes and fixes, and `artifacts history` the change."
      - eval_time: 12m
        alertname: GpufleetArtifactFails
        exp_alerts:
          - exp_labels: {job: f, artifact: homeless, severity: critical}
            exp_annotations:
              summary: "homeless fails its check; failing nodes: 0"
              description: "`gpufleet artifacts show homeless` has the causes and fixes, and `artifacts history` the change."

  - interval: 1m
    input_series:
      - {series: 'gpufleet_snapshot_stale{job="f", instance="a"}', values: 0 1x20}
      - {series: 'gpufleet_snapshot_stale{job="f", instance="b"}', values: 0 1 0x20}
      - {series: 'gpufleet_artifact_ok{job="f", instance="a", artifact="x"}', values: 1 0x20}
      - {series: 'gpufleet_artifact_current{job="f", instance="a", artifact="x"}', values: 1 0x20}
      - {series: 'gpufleet_artifact_current{job="f", instance="b", artifact="x"}', values: 1 0x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: GpufleetArtifactFails, exp_alerts: []}
      - eval_time: 4m
        alertname: GpufleetSnapshotStale
        exp_alerts:
          - exp_labels: {job: f, instance: a, severity: critical}
            exp_annotations:
              summary: a cannot reach Postgres
              description: It answers for the fleet as it was, and stores nothing. After its --max-stale it refuses pipelines.
      - eval_time: 15m
        alertname: GpufleetVerdictsNotCurrent
        exp_alerts:
          - exp_labels: {job: f, instance: b, severity: warning}
            exp_annotations:
              summary: "b has no current verdict for some artifacts: 1"
              description: "`gpufleet artifacts list` says which, and why."

  - interval: 1m
    input_series:
      - {series: 'gpufleet_plan_complete{job="f", instance="a"}', values: 1 0x40}
      - {series: 'gpufleet_nodes{job="f", instance="a", state="all"}', values: 50x40}
      - {series: 'gpufleet_nodes{job="f", instance="a", state="silent"}', values: 0 3x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: GpufleetPlanIncomplete, exp_alerts: []}
      - {eval_time: 30m, alertname: GpufleetNodesSilent, exp_alerts: []}
      - eval_time: 20m
        alertname: GpufleetPlanIncomplete
        exp_alerts:
          - exp_labels: {job: f, severity: warning}
            exp_annotations:
              summary: The default plan leaves nodes out, so pipelines get no value
              description: "`gpufleet targets` names the nodes and the fix."
      - eval_time: 35m
        alertname: GpufleetNodesSilent
        exp_alerts:
          - exp_labels: {job: f, severity: warning}
            exp_annotations:
              summary: "Agents that have stopped reporting: 3"
              description: Their nodes are planned for and checked as they last were. Restart the agents, or retire the nodes.
