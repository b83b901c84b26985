//! The dashboard's answers: the chart, the matrix and the search.

use gpufleet_compat::{Bar, Fit, LibraryQuery, NodeFilter, NodeSet, Overview, PlanQuery};
use serde_json::{Value, json};

use crate::{fleet, node, now, read, strings, with};

fn overview(nodes: &[Value], query: Value) -> Overview {
    fleet(nodes).overview(&read(&query), None, now())
}

fn ids(nodes: &NodeSet) -> String {
    strings(&nodes.sample).join(" ")
}

/// Each bar as `build: capabilities, range: ids`.
fn bars(overview: &Overview) -> Vec<String> {
    let describe = |bar: &Bar| {
        let range = bar.range.map_or("none".to_owned(), |range| format!("{} to {}", range.min, range.max));
        let build = bar.build.as_deref().unwrap_or("uncovered");
        format!("{build}: {}, {range}: {}", strings(&bar.capabilities).join("+"), ids(&bar.nodes))
    };
    overview.chart.bars.iter().map(describe).collect()
}

fn fit(overview: &Overview, bar: usize, toolkit: &str) -> Option<Fit> {
    let place = overview.chart.toolkits.iter().position(|listed| listed.to_string() == toolkit).unwrap();
    overview.chart.bars[bar].fits[place]
}

#[test]
fn a_bar_shows_what_each_toolkit_does_for_its_oldest_driver() {
    let nodes = [
        node("v1", "7.0", "535.183.01"),
        node("v2", "7.0", "570.124.06"),
        node("h1", "9.0", "570.124.06"),
        node("h2", "9.0", ""),
    ];
    let seen = overview(&nodes, json!({}));
    let newest = seen.chart.toolkits.last().unwrap();
    assert_eq!(
        bars(&seen),
        [
            "nvidia-x86_64-cuda12: 7.0, 9.0 to 12.9: v1 v2".to_owned(),
            "nvidia-x86_64-cuda12: 9.0, 11.8 to 12.9: h1".to_owned(),
            format!("nvidia-x86_64-cuda12: 9.0, 11.8 to {newest}: h2"),
        ]
    );
    let drivers = seen.chart.bars[0].drivers.clone().unwrap();
    assert_eq!(strings([drivers.start(), drivers.end()]), ["12.2", "12.8"]);
    assert_eq!(
        ["8.0", "12.2", "12.3", "13.0"].map(|toolkit| fit(&seen, 0, toolkit)),
        [Some(Fit::Fallback), Some(Fit::Full), Some(Fit::CubinsOnly), None]
    );
    // An unknown driver is never trusted with JIT.
    assert_eq!(["11.7", "12.2"].map(|toolkit| fit(&seen, 2, toolkit)), [None, Some(Fit::DriverUnknown)]);
}

#[test]
fn an_uncovered_node_keeps_a_bar_with_the_toolkits_that_it_could_use() {
    let nodes = [node("v1", "7.0", "580.178.04"), node("mixed", "7.0 9.0", "580.178.04")];
    let seen = overview(&nodes, json!({"toolkit": "13.0"}));
    let newest = seen.chart.toolkits.last().unwrap();
    assert_eq!(
        bars(&seen),
        [
            format!("nvidia-x86_64-cuda13: 9.0, 11.8 to {newest}: mixed"),
            "uncovered: 7.0, 9.0 to 12.9: v1".to_owned(),
            "uncovered: 7.0+9.0, 11.8 to 12.9: mixed".to_owned(),
        ]
    );
}

#[test]
fn the_matrix_has_a_place_for_every_node() {
    let unreadable = json!([{"code": "driver_missing", "message": "no libcuda"}]);
    let nodes = [
        node("a1", "8.0", "550.127.08"),
        node("a2", "8.0", "550.90.07"),
        node("both", "8.0 gfx942", "580.178.04"),
        node("driverless", "9.0", ""),
        with(node("broken", "", ""), "problems", unreadable),
        node("login", "", ""),
    ];
    let matrix = overview(&nodes, json!({})).matrix;
    let columns = matrix.columns.iter().map(|c| {
        format!("{} {:?} {}", c.vendor, strings(c.cuda), strings(&c.versions).join(" ")).trim().to_owned()
    });
    assert_eq!(
        strings(columns),
        [r#"nvidia ["12.4"] 550.90.07 550.127.08"#, r#"nvidia ["13.0"] 580.178.04"#, "nvidia []", "amd []"]
    );
    let rows = matrix.rows.iter().map(|row| {
        format!("{}: {}", strings(&row.capability).concat(), strings(row.cells.iter().map(ids)).join("|"))
    });
    assert_eq!(strings(rows), ["8.0: a1 a2|both||", "9.0: ||driverless|", "gfx942: |||both", ": ||broken|"]);
    assert_eq!(ids(&matrix.without_gpu), "login");
}

fn random_node(rng: &mut fastrand::Rng, number: usize) -> Value {
    let capabilities = ["3.7", "7.0", "7.0 9.0", "8.6", "8.7", "10.0", "12.0", "13.0", "gfx942", ""];
    let drivers = ["470.256.02", "535.183.01", "570.124.06", "580.178.04", ""];
    let mut node =
        node(&format!("n{number}"), rng.choice(capabilities).unwrap(), rng.choice(drivers).unwrap());
    node["labels"] = match rng.u8(..6) {
        0 => json!({"gpufleet/ignore": "true"}),
        pool => json!({"pool": (pool % 2).to_string()}),
    };
    node["last_seen"] = json!(rng.choice([None, Some("2026-12-25T11:50:00Z"), Some("2026-12-24T12:00:00Z")]));
    if rng.bool() {
        node["libraries"] = json!([{"name": "cudnn", "version": rng.choice(["9.1.0", "9.14.0"])}]);
    }
    node
}

#[test]
fn each_part_is_its_own_questions_answer_and_the_bars_share_exactly_the_builds_range() {
    let mut rng = fastrand::Rng::with_seed(8);
    for _ in 0..30 {
        let nodes: Vec<_> = (0..rng.usize(..80)).map(|number| random_node(&mut rng, number)).collect();
        let query: PlanQuery = read(&json!({
            "selector": rng.choice([None, Some("pool=1"), Some("driver.cuda<13")]),
            "seen_within": rng.choice([None, Some("5m"), Some("1h")]),
            "toolkit": rng.choice([None, None, Some("11.8"), Some("13.0"), Some("99.0")]),
            "features": rng.choice(["baseline", "arch"]),
            "coverage": rng.choice(["native", "minimal"]),
        }));
        let (fleet, selector) = (fleet(&nodes), query.selector.as_ref());
        let seen = fleet.overview(&query, None, now());
        assert_eq!(seen.plan, fleet.plan(&query, now()));
        assert_eq!(seen.summary, fleet.summary(selector, now()));
        assert_eq!(seen.problems, fleet.problems(selector, now()));
        assert_eq!(
            seen.libraries,
            fleet.libraries(&read::<LibraryQuery>(&json!({"selector": selector})), now())
        );
        for problem in &seen.problems.problems {
            let found = fleet.search(&read(&json!({"selector": selector})), &problem.code, now());
            for id in problem.nodes.sample.iter().take(2) {
                let own = fleet.problems_of_node(id, now());
                assert!(found.ids.contains(id) && own.iter().any(|own| own.message == problem.message));
            }
        }
        for build in &seen.plan.builds {
            let own = seen.chart.bars.iter().filter(|bar| bar.build.as_ref() == Some(&build.name));
            let ranges: Vec<_> = own.map(|bar| bar.range.unwrap()).collect();
            let shared =
                ranges.iter().map(|range| range.min).max().zip(ranges.iter().map(|range| range.max).min());
            assert_eq!(shared, build.toolkit_range.map(|range| (range.min, range.max)));
        }
        let sets = seen
            .matrix
            .rows
            .iter()
            .flat_map(|row| &row.cells)
            .chain(seen.chart.bars.iter().map(|bar| &bar.nodes));
        for nodes in sets.filter(|nodes| nodes.selector.is_some()) {
            let found = fleet.search(&read(&json!({"selector": nodes.selector, "limit": 10})), "", now());
            assert_eq!((found.count as u64, &found.ids), (nodes.count, &nodes.sample));
        }
    }
}

#[test]
fn a_search_wants_every_word_somewhere() {
    let named = json!([{"name": "NVIDIA H100 80GB HBM3", "capability": "9.0"}]);
    let problem = json!([{"code": "fabric_not_ready", "message": "802"}]);
    let fleet = fleet(&[
        with(node("Rack1-a", "", "580.178.04"), "devices", named),
        with(node("rack1-b", "8.0", "550.127.08"), "labels", json!({"pool": "Zürich"})),
        with(node("rack2-a", "8.0", "580.178.04"), "problems", problem),
        with(node("old", "7.0", ""), "libraries", json!([{"name": "cudnn", "version": "9.14.0"}])),
        with(node("new", "7.5", ""), "libraries", json!([{"name": "cudnn", "version": "9.14.0"}])),
    ]);
    let find = |words| strings(fleet.search(&NodeFilter::default(), words, now()).ids).join(" ");
    assert_eq!(find(" RACK1 "), "Rack1-a rack1-b");
    assert_eq!([find("h100"), find("cudnn_dropped_device")], ["Rack1-a", "old"]);
    assert_eq!(find("580 8.0 rack2"), "rack2-a");
    assert_eq!([find("zür"), find("pool=Z"), find("fabric")], ["rack1-b", "rack1-b", "rack2-a"]);
    assert_eq!([find("cuDNN=9.14"), find("driver_unknown")], ["new old", "new old"]);
    assert_eq!([find("h100 550"), find("pool=x"), find("cudnn=9.1")], ["", "", ""]);
}

#[test]
fn a_search_finds_a_state_by_its_whole_word() {
    let fleet = fleet(&[
        with(node("away", "", ""), "last_seen", json!("2026-12-20T00:00:00Z")),
        with(node("odd", "", ""), "labels", json!({"gpufleet/ignore": "true"})),
        with(node("kept", "8.6", ""), "labels", json!({"gpufleet/ignore": "False"})),
    ]);
    let find = |words| strings(fleet.search(&NodeFilter::default(), words, now()).ids).join(" ");
    assert_eq!([find("Silent"), find("ignored"), find("lent")], ["away", "odd", ""]);
}

#[test]
fn pages_of_a_search_lead_forth_and_back() {
    let fleet = fleet(&["e", "a", "d", "b", "g", "c", "f"].map(|id| node(id, "9.0", "")));
    let page = |cursor: Option<&str>| {
        let found = fleet.search(&read(&json!({"cursor": cursor, "limit": 3})), "", now());
        (found.count, found.skipped, strings(found.ids).concat(), strings(found.previous).concat())
    };
    assert_eq!(page(None), (7, 0, "abc".into(), String::new()));
    assert_eq!(page(Some("c")), (7, 3, "def".into(), String::new()));
    assert_eq!(page(Some("f")), (7, 6, "g".into(), "c".into()));
    assert_eq!(page(Some("z")), (7, 7, String::new(), "d".into()));
}
