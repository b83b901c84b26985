//! Man pages and completions.

use crate::harness::{ProgramOutput, command, scratch};

#[test]
fn man_pages_name_the_variables_but_not_their_values() {
    let folder = scratch();
    let mut man = command("gpufleet-agent");
    man.args(["man", "new"]).current_dir(&folder).env("GPUFLEET_ID", "the-builders-own");
    ProgramOutput::of(&mut man).expect(0, "");
    let page = |name: &str| std::fs::read_to_string(folder.path().join("new").join(name));
    let run = page("gpufleet-agent-run.1").unwrap();
    assert!(run.contains("GPUFLEET_ID") && !run.contains("builders"), "{run}");
    assert!(page("gpufleet-agent.1").unwrap().contains("Exit status"));
    assert!(page("gpufleet-agent-child.1").is_err());
    ProgramOutput::of(command("gpufleet-agent").args(["man", "/dev/null"]))
        .expect(2, "cannot write into /dev/null");
}

#[test]
fn completions_offer_the_flags_but_not_the_internal_command() {
    for shell in ["bash", "zsh", "fish"] {
        let script =
            ProgramOutput::of(command("gpufleet-agent").args(["completions", shell])).expect(0, "").stdout;
        assert!(script.contains("reprobe-after") && !script.contains("child"), "{shell}");
    }
}
