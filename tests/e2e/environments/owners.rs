//! Owners, from wheels' RECORD and conda's metadata, and a scan that is saved for later checks.

use serde_json::{Value, json};

use super::workspace::{Workspace, assert_says, installed};
use crate::harness::{ProgramOutput, column};
use crate::inspect::fixture;

fn venv() -> Workspace {
    let workspace = Workspace::new();
    let version = b"cuda: Optional[str] = '12.8'\nhip: Optional[str] = None\n";
    let (ampere, hopper) = (fixture("lz4.fatbin"), fixture("sm_90a.cubin"));
    workspace.install("torch-2.8.0+cu128", &[("torch/version.py", version), ("torch/a.fatbin", &ampere)]);
    workspace
        .install("Fast_Attn-1.0", &[("attn/a,b.cubin", &hopper), ("attn/amd.hipfb", &fixture("hip.hipfb"))]);
    workspace.write(&installed("mine/own.cubin"), hopper);
    workspace
}

fn owner_of<'a>(description: &'a Value, name: &str) -> &'a Value {
    let mut binaries = description["binaries"].as_array().unwrap().iter();
    &binaries.find(|binary| binary["name"].as_str().unwrap().ends_with(name)).unwrap()["package"]
}

#[test]
fn a_record_gives_each_file_its_owner() {
    let description = venv().run("inspect --json .venv").expect(0, "").json();
    assert_eq!(owner_of(&description, "a.fatbin"), "torch");
    assert_eq!(owner_of(&description, "a,b.cubin"), "fast-attn");
    assert_eq!(owner_of(&description, "own.cubin"), &Value::Null);
    assert_eq!(column(&description["packages"], "version"), json!(["1.0", "2.8.0+cu128"]));
    assert_eq!(column(&description["packages"], "built_for"), json!([null, "cuda 12.8"]));
    assert_eq!(column(&description["packages"], "environment"), json!([".venv", ".venv"]));
}

#[test]
fn only_the_users_own_builds_are_told_to_add_a_flag() {
    let workspace = venv();
    let advises_flag = |name: &str| {
        let answer = workspace.answer(".venv --selector pool=b200").fails();
        answer.find("results", "binary", &installed(name))["fix"].as_str().unwrap().contains("sm_100")
    };
    assert!(advises_flag("mine/own.cubin") && !advises_flag("attn/a,b.cubin"));
    let origin = json!({"url": "file:///src/attn", "dir_info": {}});
    workspace.write(&installed("Fast_Attn-1.0.dist-info/direct_url.json"), origin.to_string());
    assert!(advises_flag("attn/a,b.cubin"));
}

#[test]
fn condas_metadata_gives_owners_too() {
    let workspace = Workspace::new();
    let record = json!({"name": "libfaiss", "version": "1.9.0", "files": ["lib/libfaiss.so"]});
    workspace.write("env/conda-meta/libfaiss-1.9.0-0.json", record.to_string());
    workspace.write("env/lib/libfaiss.so", fixture("libhopper.so"));
    let cause = workspace.answer("env --selector pool=v100").fails_with("no_kernel_image");
    assert_eq!(cause["packages"], json!(["libfaiss 1.9.0"]));

    workspace.write("env/conda-meta/cut-1.0-0.json", "{\"name\":");
    workspace.check("env").expect(2, "cut-1.0-0.json");
}

#[test]
fn a_library_is_not_of_the_package_that_owns_a_link_to_it() {
    let workspace = Workspace::new();
    for (name, file) in [("libfaiss-dev", "lib/libfaiss.so"), ("libfaiss", "lib/libfaiss.so.1")] {
        let record = json!({"name": name, "version": "1.9.0", "files": [file]});
        workspace.write(&format!("env/conda-meta/{name}-1.9.0-0.json"), record.to_string());
    }
    workspace.write("env/lib/libfaiss.so.1", fixture("libhopper.so"));
    workspace.link("env/lib/libfaiss.so", "libfaiss.so.1");
    let cause = workspace.answer("env --selector pool=v100").fails_with("no_kernel_image");
    assert_eq!(cause["packages"], json!(["libfaiss 1.9.0"]));
}

#[test]
fn a_windows_library_within_a_packages_archive_is_not_unread() {
    let workspace = Workspace::new();
    workspace.write("jna.dll", "MZ");
    let mut tar = std::process::Command::new("tar");
    ProgramOutput::of(tar.args(["-cf", "plugins.tar", "jna.dll"]).current_dir(workspace.path()))
        .expect(0, "");
    let archive = std::fs::read(workspace.path().join("plugins.tar")).unwrap();
    workspace.install("tools-1.0", &[("plugins.tar", &archive), ("a.cubin", &fixture("sm_90a.cubin"))]);
    let unread = || workspace.answer(".venv --selector pool=h100").list("unread").len();
    assert_eq!(unread(), 0);
    workspace.write(&installed("mine.tar"), archive);
    assert_eq!(unread(), 1);
}

#[test]
fn a_saved_scan_checks_as_the_files_do() {
    let workspace = venv();
    workspace.link(&installed("mine/libgone.so"), "nothing");
    workspace.write("scan.json", workspace.run("inspect --json .venv").expect(0, "").stdout);
    for flags in ["--json", "--verbose --by pool", "--strict --junit -", "--json --exclude mine"] {
        let direct = workspace.check(&format!(".venv {flags}")).expect(1, "");
        assert_says(&direct.stdout, &["a,b.cubin"]);
        assert_eq!(
            workspace.check(&format!("scan.json {flags}")).expect(1, "").stdout,
            direct.stdout,
            "{flags}"
        );
    }
}

#[test]
fn other_json_is_not_taken_for_a_scan() {
    let workspace = Workspace::new();
    for content in [r#"{"nodes": []}"#, r#"{"binaries": []}"#, r#"{"binaries": [{"name":"#] {
        workspace.write("other.json", content);
        workspace.check("other.json").expect(2, "other.json");
    }
}

#[test]
fn a_hard_linked_file_belongs_to_each_environment() {
    let workspace = Workspace::new();
    let record = json!({"name": "libfaiss", "version": "1.9.0", "files": ["libfaiss.so"]}).to_string();
    workspace.write("envs/a/conda-meta/libfaiss-1.9.0-0.json", &record);
    workspace.write("envs/b/conda-meta/libfaiss-1.9.0-0.json", &record);
    workspace.write("envs/a/libfaiss.so", fixture("libhopper.so"));
    let library = |environment| workspace.path().join(format!("envs/{environment}/libfaiss.so"));
    std::fs::hard_link(library("a"), library("b")).unwrap();
    let answer = workspace.answer("envs --selector pool=h100");
    assert_eq!(column(&answer.0["packages"], "environment"), json!(["envs/a", "envs/b"]));
}
