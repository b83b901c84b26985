//! The self-test, on GPUs that pass, fail and are busy.

use serde_json::{Value, json};

use super::{Host, LIBCUDA, NVML, codes};
use crate::harness::{ProgramOutput, Server, column};

const NVRTC: (&str, &str) = ("lib/libnvrtc.so.12", "RTC=nvrtc");

fn selftest(host: &Host, code: i32, verdict: &str) -> Value {
    host.own(
        &ProgramOutput::of(host.agent().args(["selftest", "--json", "--environment", "system"]))
            .expect(code, verdict),
    )
}

/// Those that ran, or were skipped for another cause than a missing library.
fn steps(report: &Value, gpu: usize) -> Vec<String> {
    let steps = report["devices"][gpu]["selftest"]["steps"].as_array().unwrap().iter();
    let line =
        |step: &Value| format!("{} {}", step["name"].as_str().unwrap(), step["outcome"].as_str().unwrap());
    steps.filter(|step| step["detail"] != "not installed").map(line).collect()
}

#[test]
fn each_gpu_runs_every_step() {
    let host = Host::with(&[(LIBCUDA, "INIT=0 ISA=4"), NVRTC, ("lib/libcusparse.so.12", "CUSPARSE=0")]);
    let report = selftest(&host, 0, "self-test passed: 8 steps passed, 0 failed, 8 skipped");
    assert_eq!(steps(&report, 1), ["stream passed", "ptx passed", "cusparse passed", "nvrtc passed"]);
    assert_eq!(report["devices"][1]["selftest"]["max_ptx_isa"], "8.4");
    assert_eq!(report["devices"][1]["selftest"]["steps"][3]["detail"], "ran a kernel compiled for sm_86");
    assert!(ProgramOutput::of(host.agent().arg("selftest")).stdout.contains("self-test of gpu 1"));
    ProgramOutput::of(host.agent().args(["selftest", "--environment", "typo"]))
        .expect(2, "there is no environment typo");
    assert_eq!(host.probe(&[])["devices"][0]["selftest"], Value::Null);
}

#[test]
fn a_failure_is_laid_at_its_gpu_or_library_and_a_busy_gpu_is_none() {
    for (fault, code, second, problems) in [
        ("MISCOUNTS", 1, &["stream passed", "ptx failed"][..], json!(["selftest_failed"])),
        ("ECC", 1, &["stream failed"], json!(["selftest_failed"])),
        ("BUSY", 0, &["stream skipped"], json!([])),
    ] {
        let report = selftest(&Host::with(&[(LIBCUDA, &format!("INIT=0 ISA=4 SECOND={fault}"))]), code, "");
        assert_eq!(steps(&report, 0), ["stream passed", "ptx passed"]);
        assert_eq!(steps(&report, 1), second);
        assert_eq!(codes(&report), problems);
    }
    let host = Host::with(&[(LIBCUDA, "INIT=0 ISA=4"), ("lib/libcusparse.so.12", "CUSPARSE=4")]);
    let report = selftest(&host, 1, "2 failed");
    assert_eq!(
        column(&report["problems"], "message"),
        json!(["cusparse failed the self-test: cusparseCreate returned 4"])
    );
}

#[test]
fn it_does_not_pass_where_nothing_could_be_tested() {
    selftest(&Host::with(&[(LIBCUDA, "INIT=34")]), 1, "no GPU could be tested");
    let report =
        selftest(&Host::with(&[(LIBCUDA, "INIT=802"), (NVML, "GPUS=2")]), 1, "no GPU could be tested");
    assert_eq!(steps(&report, 0), ["stream skipped"]);
    selftest(&Host::with(&[(LIBCUDA, "INIT=0 ISA=4")]).boot("550.54.15", 3), 1, "a GPU is lost");
}

#[test]
fn an_amd_gpu_comes_from_kfd_and_is_tested_through_hip() {
    let libraries = [
        (LIBCUDA, "INIT=34"),
        ("lib/libamdhip64.so.6", "INIT=0 HIP ISA=0"),
        ("lib/libhiprtc.so.6", "RTC=hiprtc"),
    ];
    let host = Host::with(&libraries);
    host.write(
        "sys/class/kfd/kfd/topology/nodes/1/properties",
        "gfx_target_version 90010\ndomain 0\nlocation_id 256\n",
    );
    let report = selftest(&host, 0, "self-test passed");
    assert_eq!(column(&report["libraries"], "version"), json!(["6.3.42134", "6.3.42134"]));
    assert_eq!(report["devices"][0]["capability"], json!("gfx90a"));
    assert_eq!(codes(&report), json!([]));
    assert_eq!(steps(&report, 0), ["stream passed", "hiprtc passed"]);
}

#[test]
fn the_server_flags_a_driver_that_loads_less_than_the_tables_say() {
    let server = Server::start();
    for (id, isa) in [("as-tabled", 4), ("odd", 2)] {
        let host = Host::with(&[(LIBCUDA, &format!("INIT=0 ISA={isa}"))]);
        ProgramOutput::of(host.agent().args([
            "run",
            "--once",
            "--selftest",
            "--id",
            id,
            "--server",
            &server.url,
        ]))
        .expect(0, "");
    }
    for (path, list) in [("/fleet/problems", "problems"), ("/fleet/targets", "warnings")] {
        let answer = server.get(path).json();
        let flagged =
            answer[list].as_array().unwrap().iter().find(|p| p["code"] == "tables_contradicted").unwrap();
        assert_eq!(flagged["nodes"]["sample"], json!(["odd"]));
        assert!(flagged["message"].as_str().unwrap().contains("8.4 by gpufleet's tables, but up to 8.2"));
    }
}
