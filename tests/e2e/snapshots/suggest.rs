//! `gpufleet suggest`.

use super::terminal::{BothSources, Terminal};

#[test]
fn for_the_example_fleet() {
    BothSources::new("suggest", "fleet.json").snapshots(&[
        ("torch", "suggest torch"),
        ("jax", "suggest jax"),
        ("image", "suggest cuda-image --selector pool=train"),
        ("upgrade", "suggest torch --selector pool=train"),
        ("what_if", "suggest torch --selector pool=train --assume-driver 580.65.06"),
        ("json", "suggest jax --json --selector id=volta-01"),
        ("no_nodes", "suggest torch --selector pool=absent"),
    ]);
    Terminal::offline("suggest").snapshot("unknown_package", "suggest tensorflow --inventory fleet.json");
}

#[test]
fn for_an_awkward_fleet() {
    BothSources::new("suggest", "awkward.json").snapshots(&[("awkward", "suggest torch")]);
}
