//! `gpufleet check` and `POST /fleet/check`.

use serde_json::{Value, json};

use crate::harness::{ProgramOutput, Server, column, gpufleet, read_json, report, scratch, with};
use crate::inspect::{fixture, fixtures, zip};

/// Runs a check on `nodes`, in a folder with these files.
fn check(nodes: &Value, files: &[(&str, &[u8])], flags: &str) -> ProgramOutput {
    let folder = scratch();
    let inventory = json!({"nodes": nodes}).to_string();
    for (name, content) in files.iter().chain([&("fleet.json", inventory.as_bytes())]) {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    gpufleet(folder.path(), format!("check --inventory fleet.json {flags}").trim())
}

fn one(capability: &str, driver: &str) -> Value {
    json!([with(report(capability, driver), "id", json!("n"))])
}

#[test]
fn every_case_gives_its_verdict() {
    let file = read_json("tests/fixtures/checks.json");
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 16);
    for case in cases {
        let outcome = check(&case["nodes"], &[], &format!("--json {}", case["flags"].as_str().unwrap()));
        let results = &outcome.json()["results"];
        let found = (outcome.code, column(results, "verdict"), column(results, "code"));
        let status = i32::from(case["verdict"] == "fails");
        assert_eq!(found, (status, json!([case["verdict"]]), json!([case["code"]])), "{}", case["name"]);
    }
}

#[test]
fn a_server_and_its_export_check_alike() {
    let server = Server::start();
    let folder = scratch();
    server.import(&read_json("examples/fleet.json"));
    server.put("h200", &read_json("tests/fixtures/h200-report.json"));
    server.put("mi210", &json!({"devices": [{"capability": "gfx90a:sramecc+:xnack+"}]}));
    let export = folder.path().join("fleet.json");
    std::fs::write(&export, gpufleet(folder.path(), &format!("export --server {}", server.url)).stdout)
        .unwrap();

    for (line, code) in [
        (".", 1),
        (". --json --strict --features arch --seen-within 1d", 1),
        ("libkernels.a hip.o --selector gpu.capability!=7.0,gpu.capability!=7.5", 0),
        ("libhopper.so --selector id=h200 --environment system --junit -", 0),
        ("--targets 7.0;7.5;8.0;9.0+PTX --toolkit cu129 --host-arch amd64 --vendor nvidia --strict", 0),
        ("--preset jax --library cuDNN==99.0 --json", 1),
    ] {
        let online = gpufleet(&fixtures(), &format!("check {line} --server {}", server.url));
        let offline = gpufleet(&fixtures(), &format!("check {line} --inventory {}", export.display()));
        assert_eq!(online.code, code, "{line}");
        assert_eq!(offline.code, code, "{line}");
        assert_eq!(online.stdout, offline.stdout, "{line}");
    }

    let description = gpufleet(&fixtures(), "inspect --json .").json();
    let by_command = gpufleet(&fixtures(), &format!("check . --json --strict --server {}", server.url));
    assert_eq!(server.send("POST", "/fleet/check?strict=true", &description).json(), by_command.json());
    for (body, cause) in [
        (json!({"target": "sm_80"}), "unknown field `target`"),
        (json!({"targets": "sm_80"}), "give the toolkit"),
        (json!({"toolkit": "12.8"}), "use it only with targets"),
        (
            json!({"binaries": [{"name": "a", "fatbins": [{"images": [{"target": "sm_9"}]}]}]}),
            "images[0].target",
        ),
        (json!({"binaries": vec![json!({"name": "a", "fatbins": []}); 100_001]}), "over the limit of 100000"),
    ] {
        server.send("POST", "/fleet/check", &body).is_problem(422, "invalid_body", cause);
    }
}

#[test]
fn each_file_of_a_wheel_is_judged_alone() {
    let wheel = zip(&[("p/fast.so", &fixture("libhopper.so")), ("p/slow.so", &fixture("libseparate.so"))]);
    let files = [("p.whl", &wheel[..]), ("pure.whl", &zip(&[]))];
    let outcome = check(&one("9.0", "580.178.04"), &files, "p.whl pure.whl").expect(1, "");
    let expected = r#"The check FAILS on 1 of 1 node.

p.whl/p/slow.so: fails (ptx_too_new) on 1 node: n
  There is no cubin for compute capability 9.0, and compute_80 (ISA 9.5) is too new for a driver that provides CUDA 13.0: CUDA error 222, "the provided PTX was compiled with an unsupported toolchain".
  Add -gencode=arch=compute_90,code=sm_90, or upgrade the driver to 620 or later.

p.whl/p/fast.so
  9.0  native  sm_90  1 node: n

p.whl/p/slow.so
  9.0  fails  ptx_too_new  1 node: n
  No node uses sm_80 (4.4 kB).

No GPU code in pure.whl.
"#;
    assert_eq!(outcome.stdout, expected);
    check(&one("9.0", "580.178.04"), &files, "p.whl --exclude slow.so").expect(0, "");
    check(&one("9.0", "580.178.04"), &files, "p.whl --exclude p/s*.so").expect(0, "");
    check(&one("9.0", "580.178.04"), &files, "p.whl --exclude p*w.so").expect(1, "");
    check(&one("9.0", "620.10"), &files, "p.whl").expect(0, "");
    check(&one("9.0", "620.10"), &files, "p.whl --strict").expect(1, "");
    check(&one("9.0", "620.10"), &files, "pure.whl").expect(1, "");
    check(&json!([]), &files, "p.whl").expect(1, "");
}

#[test]
fn what_only_a_file_can_get_wrong_is_found() {
    let mixed = [fixture("lz4.fatbin"), fixture("zstd.fatbin")].concat();
    let files = [("mixed.fatbin", &mixed[..]), ("a.so", &fixture("libhopper.so"))];
    let arm = json!([with(one("9.0", "580.178.04")[0].clone(), "host", json!({"arch": "aarch64"}))]);
    for (nodes, flags, verdict, code) in [
        (one("8.0", "535.183.01"), "mixed.fatbin", "fails", json!("compression_unsupported")),
        (one("9.0", "580.178.04"), "mixed.fatbin", "fails", json!("no_kernel_image")),
        (one("9.0", "580.178.04"), "mixed.fatbin --allow-partial other*", "fails", json!("no_kernel_image")),
        (one("9.0", "580.178.04"), "mixed.fatbin --allow-partial *.fatbin", "partial", json!(null)),
        (one("9.0", "575.57.08"), "a.so", "fails", json!("driver_too_old")),
        (arm, "a.so", "fails", json!("wrong_host_arch")),
    ] {
        let result = &check(&nodes, &files, &format!("--json {flags}")).json()["results"][0];
        assert_eq!(result["verdict"], json!(verdict), "{flags}");
        assert_eq!(result["code"], code, "{flags}");
    }
}

#[test]
fn a_files_name_stays_text_in_every_output() {
    let name = "<a&\"b\u{1b}[2J\u{ffff}]]>.fatbin";
    let files = [(name, &fixture("zstd.fatbin")[..])];
    let xml = check(&one("9.0", "580.178.04"), &files, ". --junit -").expect(1, "").stdout;
    assert!(xml.contains("<testsuite name=\"./&lt;a&amp;&quot;b\u{fffd}[2J\u{fffd}]]&gt;.fatbin\""), "{xml}");
    assert!(xml.contains("failures=\"2\"") && xml.contains("type=\"no_kernel_image\""), "{xml}");
    let text = check(&one("9.0", "580.178.04"), &files, ".").stdout;
    assert!(text.contains("\n./<a&\"b\u{fffd}[2J") && !text.contains('\u{1b}'), "{text}");
    let without_nodes = check(&json!([]), &files, ". --junit -").expect(1, "").stdout;
    assert!(without_nodes.contains("<failure message=\"The check FAILS: no node with a GPU matches\""));
}

#[test]
fn misuse_is_status_2_with_its_cause() {
    let files = [("a.so", &fixture("libhopper.so")[..]), ("cut.so", &fixture("libhopper.so")[..900])];
    for (flags, cause) in [
        ("", "required"),
        ("a.so cut.so", "cut.so: it is a truncated or corrupt ELF file"),
        ("a.so --toolkit 12.8", "--targets"),
        ("--targets sm_90", "give the toolkit"),
        ("--targets= --toolkit 12.8", "is not a target"),
        ("--library cudnn", "such as cudnn=9.12.0"),
        ("--library cudnn=9.1,cuDNN=9.2", "two versions of cudnn"),
        ("a.so --allow-partial [", "error parsing glob '['"),
        ("a.so --allow-partial=", "the glob '' names nothing"),
        ("a.so --json --junit -", "standard output"),
        ("a.so --junit absent/report.xml", "absent/report.xml"),
    ] {
        assert_eq!(check(&one("9.0", "580.178.04"), &files, flags).expect(2, cause).stdout, "");
    }
}
