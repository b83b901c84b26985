//! Prometheus metrics: requests are counted as they come, and the fleet is measured when it is scraped.

use std::time::Duration;

use axum::http::{Method, StatusCode};
use gpufleet_compat::{Plan, Summary};
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::work::{Lane, Lanes};
use crate::snapshot::Snapshot;
use crate::verdicts::Verdicts;

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

/// Every value comes from a fixed set, so callers cannot make the metrics grow.
#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    method: &'static str,
    route: String,
    status: u16,
}

pub(super) struct Metrics {
    requests: Family<RequestLabels, Counter>,
    durations: Family<RequestLabels, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let durations = Family::<_, Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.000_25, 4.0, 9))
        });
        Self { requests: Family::default(), durations }
    }
}

impl Metrics {
    pub(super) fn count(&self, method: &Method, route: &str, status: StatusCode, took: Duration) {
        let method = METHODS.into_iter().find(|name| method == name).unwrap_or("other");
        let labels = RequestLabels { method, route: route.into(), status: status.as_u16() };
        self.requests.get_or_create(&labels).inc();
        self.durations.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub(super) fn render(
        &self,
        fleet: &Summary,
        plan: &Plan,
        snapshot: &Snapshot,
        verdicts: &Verdicts,
        lanes: &Lanes,
    ) -> String {
        let mut registry = Registry::with_prefix("gpufleet");
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register("http_request_duration_seconds", "Time to answer", self.durations.clone());
        register_fleet(&mut registry, fleet);
        register_plan(&mut registry, plan);
        register_snapshot(&mut registry, snapshot);
        register_artifacts(&mut registry, verdicts);
        register_lanes(&mut registry, lanes);
        let mut text = String::new();
        // Writing to a string does not fail.
        prometheus_client::encoding::text::encode(&mut text, &registry).ok();
        text
    }
}

type GaugeLabels = Vec<(&'static str, String)>;
type Gauges = Family<GaugeLabels, Gauge>;

fn set(gauges: &Gauges, labels: &GaugeLabels, value: u64) {
    gauges.get_or_create(labels).set(value.cast_signed());
}

fn gauge(value: u64) -> Gauge {
    let gauge = Gauge::default();
    gauge.set(value.cast_signed());
    gauge
}

fn register_fleet(registry: &mut Registry, fleet: &Summary) {
    let by_state = Gauges::default();
    for (state, count) in [
        ("all", fleet.node_count),
        ("silent", fleet.silent_count),
        ("degraded", fleet.degraded_count),
        ("ignored", fleet.ignored_count),
    ] {
        set(&by_state, &vec![("state", state.into())], count);
    }
    registry.register("nodes", "Nodes by state; one can be in several", by_state);

    let by_capability = Gauges::default();
    let gpus = Gauges::default();
    for row in &fleet.capabilities {
        let labels = vec![("capability", or_unknown(&row.capability))];
        set(&by_capability, &labels, row.node_count);
        set(&gpus, &labels, row.gpu_count);
    }
    registry.register("nodes_by_capability", "Nodes that have a GPU of this capability", by_capability);
    registry.register("gpus", "GPUs by capability", gpus);

    let by_driver = Gauges::default();
    for row in &fleet.drivers {
        let labels = vec![("driver", or_unknown(&row.version)), ("cuda", or_unknown(&row.cuda))];
        set(&by_driver, &labels, row.node_count);
    }
    registry.register("nodes_by_driver", "NVIDIA nodes by driver", by_driver);
}

fn register_plan(registry: &mut Registry, plan: &Plan) {
    registry.register(
        "plan_complete",
        "Whether the default plan covers every node",
        gauge(plan.complete.into()),
    );
    registry.register("plan_builds", "Builds in the default plan", gauge(plan.builds.len() as u64));
}

fn register_snapshot(registry: &mut Registry, snapshot: &Snapshot) {
    let unsaved = gauge(snapshot.heartbeats.unsaved_count() as u64);
    registry.register("heartbeats_unsaved", "Nodes whose last heartbeat is not in Postgres yet", unsaved);

    let stale_for = snapshot.stale_for().map(Duration::from);
    let is_stale = gauge(stale_for.is_some().into());
    let stale_seconds = gauge(stale_for.unwrap_or_default().as_secs());
    registry.register("snapshot_stale", "Whether Postgres is unreachable", is_stale);
    registry.register("snapshot_stale_seconds", "How long it has been unreachable", stale_seconds);
}

fn register_artifacts(registry: &mut Registry, verdicts: &Verdicts) {
    let reading = verdicts.latest();
    let (failing, passes, current) = (Gauges::default(), Gauges::default(), Gauges::default());
    for (name, artifact) in &reading.round.artifacts {
        let labels = vec![("artifact", name.to_string())];
        let is_current = reading.is_current(artifact);
        let standing = artifact.standing.as_deref();
        set(&current, &labels, is_current.into());
        set(&passes, &labels, (is_current && standing.is_some_and(|standing| standing.ok)).into());
        // An old 0 would pass for good news.
        if let Some(count) =
            standing.map(|standing| standing.nodes.fails).filter(|count| is_current || *count > 0)
        {
            set(&failing, &labels, count);
        }
    }
    registry.register("artifact_failing_nodes", "Nodes on which an artifact fails", failing);
    registry.register(
        "artifact_ok",
        "Whether an artifact's verdict is current, and its check passes",
        passes,
    );
    registry.register("artifact_current", "Whether an artifact's verdict is current", current);

    let judged = Counter::<u64>::default();
    judged.inc_by(verdicts.judged_kinds());
    registry.register(
        "artifact_checks",
        "Checks of one artifact on one kind of node, to keep verdicts current",
        judged,
    );
}

fn register_lanes(registry: &mut Registry, lanes: &Lanes) {
    let waiting = Gauges::default();
    let begun = Family::<GaugeLabels, Counter>::default();
    for lane in Lane::ALL {
        let labels = vec![("lane", lane.name().to_owned())];
        set(&waiting, &labels, lanes.waiting(lane));
        begun.get_or_create(&labels).inc_by(lanes.begun(lane));
    }
    registry.register("work_waiting", "Requests that wait for their turn", waiting);
    registry.register("work_begun", "Requests whose turn has come", begun);
}

fn or_unknown(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or_else(|| "unknown".into(), ToString::to_string)
}
