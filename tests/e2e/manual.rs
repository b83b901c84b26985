//! The README and the manual say what the programs do.

use std::path::PathBuf;
use std::process::Command;

use crate::harness::{ProgramOutput, Server, command, read_json, repository};

fn pages() -> Vec<PathBuf> {
    let manual = std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = manual.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.chain(["README.md", "CONTRIBUTING.md"].map(|name| repository().join(name))).collect()
}

#[test]
fn each_command_in_the_readme_and_on_suggest_prints_what_stands_below_it() {
    let server = Server::start();
    server.import(&read_json("examples/fleet.json"));
    let binaries = PathBuf::from(command("gpufleet").get_program());
    let path = format!("{}:{}", binaries.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let pages = ["README.md", "docs/suggest.md"]
        .map(|name| std::fs::read_to_string(repository().join(name)).unwrap());
    let text = pages.concat();
    let sessions = text.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut steps: Vec<_> = sessions.flat_map(|session| session.split("$ ").skip(1)).collect();
    // tests/prebuilt/test_guide.py has the real environment that this one needs.
    steps.retain(|step| !step.starts_with("gpufleet check .venv"));
    assert!(steps.len() >= 3);
    for (line, printed) in steps.into_iter().map(|step| step.split_once('\n').unwrap()) {
        let mut shell = Command::new("sh");
        shell.args(["-c", &line.replace("http://127.0.0.1:8750", &server.url)]).current_dir(repository());
        assert_eq!(ProgramOutput::of(shell.env_clear().env("PATH", &path)).stdout, printed, "{line}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.to_lowercase().replace(' ', "-")
    };
    let mut dead = Vec::new();
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = std::fs::read_to_string(&file).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            if !(file.exists() && (wanted.is_empty() || has_heading())) {
                dead.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(dead.is_empty(), "{dead:#?}");
}
