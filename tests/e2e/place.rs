//! `gpufleet place`, from a server and from a file.

use std::path::Path;

use serde_json::json;

use crate::harness::{ProgramOutput, Server, command, read_json, repository, scratch, write_script};

const HOPPER: &str = "--targets sm_90 --toolkit 12.8";

/// With only the programs in `folder`.
fn place(folder: &Path, source: &[&str], line: &str) -> ProgramOutput {
    let mut gpufleet = command("gpufleet");
    gpufleet.current_dir(folder).env("PATH", folder).env("SINFO_PARTITION", "cpu");
    ProgramOutput::of(gpufleet.arg("place").args(source).args(line.split(' ')))
}

fn example() -> String {
    repository().join("examples/fleet.json").display().to_string()
}

#[test]
fn a_server_a_file_and_a_stored_artifact_give_the_same_value() {
    let (server, folder, file) = (Server::start(), scratch(), example());
    server.import(&read_json("examples/fleet.json"));
    server.send("PUT", "/artifacts/x", &json!({"targets": "sm_90", "toolkit": "12.8"})).json();
    let of_server = |line: &str| place(folder.path(), &["--server", &server.url], line);
    for format in ["nodes", "slurm-exclude", "k8s-affinity"] {
        let offline = place(folder.path(), &["--inventory", &file], &format!("{HOPPER} --format {format}"))
            .expect(0, "It may run on");
        assert_eq!(of_server(&format!("{HOPPER} --format {format}")).stdout, offline.stdout);
        assert_eq!(of_server(&format!("--artifact x --format {format}")).stdout, offline.stdout);

        let nowhere = of_server(&format!("--targets sm_120 --toolkit 12.8 --format {format}"))
            .expect(1, "no_kernel_image");
        assert_eq!(nowhere.stdout, "");
    }
    assert_eq!(of_server("--artifact x --selector id=hopper-02").stdout, "hopper-02\n");
    of_server("--artifact x --strict").expect(2, "cannot be used with");
    of_server("--artifact y").expect(2, "no artifact y");
    of_server(&format!("{HOPPER} --by-name")).expect(2, "only for the format k8s-affinity");
    place(folder.path(), &["--inventory", &file], "--artifact x").expect(2, "needs the server");
    let options = json!({"format": "nodes"});
    server.send("POST", "/fleet/place", &json!({"options": options})).is_problem(
        422,
        "invalid_body",
        "either",
    );
    server
        .send("POST", "/fleet/place?strict=true", &json!({"options": options, "artifact": "x"}))
        .is_problem(400, "invalid_query", "selector");
}

#[test]
fn slurms_nodes_come_from_sinfo_or_a_file() {
    let (folder, file) = (scratch(), example());
    let exclude = |more: &str| {
        place(folder.path(), &["--inventory", &file], &format!("{HOPPER} --format slurm-exclude{more}"))
    };
    exclude("").expect(0, "--slurm-nodes FILE");

    write_script(
        &folder.path().join("sinfo"),
        r#"[ -n "$SINFO_PARTITION" ] || printf 'hopper-01\nvolta-01\nvolta-01\nlogin\n'"#,
    );
    assert_eq!(exclude("").expect(0, "no node of that name (1 node: login)").stdout, "login,volta-01\n");
    write_script(&folder.path().join("sinfo"), "echo 'Unable to contact slurm controller' >&2; exit 1");
    assert_eq!(exclude("").expect(2, "Unable to contact").stdout, "");

    let from_file = |text: &str| {
        std::fs::write(folder.path().join("nodes.txt"), text).unwrap();
        exclude(" --slurm-nodes nodes.txt")
    };
    assert_eq!(
        from_file("\u{feff}NODELIST \r\nhopper-01,volta-[01-02]\r\n").expect(0, "").stdout,
        "volta-01,volta-02\n"
    );
    from_file("hopper-01 gpu:h100:8\n").expect(2, "line 1 has something other than node names");
    from_file("").expect(2, "names no node");
}

#[test]
fn a_pods_affinity_is_read_as_yaml() {
    let (folder, file) = (scratch(), example());
    let merge = |text: &str| {
        std::fs::write(folder.path().join("own.yaml"), text).unwrap();
        place(
            folder.path(),
            &["--inventory", &file],
            &format!("{HOPPER} --format k8s-affinity --affinity own.yaml"),
        )
    };
    let own = "affinity:\n  nodeAffinity:\n    requiredDuringSchedulingIgnoredDuringExecution:\n      nodeSelectorTerms:\n      \
        - matchExpressions:\n        - {key: zone, operator: In, values: [east]}\n";
    let merged = merge(own).expect(0, "").json();
    let terms = merged["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        .as_array()
        .unwrap();
    assert!(
        !terms.is_empty() && terms.iter().all(|term| term["matchExpressions"][0]["key"] == "zone"),
        "{merged}"
    );
    merge("").expect(2, "own.yaml");
    merge("nodeAfinity: {}").expect(2, "unknown field `nodeAfinity`");
}
