//! `gpufleet import`, and `--inventory` on the same files.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{ProgramOutput, Server, column, command, read_json, report, repository, scratch};

fn fixtures() -> PathBuf {
    repository().join("tests/fixtures/import")
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(fixtures().join(name)).unwrap()
}

/// Runs among the fixtures. `line` is split at spaces.
fn gpufleet(line: &str, input: impl AsRef<[u8]>) -> ProgramOutput {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let stdin = file.reopen().unwrap();
    ProgramOutput::of(command("gpufleet").current_dir(fixtures()).args(line.split(' ')).stdin(stdin))
}

/// A line for each node: its id, `COUNTxCAPABILITY` for each device, and whatever else it has.
#[track_caller]
fn brief(outcome: &ProgramOutput) -> Vec<String> {
    outcome.json()["nodes"].as_array().unwrap().iter().map(brief_of_node).collect()
}

fn brief_of_node(node: &Value) -> String {
    let mut words = vec![node["id"].as_str().unwrap().to_owned()];
    for device in node["devices"].as_array().unwrap() {
        let count = device["count"].as_u64().unwrap_or(1);
        let capability = device["capability"].as_str().unwrap_or("?");
        words.push(format!("{count}x{capability}"));
    }
    for fact in [&node["driver"]["version"], &node["driver"]["cuda"], &node["host"]["arch"]] {
        words.extend(fact.as_str().map(str::to_owned));
    }
    for (key, value) in node["labels"].as_object().unwrap() {
        words.push(format!("{key}={}", value.as_str().unwrap()));
    }
    for problem in node["problems"].as_array().unwrap() {
        words.push(format!("!{}", problem["code"].as_str().unwrap()));
    }
    words.join(" ")
}

#[track_caller]
fn read(arguments: &str) -> Vec<String> {
    brief(&gpufleet(&format!("import --dry-run {arguments}"), ""))
}

#[track_caller]
fn read_text(text: impl AsRef<[u8]>) -> Vec<String> {
    brief(&gpufleet("import --dry-run -", text))
}

#[track_caller]
fn read_host(text: &str) -> String {
    brief(&gpufleet("import --dry-run --id n -", text)).join("|")
}

#[test]
fn nvidia_smi_csv_is_read_with_any_columns_or_no_header() {
    assert_eq!(read("gpu-01.csv"), ["gpu-01 1x8.0 1x8.6 535.183.01"]);
    let device = &gpufleet("import --dry-run gpu-01.csv", "").json()["nodes"][0]["devices"][1];
    assert_eq!(device["pci_address"], json!("0000:3b:00.0"));
    assert_eq!(device["memory_mib"], json!(23028));
    let csv = fixture("gpu-01.csv");
    for (text, expected) in [
        (csv.split_once('\n').unwrap().1, "n 1x8.0 1x8.6 535.183.01"),
        (&csv.repeat(2), "n 1x8.0 1x8.6 535.183.01"),
        (
            "count, name, kmd_version, hostname\n2, Tesla T4, 610.62, [N/A]\n2, Tesla T4, 610.62, [N/A]\n",
            "n 2x7.5 610.62",
        ),
        ("count, name\n2, Tesla T4\n", "n 1x7.5 !gpu_not_listed"),
        ("name\nTesla T4\nNVIDIA X9000\n", "n 1x7.5 1x?"),
        (
            "name, compute_cap, pci.device_id\nTesla T4, 9.0, 0x20B210DE\nTesla T4, [N/A], 0x20B210DE\n",
            "n 1x9.0 1x8.0",
        ),
        ("name, compute_cap\nTesla T4, 7.5\n[Unknown Error], [Unknown Error]\n", "n 1x7.5 1x?"),
        ("Tesla T4, P0, 70.00, 350.00\n", "n 1x7.5"),
        ("Graphics Device, 418.43\n", "n 1x? 418.43"),
        ("No devices were found\n", "n !gpu_unreadable"),
        ("bash: nvidia-smi: command not found\n", "n !gpu_unreadable"),
        ("Field \"compute_cap\" is not a valid field to query.\n", "n !gpu_unreadable"),
    ] {
        assert_eq!(read_host(text), expected, "{text}");
    }
}

#[test]
fn each_host_that_pdsh_or_clush_asked_is_kept() {
    let pdsh = [
        "node08 1x7.0 1x7.0 470.256.02",
        "node10 1x9.0 580.178.04 !gpu_unreadable",
        "node09 !gpu_unreadable",
        "node11 !gpu_unreadable",
    ];
    assert_eq!(read("pdsh.txt"), pdsh);
    gpufleet("targets --inventory pdsh.txt", "").expect(1, "node10, node09, node11: gpu_unreadable");
    let clush = [
        "node13 !gpu_unreadable",
        "node09 2x8.9 595.80",
        "node10 2x8.9 595.80",
        "node12 2x8.9 595.80",
        "grace1 1x9.0 570.124.06 aarch64",
        "node14 !gpu_unreadable",
        "node15 !gpu_unreadable",
    ];
    assert_eq!(read("clush.txt"), clush);
    assert_eq!(read_text("\u{1b}[94ma: \u{1b}[0mTesla\u{a0}T4\n"), ["a 1x7.5"]);
    assert_eq!(read_text("a: <nvidia_smi_log>\nclush: a: command timeout\n"), ["a !gpu_unreadable"]);
    let rule = "----------------";
    let dshbak =
        format!("{rule}\npdsh@login\n{rule}\nb: ssh exited with exit code 9\n{rule}\na\n{rule}\nTesla T4\n");
    assert_eq!(read_text(dshbak), ["b !gpu_unreadable", "a 1x7.5"]);

    for name in ["gpu-02.xml", "mi300.txt", "../h200-report.json"] {
        let gathered: String = fixture(name).lines().map(|line| format!("n: {line}\n")).collect();
        let expected = [read_host(&fixture(name)), "down !gpu_unreadable".to_owned()];
        assert_eq!(read_text(gathered + "down: Connection closed\n"), expected);
    }
}

#[test]
fn nvidia_smi_xml_goes_by_pci_id_then_name_and_expands_no_entity() {
    assert_eq!(read("gpu-02.xml"), ["gpu-02 1x9.0 1x7.5 550.127.08 12.4 !gpu_not_listed"]);
    let printed = gpufleet("import --dry-run gpu-02.xml", "").expect(0, "counts 3 GPUs, and describes 2");
    assert_eq!(printed.json()["nodes"][0]["devices"][0]["memory_mib"], 81559);
    assert!(!printed.stdout.contains("1234567890123") && !printed.stdout.contains("train"));

    let xml = fixture("gpu-02.xml");
    let renamed = xml.replace("driver_version", "kmd_version").replace("cuda_version", "cuda_umd_version");
    assert_eq!(read_host(&renamed), read_host(&xml));
    for (text, cause) in [
        (xml.replace(".dtd\"", ".dtd\" [<!ENTITY a SYSTEM \"sinfo.txt\">]"), "line 2: it declares entities"),
        (xml.replace("Quadro RTX 4000", "&a;"), "line 17"),
        (xml.replace("</nvidia_smi_log>", ""), "ends before"),
        (xml.repeat(2), "line 24: a second document"),
        (format!("<nvidia_smi_log>{}", "<a>".repeat(100)), "limit of 32"),
    ] {
        gpufleet("import --dry-run --id n -", text).expect(2, cause);
    }
}

#[test]
fn kubernetes_nodes_and_slices_are_read_apart_or_together() {
    let nodes = [
        "control x86_64",
        "shared 2x7.5 535.183.01 12.2 x86_64 pool=serve",
        "mixed 1x8.6 580.126.09 13.0 aarch64 pool=train !gpu_not_listed",
        "cloud 8x9.0 x86_64",
        "bare 4x? x86_64",
        "radeon 2xgfx90a x86_64",
    ];
    assert_eq!(read("nodes.json --keep-label pool"), nodes);
    let slices = ["mixed 1x8.6 1x8.9 1x8.9 580.126.09 13.0", "split 1x8.0 580.126.09 13.0"];
    assert_eq!(read("slices.json"), slices);

    let items = |name: &str| read_json(fixtures().join(name))["items"].as_array().unwrap().clone();
    let both = json!({"items": ([items("slices.json"), items("nodes.json")].concat())});
    for joined in [read("nodes.json slices.json"), read_text(both.to_string())] {
        assert_eq!(joined.len(), 7);
        assert_eq!(joined[2].as_str(), "mixed 1x8.6 1x8.9 1x8.9 580.126.09 13.0 aarch64");
    }
    assert_eq!(read_text(items("nodes.json")[3].to_string()), [nodes[3]]);
    let idle = json!({"apiVersion": "v1", "metadata": {"name": "n"}, "status": {"capacity": {"nvidia.com/gpu": "0"}}});
    assert_eq!(read_text(idle.to_string()), ["n !no_gpu"]);
    let fewer = fixture("nodes.json").replacen("\"nvidia.com/gpu\": \"8\"", "\"nvidia.com/gpu\": \"4\"", 1);
    gpufleet("import --dry-run -", fewer)
        .expect(0, "shared: the labels account for 8 nvidia.com/gpu, and the node offers 4");
}

#[test]
fn slurm_gives_partitions_and_flags_give_the_rest() {
    let outcome = gpufleet("import --dry-run sinfo.txt", "");
    let nodes = brief(&outcome.expect(0, "g01: the capability of \"rtx\" is unknown"));
    let short = ["cpu1 partition/short=true", "g01 6x6.0 2x? partition/gpu=true partition/short=true"];
    let ampere = ["g02 4x8.0 partition/gpu=true", "g03 4x8.0 partition/gpu=true"];
    let others = ["g04 1x8.0 partition/mig=true", "g05 2x? partition/gpu=true"];
    assert_eq!(nodes, [short, ampere, others].concat());
    assert_eq!(read_text("PARTITION STATE NODELIST GRES\ngpu idle g[02-03] gpu:a100:4\n"), ampere);

    let targets = "targets --inventory sinfo.txt --format cmake --selector partition/gpu";
    gpufleet(targets, "").expect(1, "the driver is unknown");
    let known = gpufleet(&format!("{targets} --gpu RTX=7.5 --gpu gpu=9 --driver 550.54.15 --gpu l4=8.9"), "");
    let known = known.expect(0, "--gpu l4 settles no GPU");
    assert_eq!(known.stdout, "60-real;75-real;80-real;90-real;90-virtual\n");
    assert_eq!(
        read("gpu-01.csv --driver 580.65.06 --arch arm64 --label a=b"),
        ["gpu-01 1x8.0 1x8.6 535.183.01 aarch64 a=b"]
    );
    gpufleet("targets --driver 550.54.15 --server 127.0.0.1:1", "")
        .expect(2, "apply only to import and --inventory");
}

#[test]
fn rocminfo_and_our_own_json_are_read() {
    assert_eq!(read("mi300.txt --driver 550.54.15"), ["mi300 1xgfx942:sramecc+:xnack-"]);
    assert_eq!(read_host("ROCk module is NOT loaded, possibly no GPU devices\n"), "n !gpu_unreadable");
    let probe = |host: &str| json!({"host": {"hostname": host}, "devices": [{"pci_id": "10de:2335"}]});
    assert_eq!(read_text(format!("{:#}\n{}", probe("a.example.com"), probe("b"))), ["a 1x9.0", "b 1x9.0"]);
    let whole = gpufleet("import --dry-run ../h200-report.json", "").json();
    assert_eq!(whole["nodes"][0]["libraries"], read_json("tests/fixtures/h200-report.json")["libraries"]);

    for field in ["devices", "items", "apiVersion"] {
        let inventory =
            format!(r#"{{"{field}": 1, "nodes": [{{"id": "n", "devices": [{{"name": "GH200"}}]}}]}}"#);
        assert_eq!(read_text(inventory), ["n 1x9.0 aarch64"]);
    }

    // What a server did not know, its export does not know either.
    let nodes = json!([{"id": "n", "driver": {"version": "550.54.15"}, "devices": [{"name": "L4"}]}]);
    let plan = |file: Value| gpufleet("targets --inventory - --format cmake", file.to_string());
    assert_eq!(plan(json!({"nodes": nodes})).stdout, "89-real;89-virtual\n");
    plan(json!({"exported_at": "2026-01-01T00:00:00Z", "nodes": nodes})).expect(1, "capability is unknown");
}

#[test]
fn a_sheet_as_people_save_it_reads_as_a_clean_one() {
    let clean = [
        "train-01 8x9.0 595.80",
        "mixed-01 2x7.5 1x7.5 535.183.01",
        "amd-01 8xgfx942",
        "spare-01 1x?",
        "login-01",
    ];
    assert_eq!(read("sheet.csv"), clean);
    assert_eq!(read("sheet.csv --keep-label pool")[3], "spare-01 1x? pool=lab, second floor");
    let sheet = fixture("sheet.csv");
    let european = sheet
        .replace(',', ";")
        .replace("9.0;595.80", "9;595,8")
        .replace("7.5", "7,5")
        .replace(";8;", ";8,00;");
    let utf16: Vec<_> =
        format!("\u{feff}{}", sheet.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        format!("\u{feff}{}", sheet.replace('\n', "\r\n")).into_bytes(),
        format!("sep=;\nGPUs;;\nAs of: March\n\n{}Total;;20;;;\n", european.replace('\n', "\n;;;;;\n\n"))
            .into_bytes(),
        sheet.replace("Host,GPU model", " HOSTNAME ,gpu_type").replace('\n', "\r").into_bytes(),
        [b"B\xfcro\n", sheet.as_bytes()].concat(),
        utf16,
    ] {
        assert_eq!(read_text(&saved), clean, "{}", String::from_utf8_lossy(&saved));
    }
    assert_eq!(
        read_text("Driver,Model,GPU,Name\nR550,R760xa,4x L40S,n[1-2]\n"),
        ["n1 4x8.9 550", "n2 4x8.9 550"]
    );
    assert_eq!(read_text("Name,Type,Arch\nn,4090,arm64\n"), ["n 1x8.9 aarch64"]);
    assert_eq!(read_text("#,host,gpu,notes\n#1,a,T4,due: May\n#2,b,T4,due: June\n"), ["a 1x7.5", "b 1x7.5"]);
    assert_eq!(read_text("node,model,gpus\nn,A100,4\n"), ["n 4x8.0"]);
}

#[test]
fn an_ambiguous_file_is_refused_by_line_and_cause() {
    let sheet = |rows: &str| format!("GPUs\n\nhost,gpu,count,driver\n{rows}");
    for (text, cause) in [
        (sheet("a,T4,1,535.183.01\n\n\n,A10,1,\n"), "standard input: line 7: the row names no host"),
        (sheet("a,T4,1,535.183.01\na,A10,1,550.54.15\n"), "line 5: one node has two drivers"),
        (sheet("a,T4,1,12.2\n"), "line 4: \"12.2\" is not an NVIDIA driver"),
        (sheet("a,T4,1,53.510.405\n"), "line 4: \"53.510.405\" is not an NVIDIA driver"),
        (sheet("a,T4,1.000,\n"), "line 4: \"1.000\" is not a count"),
        (sheet("a,T4,1,595,80\n"), "line 4: \"80\" is beyond the header"),
        (sheet("a,\"T4,1,\nb,A10,1,\n"), "line 4: a quotation mark is not closed"),
        (sheet("a,T4,1,\nb,A10"), "line 5: the file ends in the middle of a row"),
        (sheet("a b,T4,1,\n"), "line 4: \"a b\" is not a node id"),
        ("host,GPU 1,GPU 2\na,T4,A10\n".into(), "line 1: the columns \"GPU 1\" and \"GPU 2\" mean the same"),
        ("host,gpu,second GPU\na,T4,RTX 6000\n".into(), "line 2: column 3 names another GPU, \"RTX 6000\""),
        ("host,gpu,GPU 2 model\na,T4,A10\n".into(), "line 2: column 3 names another GPU, \"A10\""),
        ("host,gpu,display card\na,A100,2x T400\n".into(), "line 2: column 3 names another GPU"),
        ("a gpu:p100:6(S:0),gp p\n".into(), "line 1: \"gpu:p100:6(S:0),gp\" is cut short"),
        ("a N/A p\nb gpu:t4:1 p\n".into(), "line 1: \"a N/A p\" is not a row of sinfo"),
        ("a gpu p\nb gpu:t4:1 p\n".into(), "line 1: \"a gpu p\" is not a row of sinfo"),
        ("host,capability\na,08.Jun\n".into(), "line 2: \"08.Jun\" is not a capability"),
        ("a: name, compute_cap\na: Tesla T4\n".into(), "a: line 2: it has 1 cells"),
        ("a: Tesla T4, 12.2\n".into(), "line 1: cannot tell what \"12.2\" is"),
        ("a: Tesla T4\nb: Tesla T4\nNVIDIA A10\n".into(), "line 3: \"NVIDIA A10\" is of no host"),
        ("name\nTesla T4\nname\nTesla T4\n".into(), "line 3: a second header starts here"),
        ("Rechner,name,driver\na,T4,550\n".into(), "line 1: no column names the hosts"),
        ("host,gpu,arch\na,T4,ARM\n".into(), "line 2: \"ARM\" is not x86_64"),
        ("0: Tesla T4\n".into(), "line 1: \"0\" is a task's number"),
        ("a gpu:t4:1 p\nb gpu:a10 p\n".into(), "line 2: \"gpu:a10\" is cut short"),
        ("a gpu:t4:1 p\na gpu:a10:1 q\n".into(), "line 2: a has \"gpu:a10:1\" here"),
        ("a[1-99999][1-99999] gpu:1 p\n".into(), "over the limit of 100000"),
        (r#"{"items": [{"kind": "Pod", "metadata": {"name": "p"}}]}"#.into(), "\"Pod\" is not a Node"),
        (r#"{"items": [], "metadata": {"continue": "x"}}"#.into(), "one page of a longer list"),
        ("PK\u{3}\u{4}\0".into(), "save a workbook as CSV"),
        ("apiVersion: v1\nitems:\n- kind: Node\nkind: List\n".into(), "ask kubectl for -o json"),
        ("name: fleet\nsize: 3\n".into(), "cannot tell its form"),
        ("Tesla T4\n".into(), "give --id"),
        (String::new(), "it is empty"),
    ] {
        assert_eq!(gpufleet("import --dry-run -", &text).expect(2, cause).stdout, "", "{text}");
    }
    gpufleet("import --dry-run --id n -", "a,A100,8\nb,T4,1\n")
        .expect(2, "line 1: cannot tell whether \"a\" is a host");
    gpufleet("import --dry-run --id n sinfo.txt", "").expect(2, "--id does not apply");
    gpufleet("import --dry-run --from slurm sheet.csv", "").expect(2, "sheet.csv: no line is a row of sinfo");
}

#[test]
fn files_about_one_node_complete_each_other_or_are_refused() {
    let with_sinfo = |text: &str| gpufleet("import --dry-run sinfo.txt -", text);
    let joined = brief(&with_sinfo(
        "g05: NVIDIA L4, 550.54.15\ng05: NVIDIA L4, 550.54.15\ng02: No devices were found\n",
    ));
    assert_eq!(joined[5], "g05 2x8.9 550.54.15 partition/gpu=true");
    assert_eq!(joined[2], "g02 4x8.0 partition/gpu=true !gpu_unreadable");
    with_sinfo("g02: Tesla T4\n")
        .expect(2, "sinfo.txt and standard input both list g02: one gives it GPUs of");
    with_sinfo(&fixture("sinfo.txt")).expect(2, "list each node once");
}

#[test]
fn joining_files_drops_no_unknown_gpu_and_no_problem() {
    let g01 = |text: &str| brief(&gpufleet("import --dry-run sinfo.txt -", text)).swap_remove(1);
    let labels = "partition/gpu=true partition/short=true";
    let six = "g01: Tesla P100, 550.54.15\n".repeat(6);
    assert_eq!(g01(&six), format!("g01 6x6.0 2x? 550.54.15 {labels}"));
    assert_eq!(g01("host,gpu,count\ng01,P100,8\n"), format!("g01 8x6.0 2x? {labels}"));
    let all = six + &"g01: Quadro RTX 6000, 550.54.15\n".repeat(2);
    assert_eq!(g01(&all), format!("g01 6x6.0 2x7.5 550.54.15 {labels}"));

    // The sheet knows more models, and only the driver's branch.
    let sheet = "host,gpu,driver\nnode10,H100,R580\nnode10,L4,R580\n";
    for files in ["pdsh.txt -", "- pdsh.txt"] {
        let joined = brief(&gpufleet(&format!("import --dry-run {files}"), sheet));
        assert!(joined.contains(&"node10 1x9.0 1x8.9 580.178.04 !gpu_unreadable".into()), "{joined:?}");
    }
}

#[test]
fn hosts_are_never_merged_into_one() {
    for title in ["node_id", "IP address"] {
        let sheet = format!("{title},name,driver_version\na,Tesla T4,550.54\nb,Tesla T4,550.54\n");
        assert_eq!(read_text(sheet), ["a 1x7.5 550.54", "b 1x7.5 550.54"]);
    }
    let section = "----------\na\n----------\nTesla T4\n";
    for (after, expected) in [
        ("b: ssh: connect to host b port 22: No route to host\n", "b !gpu_unreadable"),
        ("b: No devices were found\nclush: b: exited with exit code 6\n", "b !gpu_unreadable"),
        ("b: NVIDIA A10\n", "b 1x8.6"),
    ] {
        assert_eq!(read_text(format!("{section}{after}")), ["a 1x7.5", expected]);
    }
    for (text, cause) in [
        ("asset_tag,name,driver_version\na,Tesla T4,550\n", "no column names the hosts"),
        ("10.0.0.1,T4\n10.0.0.2,T4\n", "cannot tell whether \"10.0.0.1\" is a host"),
        ("a | CHANGED | rc=0 >>\nTesla T4\nb | CHANGED | rc=0 >>\nTesla T4\n", "starts a host's output"),
        ("==> a.csv <==\nTesla T4\n==> b.csv <==\nTesla T4\n", "starts a host's output"),
        ("index, name\n0, Tesla T4\n0, NVIDIA A10\n", "line 3: an earlier row has this index"),
        ("hostname, name\nN/A, Tesla T4\na, Tesla T4\nb, Tesla T4\n", "line 4: a second host"),
    ] {
        gpufleet("nodes --inventory -", text).expect(2, cause);
    }
}

#[test]
fn a_sheet_is_read_for_all_that_changes_the_plan() {
    assert_eq!(read_text("| host | gpu |\n|---|:-:|\n| a | CPU only |\n| b | T4 |\n"), ["a", "b 1x7.5"]);
    assert_eq!(
        read_text("host,gpu,architecture,cpu\na,H100,Hopper,NVIDIA Grace\nb,T4G,Graviton2,\nc,L4,Ada,Xeon\n"),
        ["a 1x9.0 aarch64", "b 1x7.5 aarch64", "c 1x8.9"]
    );
    assert_eq!(
        read_text("host,gpu,GPU memory,second GPU,rack,researcher\na,T4,16 GB,none,A10,Grace\n"),
        ["a 1x7.5"]
    );
    gpufleet("import --dry-run -", "host,gpu,cc\na,H100,8\n")
        .expect(0, "a: \"H100\" is taken to be 8.0, though that model is 9.0");
    gpufleet("import --dry-run -", "host,capability\n#a,8.0\nb,7.5\n").expect(0, "a: rows that start with #");
}

#[test]
fn a_kubernetes_node_that_shows_a_gpu_in_another_way_is_not_without_one() {
    for (labels, capacity, expected) in [
        (json!({"kubernetes.azure.com/accelerator": "nvidia"}), json!({}), "n 1x?"),
        (json!({}), json!({"nvidia.com/A100": "4", "nvidia.com/GA102GL_A10": "1"}), "n 1x8.0 1x8.6"),
        (json!({}), json!({"volcano.sh/vgpu-number": "10"}), "n 1x?"),
        (json!({}), json!({"amd.com/cpx_nps4": "64"}), "n 1x?"),
        (json!({}), json!({"nvidia.com/hostdev": "8", "gpu.intel.com/i915": "1", "a.io/gpu": "0"}), "n"),
    ] {
        let node = json!({"metadata": {"name": "n", "labels": labels}, "status": {"capacity": capacity}});
        assert_eq!(read_text(json!({"items": [node]}).to_string()), [expected]);
    }
}

#[test]
fn no_damage_to_a_file_makes_a_reader_panic() {
    let mut random = fastrand::Rng::with_seed(6);
    let pieces =
        ["", "\n", ",", "\"", "[", "]", "(", ":", ": ", "é", ".", "<", "&", "99999999999", "x", "g."];
    for name in ALL_FORMS.split(' ') {
        for _ in 0..25 {
            let mut text: Vec<_> = fixture(name).chars().map(String::from).collect();
            for _ in 0..3 {
                let place = random.usize(..text.len());
                text[place] = random.choice(pieces).unwrap().to_owned();
            }
            let outcome = gpufleet("nodes --inventory -", text.concat());
            assert!(matches!(outcome.code, 0 | 2), "{}{}", text.concat(), outcome.stderr);
        }
    }
}

const ALL_FORMS: &str = "gpu-01.csv gpu-02.xml pdsh.txt nodes.json slices.json sinfo.txt mi300.txt sheet.csv";

#[test]
fn a_server_plans_as_the_files_do_and_as_its_export_does() {
    let server = Server::start();
    let empty = Server::start();
    let folder = scratch();
    let on = |server: &Server, line: &str, input: &str| {
        gpufleet(&format!("{line} --server {}", server.url), input)
    };
    on(&server, "import gpu-01.csv -", "host,gpu\n,T4\n").expect(2, "line 2");
    assert_eq!(server.node_count(), 0);

    let versions = || {
        assert_eq!(on(&server, &format!("import {ALL_FORMS}"), "").stdout, "imported 25 nodes\n");
        server.sql("SELECT id, nodes.xmin, reports.xmin FROM nodes JOIN reports ON node_id = id ORDER BY id")
    };
    assert_eq!(versions(), versions());
    let file = folder.path().join("fleet.json");
    std::fs::write(&file, gpufleet(&format!("import --dry-run {ALL_FORMS}"), "").stdout).unwrap();
    let offline = gpufleet(&format!("targets --json --inventory {}", file.display()), "");
    assert_eq!(offline.json(), server.get("/fleet/targets").json());

    server.put("h200", &read_json("tests/fixtures/h200-report.json"));
    server.put("broken", &json!({"devices": [{"name": "NVIDIA B200"}]}));
    on(&empty, "import -", &on(&server, "export", "").stdout).expect(0, "");
    assert_eq!(empty.get("/fleet/targets").json(), server.get("/fleet/targets").json());
}

#[test]
fn prune_retires_what_its_source_dropped_and_leaves_agents_alone() {
    let server = Server::start();
    let import =
        |flags: &str, input: &str| gpufleet(&format!("import - --server {} {flags}", server.url), input);
    let ids = || column(&server.get("/nodes").json()["items"], "id");
    import("--source other", "x gpu:a100:1 p\n").expect(0, "");
    import("--label site=a", "a[1-3] gpu:a100:1 p\nv gpu:v100:1 p\n").expect(0, "");
    server.put("a3", &report("9.0", "550.54.15"));
    assert_eq!(server.get("/nodes/a3").json()["labels"], json!({"partition/p": "true", "site": "a"}));
    let kept = import("--json", "a3 gpu:a100:1 p\n").json();
    assert_eq!(kept, json!({"stored": 0, "kept_live": 1, "retired": []}));
    assert_eq!(server.get("/nodes/a3").json()["devices"][0]["capability"], "9.0");

    import("--prune", "").expect(2, "empty of nodes");
    import("--prune", "NODELIST GRES\n").expect(2, "empty of nodes");
    import("--prune", "a1 gpu:a100:1 p\n").expect(2, "Retiring a2, v would change the plan");
    assert_eq!(ids(), json!(["a1", "a2", "a3", "v", "x"]));
    assert_eq!(
        import("--prune", "a1 gpu:a100:1 p\nv gpu:v100:1 p\n").stdout,
        "imported 2 nodes\nretired a2\n"
    );
    assert_eq!(import("--prune --force --json", "a1 gpu:a100:1 p\n").json()["retired"], json!(["v"]));
    import("--prune --force", "").expect(2, "--source");
    import("--prune --force --from slurm", "").expect(0, "lists no node");
    assert_eq!(ids(), json!(["a3", "x"]));

    assert_eq!(import("--json", "n[1-4500] gpu:l4:1 p\n").json()["stored"], 4500);
    assert_eq!(server.node_count(), 4502);
}
