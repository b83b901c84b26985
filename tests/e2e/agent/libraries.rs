//! Libraries and compilers, in every kind of environment.

use serde_json::{Value, json};

use super::{Host, LIBCUDA, codes, says};
use crate::harness::{ProgramOutput, Server, column, command, eventually};

const SITE: &str = "envs/venv/lib/python3.12/site-packages";

fn rows(list: &Value, fields: &[&str]) -> Vec<String> {
    let cell = |item: &Value, field: &&str| item[*field].as_str().unwrap_or("-").to_owned();
    let row = |item| fields.iter().map(|field| cell(item, field)).collect::<Vec<_>>().join(" ");
    list.as_array().unwrap().iter().map(row).collect()
}

/// Reports the host as `n`, with the environments under `envs`.
fn report_environments(host: &Host, server: &Server) -> ProgramOutput {
    let arguments = ["run", "--once", "--id", "n", "--search", "envs", "--server", &server.url];
    ProgramOutput::of(host.agent().args(arguments))
}

#[test]
fn libraries_are_the_loaders_pick_and_one_crash_costs_nothing_else() {
    let host = Host::with(&[
        (LIBCUDA, "INIT=0"),
        ("first/libcudart.so.12", "CUDART=12080"),
        ("lib/libcudart.so.12", "CUDART=12010"),
        ("lib/libcudart.so.11.0", "CUDART=11080"),
        ("lib/libcupti.so.13", "CUPTI=0"),
        ("lib/libcupti.so.12", "CUPTI=26"),
        ("lib/libcusparse.so.12", "CUSPARSE=0"),
        ("lib/libnccl.so.2", "NCCL=2708"),
    ]);
    let report = host.link("first/libcusparse.so.12", "gone").probe(&[]);
    assert_eq!(
        rows(&report["libraries"], &["name", "version"]),
        ["cudart 12.8", "cudart 11.8", "cupti -", "cupti -", "cusparse 12.5.10", "nccl 2.7.8"]
    );
    assert_eq!(column(&report["libraries"], "version_code"), json!([12080, 11080, null, 26, 12510, 2708]));
    assert_eq!(
        report["libraries"][0]["shadows"][0],
        json!({"path": "/lib/libcudart.so.12", "version": "12.1"})
    );
    assert_eq!(codes(&report), json!(["library_version_unknown"]));
    assert_eq!(column(&report["devices"], "capability"), json!(["8.0", "8.9"]));
}

#[test]
fn every_kind_of_environment_is_found_under_search() {
    let host = Host::with(&[
        (LIBCUDA, "INIT=0"),
        (&format!("{SITE}/nvidia/cu13/lib/libcudart.so.13"), "CUDART=13000"),
        (&format!("{SITE}/triton/backends/nvidia/lib/cupti/libcupti.so.12"), "CUPTI=26"),
        ("envs/conda/lib/libcudart.so.12", "CUDART=12040"),
        ("envs/conda/envs/old/lib/libcudart.so.11.0", "CUDART=11080"),
        ("envs/conda/pkgs/cache/lib/libcudart.so.12", "CUDART=12000"),
        ("envs/u/.conda/pkgs/cache/lib/libcudart.so.12", "CUDART=12000"),
        ("envs/u/.cache/uv/archive/nvidia/cu13/lib/libcudart.so.13", "CUDART=13000"),
        ("envs/u/.cache/pypoetry/virtualenvs/p/lib/libcudart.so.12", "CUDART=12010"),
        ("envs/var/lib/nvidia/lib/libcudart.so.12", "CUDART=12020"),
        ("envs/my target/nvidia/nccl/lib/libnccl.so.2", "NCCL=23207"),
        ("cuda-12.6/targets/x86_64-linux/lib/libcudart.so.12", "CUDART=12060"),
        ("cuda-12.6/targets/x86_64-linux/lib/stubs/libcusparse.so", "CUSPARSE=0"),
        ("cuda-12.6/extras/CUPTI/lib64/libcupti.so.12", "CUPTI=24"),
    ]);
    host.write("envs/venv/pyvenv.cfg", "")
        .link("envs/venv/lib64", "lib")
        .link("envs/alias", "venv")
        .link("envs/loop", ".");
    host.write("envs/conda/conda-meta/history", "").write("envs/conda/envs/old/conda-meta/history", "");
    host.write("envs/u/.conda/pkgs/urls.txt", "").write("envs/u/bin/nvcc", "");
    host.link("cuda", "cuda-12.6").link("cuda-12.6/lib64", "targets/x86_64-linux/lib");
    host.write(
        "cuda-12.6/targets/x86_64-linux/include/cuda_runtime_api.h",
        "#  define CUDART_VERSION  12060\r\n",
    );
    host.write("cuda-12.6/version.json", r#"{"cuda_cupti": {"version": "12.6.80"}}"#);
    for (path, text) in
        [("cuda-12.6/bin/ptxas", "release 12.6, V12.6.20"), ("bin/clang-18", "clang version 18.1.3")]
    {
        host.write(path, &format!("#!/bin/sh\necho '{text}'\n")).set_mode(path, 0o755);
    }

    let mut agent = host.agent();
    let agent =
        agent.env("CUDA_HOME", host.path("cuda")).args(["probe", "--search", "envs/", "--search", "typo"]);
    let table = ProgramOutput::of(agent).stdout;
    assert!(table.contains("12.6.80 (by package)") && table.contains("environment system"), "{table}");
    let report = host.own(&ProgramOutput::of(agent.arg("--json")));
    assert_eq!(
        rows(&report["libraries"], &["environment", "name", "version", "header_version"]),
        [
            "/cuda-12.6 cudart 12.6 12.6",
            "/cuda-12.6 cupti 12.6.80 -",
            "/envs/conda cudart 12.4 -",
            "/envs/my target nccl 2.32.7 -",
            "/envs/venv cudart 13.0 -",
            "/envs/conda/envs/old cudart 11.8 -",
            "/envs/u/.cache/pypoetry/virtualenvs/p cudart 12.1 -",
            "/envs/var/lib/nvidia cudart 12.2 -",
        ]
    );
    assert_eq!(
        rows(&report["compilers"], &["environment", "name", "version"]),
        ["system clang 18.1.3", "/cuda-12.6 ptxas 12.6.20"]
    );
    assert_eq!(rows(&report["problems"], &["code", "path"]), ["library_search_failed /typo"]);
}

#[test]
fn a_library_that_does_not_tell_has_the_version_of_its_header_package_or_file() {
    let host = Host::with(&[
        (LIBCUDA, "INIT=0"),
        (&format!("{SITE}/nvidia/cuda_runtime/lib/libcudart.so.11.0"), "CUDART=0"),
        (&format!("{SITE}/nvidia/cuda_runtime/lib/libcudart.so.12"), "CUDART=12040"),
        (&format!("{SITE}/nvidia/cu13/lib/libcupti.so.13"), "CUPTI=0"),
        (&format!("{SITE}/nvidia/cusparse/lib/libcusparse.so.12"), "UNRESOLVED"),
        ("lib/libnvJitLink.so.12.1.105", ""),
        ("lib/libcupti.so.12", "CUPTI=-1"),
    ]);
    host.link("lib/libnvJitLink.so.12", "libnvJitLink.so.12.1.105");
    host.write(
        &format!("{SITE}/nvidia/cuda_runtime/include/cuda_runtime_api.h"),
        "#define CUDART_VERSION 12040",
    );
    host.write(&format!("{SITE}/nvidia/cu13/include/cupti_version.h"), "#define CUPTI_API_VERSION 130202");
    for package in ["cuda_runtime_cu11-11.8.89", "cuda_runtime_cu12-12.4.127", "cusparselt_cu12-12.0"] {
        host.write(&format!("{SITE}/nvidia_{package}.dist-info/METADATA"), "");
    }
    let report = host.probe(&["--search", "envs/venv", "--probe-timeout", "8s"]);
    assert_eq!(
        rows(&report["libraries"], &["name", "version", "version_source", "header_version"]),
        [
            "cupti - - -",
            "nvjitlink 12.1.105 file_name -",
            "cudart 12.4 - 12.4",
            "cudart 11.8.89 package -",
            "cupti 13.2.2 header 13.2.2",
            "cusparse - - -"
        ]
    );
    assert_eq!(
        codes(&report),
        json!(["library_version_unknown", "library_probe_failed", "library_unloadable"])
    );
    says(&report, &["in time"]);
    assert!(report["problems"][2]["message"].as_str().unwrap().contains("__nvJitLinkCreate_12_9"));
}

#[test]
fn root_runs_nothing_that_another_user_can_write_or_redirect() {
    let host = Host::with(&[
        (LIBCUDA, "INIT=0"),
        ("first/libcudart.so.12", "CUDART=12080"),
        ("beside/lib/libnccl.so.2", "NCCL=23207"),
        ("beside/lib/libstdc++.so.6", ""),
        ("safe/libnccl.so.2", "NCCL=23207"),
    ]);
    host.link("open/hop", "../safe/libnccl.so.2").link("linked/lib/libnccl.so.2", "../../open/hop");
    host.write("bin/nvcc", "#!/bin/sh\necho ', V13.0.88'\n");
    for path in ["first", "open", "beside/lib/libstdc++.so.6", "bin/nvcc"] {
        host.set_mode(path, 0o777);
    }
    let report = host.probe(&["--search", "beside:linked:safe"]);
    let versions =
        [rows(&report["libraries"], &["version"]), rows(&report["compilers"], &["version"])].concat();
    if nix::unistd::geteuid().is_root() {
        assert_eq!(versions, ["-", "-", "-", "2.32.7", "-"]);
    } else {
        assert_eq!(versions, ["12.8", "2.32.7", "2.32.7", "2.32.7", "13.0.88"]);
    }
}

#[test]
fn a_folder_that_the_agent_cannot_read_is_named() {
    let host = Host::with(&[(LIBCUDA, "INIT=0"), ("home/bob/venv/lib/libnccl.so.2", "NCCL=23207")]);
    // A copy, since another user may not be able to reach the build's folder.
    std::fs::copy(host.agent().get_program(), host.path("agent")).unwrap();
    let mut agent = std::process::Command::new(host.path("agent"));
    agent.args(["probe", "--search"]).arg(host.path("home")).env_clear();
    if nix::unistd::geteuid().is_root() {
        std::os::unix::process::CommandExt::uid(&mut agent, 65534);
    }
    host.set_mode("", 0o755);
    host.set_mode("home/bob", 0o000);
    // While another thread of this process forks, the new file can still be open for writing.
    let output = eventually("the copy starts", || agent.output().ok());
    host.set_mode("home/bob", 0o700);
    assert!(String::from_utf8(output.stdout).unwrap().contains("home/bob: Permission denied"));
}

#[test]
fn a_host_past_the_limits_still_reports_and_says_so() {
    let server = Server::start();
    let host = Host::with(&[(LIBCUDA, "INIT=0"), ("common/libnccl.so.2", "NCCL=23207")]);
    for index in 0..1030 {
        host.link(&format!("envs/{index}/lib"), "../../common");
    }
    report_environments(&host, &server).expect(0, "library_limit_reached");
    assert_eq!(server.get("/nodes/n").json()["libraries"].as_array().unwrap().len(), 1024);
}

#[test]
fn a_shadowed_wheel_shows_in_the_fleets_floors_and_problems() {
    let host = Host::with(&[
        (LIBCUDA, "INIT=0"),
        ("first/libnvJitLink.so.12", "NVJITLINK=3"),
        (&format!("{SITE}/nvidia/nvjitlink/lib/libnvJitLink.so.12"), "NVJITLINK=9"),
        (&format!("{SITE}/nvidia/cusparse/lib/libcusparse.so.12"), "CUSPARSE=0"),
    ]);
    let mut server = Server::start();
    report_environments(&host, &server).expect(0, "");
    let venv = host.path("envs/venv");
    let shadow = host.path("first/libnvJitLink.so.12");
    let ask = |server: &Server, arguments: &[&str]| {
        ProgramOutput::of(command("gpufleet").env("GPUFLEET_SERVER", &server.url).args(arguments))
    };
    let floors = ["libraries", "--json", "--environment", venv.to_str().unwrap()];
    let libraries = ask(&server, &floors).expect(0, "").json();
    assert_eq!(
        rows(&libraries["floors"], &["name", "floor", "newest"]),
        ["cusparse 12.5.10 12.5.10", "nvjitlink 12.3 12.9"]
    );
    let problems = server.get("/fleet/problems").json();
    let hazard =
        problems["problems"].as_array().unwrap().iter().find(|p| p["code"] == "nvjitlink_too_old").unwrap();
    assert_eq!(hazard["paths"][1], json!(shadow));
    assert_eq!(hazard["environments"], json!([venv]));
    ask(&server, &["problems", "--fail-on", "hazard"]).expect(1, "");
    ask(&server, &["problems", "--fail-on", "broken"]).expect(0, "");
    assert!(
        ask(&server, &["problems"]).expect(0, "").stdout.contains("take the older copy off LD_LIBRARY_PATH")
    );
    assert!(ask(&server, &["libraries"]).expect(0, "").stdout.contains("nvjitlink"));
    ask(&server, &["libraries", "--environment", "/typo"]).expect(2, "no node has libraries in /typo");

    // The same from an export, and from a server that has only its database to go by.
    host.write("export.json", &ask(&server, &["export"]).stdout);
    let offline = |arguments: &[&str]| {
        ProgramOutput::of(
            command("gpufleet").args(arguments).arg("--inventory").arg(host.path("export.json")),
        )
        .json()
    };
    assert_eq!(offline(&floors), libraries);
    assert_eq!(offline(&["problems", "--json"]), problems.clone());
    server.process.end(nix::sys::signal::Signal::SIGTERM);
    server.restart(&[]);
    assert_eq!(server.get("/fleet/problems").json(), problems);
}
