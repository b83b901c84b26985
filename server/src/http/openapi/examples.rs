//! Example bodies, computed from a small fleet by the code that serves the real ones, so that none goes stale.

use gpufleet_compat::internal::{Code, CodePool, FleetView, StoredCheck, place};
use gpufleet_compat::{
    ArtifactName, ArtifactOptions, Finding, Fleet, Format, Impact, Inventory, LibraryQuery, Node, NodeId,
    NodeSet, Plan, PlanQuery, Prebuilt, Refusal, Report, SuggestQuery, Support, TargetSupport, Timestamp,
    WhatIf, from_json,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::http::error::ApiError;
use crate::http::routes::health;

/// The name of a schema, and a value of it.
type ExampleBody = (&'static str, Value);

pub(super) struct Examples {
    /// The first of a schema is the example of its routes, unless `requests` has one; later ones fill the fields that it lacks.
    pub(super) bodies: Vec<ExampleBody>,
    /// Of a text format.
    pub(super) text: Value,
    pub(super) node_id: NodeId,
    /// Of a text format, for a plan that is not complete.
    pub(super) refusal: Option<Refusal>,
}

impl Examples {
    pub(super) fn compute() -> Self {
        let sample = SampleFleet::new();
        // A schema that several bodies share takes each field's example from the first, so the order matters.
        let bodies = [
            sample.check_bodies(),
            sample.environment_bodies(),
            sample.image_bodies(),
            sample.plan_bodies(),
            sample.suggestion_bodies(),
            sample.report_bodies(),
            sample.inventory_bodies(),
            table_bodies(),
            access_bodies(sample.now),
            sample.other_bodies(),
            sample.artifact_bodies().unwrap_or_default(),
        ];
        let rendered = sample.default_plan().render(Format::Nvcc, &PlanQuery::default());
        let cuda_13 = with_toolkit("13.0");
        let incomplete_plan = sample.fleet.plan(&cuda_13, sample.now);
        Self {
            bodies: bodies.concat(),
            text: json!(rendered.ok().map(|rendered| rendered.text + "\n")),
            node_id: sample.hopper.id,
            refusal: incomplete_plan.render(Format::Nvcc, &cuda_13).err(),
        }
    }

    pub(super) fn body(&self, schema: &str) -> Option<&Value> {
        self.bodies.iter().find(|(name, _)| *name == schema).map(|(_, body)| body)
    }
}

#[expect(clippy::expect_used, reason = "the examples are compiled in, and a test builds the document")]
pub(super) fn read<T: DeserializeOwned>(value: &Value) -> T {
    from_json(value.to_string().as_bytes()).expect("an example is not valid")
}

fn with_toolkit(toolkit: &str) -> PlanQuery {
    read(&json!({"toolkit": toolkit}))
}

fn fleet_of(node: &Value) -> Fleet {
    let inventory: Inventory = read(&json!({"nodes": [node]}));
    Fleet::from(&inventory)
}

/// An imported V100 node, and an H200 node as its agent reports it.
struct SampleFleet {
    volta: Value,
    hopper: Node,
    fleet: Fleet,
    now: Timestamp,
}

impl SampleFleet {
    fn new() -> Self {
        let now: Timestamp = read(&json!("2026-12-25T09:30:00Z"));
        let volta = json!({"id": "volta-01", "labels": {"pool": "train"}, "driver": {"version": "535.183.01"},
            "devices": [{"name": "Tesla V100-SXM2-32GB", "capability": "7.0", "count": 4}]});
        let report = serde_json::from_str(include_str!("h200-report.json")).unwrap_or_default();
        let mut report: Report = read(&report);
        report.labels = read(&json!({"pool": "train"}));
        let mut hopper = Node::new(read(&json!("hopper-01")), report);
        hopper.last_seen = Some(now);
        let inventory: Inventory = read(&json!({"exported_at": now, "nodes": [volta, hopper]}));
        Self { volta, hopper, fleet: Fleet::from(&inventory), now }
    }

    fn default_plan(&self) -> Plan {
        self.fleet.plan(&PlanQuery::default(), self.now)
    }

    fn check(&self, request: &Value) -> Value {
        let query = read(&json!({}));
        json!(self.fleet.check(&read(request), &query, self.now).ok())
    }

    fn check_bodies(&self) -> Vec<ExampleBody> {
        let built = json!({"binaries": [{
            "name": "libkernels.a", "kind": "archive", "host_arch": "x86_64", "toolkit": "12.9",
            "fatbins": [{"role": "registered", "has_kernels": true, "count": 12, "member": "softmax.o", "images": [
                {"target": "sm_80", "toolkit": "12.9", "bytes": 2_411_520},
                {"target": "sm_90", "toolkit": "12.9", "bytes": 2_630_144},
                {"target": "compute_90", "isa": "8.8", "compression": "lz4", "bytes": 802_816}]}]}]});
        let host_only = json!({"name": "libhost.so", "needs": ["libcudart.so.12"], "allow_partial": false, "fatbins": []});
        let lto_only =
            json!({"name": "part.o", "fatbins": [{"images": [{"form": "lto", "target": "compute_70"}]}]});
        let other_fields = json!({"targets": "7.0;9.0+PTX", "toolkit": "12.9", "libraries": {"cudnn": "9.10.2"},
            "presets": ["jax"], "binaries": [host_only, lto_only]});
        vec![
            ("CheckRequest", built.clone()),
            ("Check", self.check(&built)),
            ("Check", self.check(&json!({"binaries": [host_only], "targets": "gfx942"}))),
            ("CheckRequest", other_fields),
        ]
    }

    fn environment_bodies(&self) -> Vec<ExampleBody> {
        let package = |name, version| {
            json!({"name": name, "version": version, "environment": ".venv", "is_installed": true,
                "is_conda": false, "is_local": false})
        };
        let file = |package, path, target| {
            json!({"name": format!(".venv/lib/python3.12/site-packages/{path}"), "package": package,
                "environment": ".venv", "fatbins": [{"images": [{"target": target, "toolkit": "12.8"}]}]})
        };
        let mut torch = package("torch", "2.8.0");
        torch["built_for"] = json!("cuda 12.8");
        let binaries = json!([
            file("torch", "torch/lib/libtorch_cuda.so", "sm_90"),
            file("ours", "ours/blackwell.so", "sm_100a"),
            file("ours", "ours/legacy.so", "sm_70"),
            {"name": "cuda/libnvvm.so.4", "soname": "libnvvm.so.4", "compiler_version": "12.8.93",
                "run_path": ["$ORIGIN"], "read_outside": "/usr/local/cuda/nvvm/lib64/libnvvm.so.4", "fatbins": []}
        ]);
        let policy = json!({
            "part": [{"package": "ours", "from": "1.0", "below": "2.0", "files": "ours/blackwell.so",
                "loading": "required", "gpus": "10.0-", "reason": "it is imported only on Blackwell"}],
            "accept": [{"package": "ours", "files": "ours/legacy.so", "code": "no_kernel_image", "gpus": "9.0",
                "reason": "no job on these nodes calls it"}]});
        let request = json!({"binaries": binaries, "packages": [torch, package("ours", "1.2")], "policy": policy,
            "unread": [{"name": ".venv/lib/libextra.so", "reason": "a link to nothing"}]});
        let check = self.fleet.check(&read(&request), &read(&json!({"by": "pool"})), self.now);
        vec![
            ("Check", json!(check.ok())),
            ("CheckRequest", request),
            ("CheckRequest", json!({"what_if": {"drop": "gpu.capability=7.0"}})),
        ]
    }

    fn image_bodies(&self) -> Vec<ExampleBody> {
        let name = "docker://registry.example.com/team/trainer:1.4";
        let file = |path| format!("{name}/usr/local/cuda-13.2/{path}");
        let libcuda = file("compat/libcuda.so.595.45.04");
        let binaries = json!([{"name": libcuda, "soname": "libcuda.so.1", "has_rpath": true, "fatbins": [],
            "cuda_compat": {"cuda": "13.2", "branches": [535, 570, 580, 590, 595], "brands": [1, 2, 14]}}]);
        let platform = json!({"host_arch": "x86_64", "root": name, "variables": {"NVIDIA_REQUIRE_CUDA": "cuda>=13.2"},
            "program_path": ["/opt/venv/bin", "/usr/bin"], "python_path": ["/opt/venv"],
            "compilers": [file("bin/ptxas")], "misnamed_libraries": [file("lib64/libcublas.so")],
            "libraries": [{"soname": "libcudart.so.13", "binary": file("lib64/libcudart.so.13.2.51"),
                "is_on_library_path": true}],
            "libcuda": {"binary": libcuda, "version": "595.45.04", "route": "runtime_hook"}});
        let image = json!({"name": name, "digest": format!("sha256:{}", "5d".repeat(32)), "is_sif": false,
            "platforms": [platform]});
        let request = json!({"binaries": binaries, "images": [image]});
        let check = self.fleet.check(&read(&request), &read(&json!({})), self.now);
        vec![("Check", json!(check.ok())), ("CheckRequest", request)]
    }

    fn plan_bodies(&self) -> Vec<ExampleBody> {
        let ampere = json!({"id": "ampere-01", "driver": {"version": "550.127.08"}, "devices": [{"capability": "8.0"}]});
        let upgradable = fleet_of(&ampere).plan(&with_toolkit("13.0"), self.now);
        let mixed_drivers = self.fleet.plan(&with_toolkit("12.8"), self.now);
        let blackwell =
            json!({"id": "new-01", "driver": {"version": "580.178.04"}, "devices": [{"capability": "10.0"}]});
        let assume = json!([{"selector": "driver.cuda<12.8", "version": "570.124.06", "cuda": "12.8"}]);
        vec![
            ("Plan", json!(self.default_plan())),
            ("Plan", json!(upgradable)),
            ("Plan", json!(mixed_drivers)),
            ("Summary", json!(self.fleet.summary(None, self.now))),
            ("WhatIf", json!({"add": [blackwell], "assume": assume})),
            ("WhatIf", json!({"inventory": {"nodes": [self.volta]}, "drop": "gpu.capability=7.0"})),
        ]
    }

    fn suggestion_bodies(&self) -> Vec<ExampleBody> {
        let node = |capability| json!({"id": "node-01", "driver": {"version": "550.127.08"}, "devices": [{"capability": capability}]});
        let (upgradable, amd) = (fleet_of(&node("8.0")), fleet_of(&node("gfx942")));
        let questions =
            [(&self.fleet, Prebuilt::Torch), (&upgradable, Prebuilt::CudaImage), (&amd, Prebuilt::Jax)];
        let answer =
            |(fleet, package): (&Fleet, _)| fleet.suggest(package, &SuggestQuery::default(), self.now);
        questions.map(|question| ("Suggestion", json!(answer(question)))).into()
    }

    fn report_bodies(&self) -> Vec<ExampleBody> {
        let problem = json!({"code": Code::FabricNotReady.as_str(), "message": "The NVLink fabric is not ready",
            "fix": "Start nvidia-fabricmanager", "path": "/usr/lib/libcuda.so.580.178.04"});
        let older = json!({"path": "/usr/local/cuda-12.1/lib64/libnvJitLink.so.12", "version": "12.1"});
        let mut shadowed = wheel("nvjitlink", "12.9", "libnvJitLink.so.12");
        shadowed["shadowed_by"] = older.clone();
        shadowed["version_source"] = json!("package");
        let mut with_hazard = self.volta.clone();
        with_hazard["libraries"] = json!([wheel("cusparse", "12.5.10", "libcusparse.so.12"), shadowed]);
        vec![
            ("Report", json!(self.hopper.report)),
            ("Report", json!({"problems": [problem], "libraries": [shadowed, {"shadows": [older]}]})),
            ("Report", json!({"devices": [{"brand": "nvidia"}]})),
            ("Libraries", json!(self.fleet.libraries(&LibraryQuery::default(), self.now))),
            ("Problems", json!(fleet_of(&with_hazard).problems(None, self.now))),
        ]
    }

    fn inventory_bodies(&self) -> Vec<ExampleBody> {
        let digest = self.hopper.report.digest();
        vec![
            ("Node", json!(self.hopper)),
            ("NodePage", json!({"items": [read::<Node>(&self.volta)], "next": "volta-01"})),
            ("Inventory", json!({"exported_at": self.now, "nodes": [self.volta]})),
            ("Imported", json!({"stored": 1, "kept_live": 0})),
            ("Prune", json!({"sources": ["kubernetes"], "keep": ["volta-01"], "force": false})),
            ("Pruned", json!({"retired": ["volta-02"]})),
            ("Receipt", json!({"digest": digest})),
            ("Heartbeat", json!({"digest": digest})),
            ("LabelPatch", json!({"labels": {"pool": "serve", "spot": null}})),
        ]
    }

    /// An image for the H200, which a B200 would fail on.
    fn artifact_bodies(&self) -> Option<Vec<ExampleBody>> {
        let name: ArtifactName = read(&json!("trainer:1.4"));
        let build = json!({"targets": "sm_90", "toolkit": "13.0"});
        let options = json!({"selector": "pool=train", "vendor": "nvidia", "host_arch": "x86_64", "seen_within": "7d",
            "features": "baseline", "strict": false, "environment": "system"});
        let stored =
            StoredCheck::new(&read(&build), &ArtifactOptions::default(), &mut CodePool::default()).ok()?;
        let view = FleetView::new(self.fleet.clone().into(), self.now);
        let today = stored.standing(&view, None);
        let new = |id, devices| json!({"id": id, "driver": {"version": "580.178.04"}, "devices": [devices]});
        let added = [new("new-01", json!({"capability": "10.0"})), new("new-02", json!({"name": "new GPU"}))];
        let after = |change| Some(stored.standing(&view.imagine(&read(&change)).ok()?, Some(&today)));
        let (with_added, without_volta) =
            (after(json!({"add": added}))?, after(json!({"drop": "id=volta-01"}))?);
        let impact = |after| json!(Impact::joined([stored.impact(&name, &WhatIf::default(), &today, after)]));
        let change = stored.change(&today, &with_added);

        let images = json!([{"name": "docker://registry.example.com/team/trainer:1.4", "digest": format!("sha256:{}", "5d".repeat(32))}]);
        let listed = json!({"name": name, "ok": today.ok, "is_current": true, "message": today.message(),
            "nodes": today.nodes, "added_at": self.now, "options": options, "images": images, "description_bytes": 140_360});
        let mut shown = listed.clone();
        shown["check"] = self.check(&build);
        let entry = json!({"at": self.now, "kind": "changed", "ok": false, "message": change.message, "nodes": change.nodes});

        let format = json!({"format": "slurm-exclude", "allow_unknown": false, "by_name": false});
        let placement =
            place(&self.fleet, &read(&build), &read(&json!({})), &read(&format), self.now).ok()?;
        let other_options =
            json!({"slurm_nodes": ["hopper-01", "volta-01"], "affinity": {"nodeAffinity": {}}});
        let mut with_warning = impact(&without_volta);
        with_warning["warnings"] = json!([Finding::of_restored_data(self.now)]);
        Some(vec![
            ("Artifact", shown),
            ("ArtifactPage", json!({"items": [listed], "next": name})),
            ("ArtifactHistory", json!({"items": [entry], "next": "12"})),
            ("Impact", impact(&with_added)),
            ("Impact", with_warning),
            ("PlaceRequest", json!({"options": format, "check": build})),
            ("PlaceRequest", json!({"options": other_options, "artifact": name})),
            ("Placement", json!(placement)),
        ])
    }

    fn other_bodies(&self) -> Vec<ExampleBody> {
        let upgrade = json!({"at": self.now, "kind": "driver", "message": "driver 535.183.01 to 580.65.06"});
        let causes = NodeSet::of_ids([&self.hopper.id].into());
        let plan_change = json!({"at": self.now, "digest": self.default_plan().digest, "nodes": causes,
            "added": ["nvidia-x86_64-cuda12: toolkit 12.2"], "removed": ["nvidia-x86_64-cuda12: toolkit 12.0"]});
        vec![
            ("NodeHistory", json!({"items": [upgrade], "next": "4711"})),
            ("PlanHistory", json!({"items": [plan_change], "next": "12"})),
            ("Health", json!(health::healthy())),
            ("ProblemDocument", json!(ApiError::no_such_node(&self.hopper.id).document())),
        ]
    }
}

/// A library that pip installed.
fn wheel(name: &str, version: &str, file: &str) -> Value {
    let path = format!("/opt/venv/lib/python3.12/site-packages/nvidia/{name}/lib/{file}");
    json!({"name": name, "version": version, "environment": "/opt/venv", "path": path})
}

fn table_bodies() -> Vec<ExampleBody> {
    let toolkit = read(&json!("12.8"));
    let target = read(&json!("sm_70"));
    vec![
        ("Support", json!(Support::of_toolkit(toolkit))),
        ("TargetSupport", json!(TargetSupport::of(&target))),
    ]
}

fn access_bodies(now: Timestamp) -> Vec<ExampleBody> {
    let secret = |role| format!("gpufleet_{role}_{}", "0".repeat(64));
    let token =
        json!({"id": 1, "role": "read", "name": "build pipelines", "created_at": now, "revoked_at": null});
    let mut created = token.clone();
    created["token"] = json!(secret("read"));
    let revoked = json!({"id": 2, "role": "enrol", "name": "agents", "created_at": now, "revoked_at": now});
    vec![
        ("NewToken", json!({"role": "read", "name": "build pipelines"})),
        ("NewToken", json!({"writes_artifacts": true})),
        ("Token", created),
        ("Token", json!({"writes_artifacts": true})),
        ("TokenList", json!({"items": [token, revoked], "next": null})),
        ("Enrolment", json!({"id": "hopper-01"})),
        ("NodeKey", json!({"id": "hopper-01", "key": secret("node")})),
    ]
}
