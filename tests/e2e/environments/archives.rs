//! Conda packages and tar archives.

use std::process::Command;

use serde_json::json;

use super::workspace::{Workspace, assert_says};
use crate::harness::ProgramOutput;
use crate::inspect::{fixture, zip};

/// With a conda package's contents in `tree`, whose library has code only for 9.0.
fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("tree/info/index.json", json!({"name": "libfaiss", "version": "1.9.0"}).to_string());
    workspace.write("tree/lib/libfaiss.so.1", fixture("libhopper.so"));
    workspace.link("tree/lib/libfaiss.so", "libfaiss.so.1");
    workspace
}

fn tar(workspace: &Workspace, arguments: &[&str]) -> Vec<u8> {
    let mut tar = Command::new("tar");
    tar.args(["-C", "tree", "-cf", "packed"]).args(arguments).current_dir(workspace.path());
    ProgramOutput::of(&mut tar).expect(0, "");
    std::fs::read(workspace.path().join("packed")).unwrap()
}

fn tar_zst(workspace: &Workspace, folders: &[&str]) -> Vec<u8> {
    zstd::encode_all(&tar(workspace, folders)[..], 1).unwrap()
}

fn archives(workspace: &Workspace) -> [(&'static str, Vec<u8>); 6] {
    let conda = zip(&[
        ("metadata.json", br#"{"conda_pkg_format_version": 2}"#),
        ("info-libfaiss-1.9.0-0.tar.zst", &tar_zst(workspace, &["info"])),
        ("pkg-libfaiss-1.9.0-0.tar.zst", &tar_zst(workspace, &["lib"])),
    ]);
    [
        ("p.conda", conda),
        ("p.tar", tar(workspace, &["info", "lib"])),
        ("p.tar.bz2", tar(workspace, &["--bzip2", "info", "lib"])),
        ("p.tar.gz", tar(workspace, &["--gzip", "info", "lib"])),
        ("p.tar.xz", tar(workspace, &["--xz", "info", "lib"])),
        ("p.tar.zst", tar_zst(workspace, &["info", "lib"])),
    ]
}

#[test]
fn each_kind_of_archive_is_read() {
    let workspace = workspace();
    for (name, content) in archives(&workspace) {
        workspace.write(name, content);
        let cause = workspace.answer(&format!("{name} --selector pool=v100")).fails_with("no_kernel_image");
        assert_eq!(cause["packages"], json!(["libfaiss 1.9.0"]), "{name}");
        let answer = workspace.answer(&format!("{name} --selector pool=h100 --strict")).runs();
        assert_eq!(answer.0["results"][0]["binary"], format!("{name}/lib/libfaiss.so.1"));
    }
}

#[test]
fn a_good_file_beside_a_conda_package_does_not_hide_it() {
    let workspace = workspace();
    let [(name, content), ..] = archives(&workspace);
    workspace.write("dist/good.fatbin", fixture("lz4.fatbin"));
    workspace.answer("dist --selector pool=b200").runs();
    workspace.write(&format!("dist/{name}"), content);
    workspace.answer("dist --selector pool=b200").fails_with("no_kernel_image");
}

#[test]
fn a_truncated_archive_is_an_error() {
    let workspace = workspace();
    for (name, content) in archives(&workspace) {
        workspace.write(name, &content[..content.len() / 2]);
        workspace.check(name).expect(2, name);
    }
    workspace.write("empty.conda", zip(&[("metadata.json", b"{}")]));
    workspace.check("empty.conda").expect(2, "not a conda package");
}

#[test]
fn a_dangling_link_in_an_archive_is_unread() {
    let workspace = workspace();
    workspace.link("tree/lib/libx.so", "libx.so.1");
    workspace.write("p.tar", tar(&workspace, &["lib"]));
    let answer = workspace.answer("p.tar --selector pool=h100 --strict").fails();
    assert_says(&answer.0["unread"], &["p.tar/lib/libx.so"]);
}
