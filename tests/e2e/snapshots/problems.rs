//! `gpufleet problems` and `gpufleet libraries`.

use super::terminal::{BothSources, Terminal};

#[test]
fn of_a_troubled_fleet() {
    BothSources::new("problems", "troubled.json").snapshots(&[
        ("table", "problems"),
        ("json", "problems --json --selector id=volta-01"),
        ("fail_on", "problems --fail-on broken --selector id=ampere-01"),
        ("none", "problems --selector id=login-01"),
    ]);
    Terminal::offline("problems").snapshot("awkward", "problems --inventory awkward.json");
}

#[test]
fn library_floors() {
    BothSources::new("libraries", "awkward.json").snapshots(&[
        ("table", "libraries"),
        ("json", "libraries --json --selector id=lib-venv"),
        ("environment", "libraries --environment /opt/venv --selector pool=libraries"),
        ("unknown_environment", "libraries --environment /opt/absent"),
        ("none", "libraries --selector id=h100"),
    ]);
}
