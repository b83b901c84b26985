//! The tools that describe one host, alone and as pdsh or clush gathers them.

use serde_json::{Value, json};

use super::{brief, fixture, gpufleet, read, read_host, read_text};
use crate::harness::read_json;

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
        ("count, name\n2, Tesla T4\n", "n 1x7.5 1x? !gpu_not_described"),
        ("name\nTesla T4\nNVIDIA X9000\n", "n 1x7.5 1x?"),
        (
            "name, compute_cap, pci.device_id\nTesla T4, 9.0, 0x20B210DE\nTesla T4, [N/A], 0x20B210DE\n",
            "n 1x9.0 1x8.0",
        ),
        ("name, compute_cap\nTesla T4, 7.5\n[Unknown Error], [Unknown Error]\n", "n 1x7.5 1x?"),
        ("Tesla T4, P0, 70.00, 350.00\n", "n 1x7.5"),
        ("```csv\nname\nTesla T4\n```\n", "n 1x7.5"),
        ("Graphics Device, 418.43\n", "n 1x? 418.43"),
        ("No devices were found\n", "n !gpu_unreadable"),
        ("bash: nvidia-smi: command not found\n", "n !query_failed"),
        ("Field \"compute_cap\" is not a valid field to query.\n", "n !query_failed"),
    ] {
        assert_eq!(read_host(text), expected, "{text}");
    }
}

#[test]
fn each_host_that_pdsh_or_clush_asked_is_kept() {
    let pdsh = [
        "node08 1x7.0 1x7.0 470.256.02",
        "node10 1x9.0 1x? 580.178.04 !gpu_unreadable",
        "node09 !gpu_unreadable",
        "node11 !gpu_unreadable",
    ];
    assert_eq!(read("pdsh.txt"), pdsh);
    gpufleet("targets --inventory pdsh.txt", "").expect(1, "node10, node09: gpu_unreadable");
    let clush = [
        "node13 !query_failed",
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
    assert_eq!(read("gpu-02.xml"), ["gpu-02 1x9.0 1x7.5 1x? 550.127.08 12.4 !gpu_not_described"]);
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
fn hosts_are_never_merged_into_one() {
    for title in ["node_id", "IP address"] {
        let sheet = format!("{title},name,driver_version\na,Tesla T4,550.54\nb,Tesla T4,550.54\n");
        assert_eq!(read_text(sheet), ["a 1x7.5 550.54", "b 1x7.5 550.54"]);
    }
    let section = "----------\na\n----------\nTesla T4\n";
    for (after, expected) in [
        ("b: ssh: connect to host b port 22: No route to host\n", "b !gpu_unreadable"),
        ("b: No devices were found\nclush: b: exited with exit code 6\n", "b !gpu_unreadable"),
        ("b2: Permission denied (publickey).\n", "b2 !gpu_unreadable"),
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

const HOST_FORMS: [(&str, &str); 3] = [
    ("ws-01.txt", "1x8.0 1x7.0 550.54.15 12.4"),
    ("list-01.txt", "1x9.0 1x7.5"),
    ("query-01.txt", "1x8.9 1x3.5 470.256.02 11.4"),
];

#[test]
fn nvidia_smis_table_list_and_query_are_read_alone_or_gathered() {
    for (name, expected) in HOST_FORMS {
        let text = fixture(name);
        assert_eq!(read_host(&text), format!("n {expected}"));
        assert_eq!(
            read_host(&format!("me@k80-login:~$ nvidia-smi\n{text}me@k80-login:~$\n")),
            format!("n {expected}")
        );
        let interleaved: String = text.lines().map(|line| format!("a: {line}\nb: {line}\n")).collect();
        let banner = format!("---------------\na,b (2)\n---------------\n{text}");
        for gathered in [interleaved, banner] {
            assert_eq!(read_text(gathered), [format!("a {expected}"), format!("b {expected}")]);
        }
        gpufleet("nodes --inventory -", text.clone() + &text.replace("GPU-0", "GPU-f"))
            .expect(2, "give each host a file");
    }
    let device = &gpufleet("import --dry-run ws-01.txt", "").json()["nodes"][0]["devices"][0];
    assert_eq!((&device["memory_mib"], &device["mig_enabled"]), (&json!(40960), &json!(true)));
}

#[test]
fn a_table_leaves_no_gpu_out_for_being_old_cut_or_damaged() {
    let table = fixture("ws-01.txt");
    let old = "| NVIDIA-SMI 352.79     Driver Version: 352.79         |\n|---------+----------+\n\
        |   0  Tesla K80           Off  | 0000:04:00.0     Off |    0 |\n| N/A   33C    P0    58W / 149W |  55MiB / 11519MiB | 0% |\n\
        +---------+\n| Processes:      GPU Memory |\n|    0      4090    C   ./train-a100    10MiB |\n";
    let renamed = table.replace("Driver Version", "KMD Version").replace("CUDA Version", "CUDA UMD Version");
    let known = "n 1x8.0 1x7.0 550.54.15 12.4";
    let with_unknown = "n 1x8.0 1x7.0 1x? 550.54.15 12.4 !gpu_not_described";
    for (text, expected) in [
        (old, "n 1x3.7 352.79"),
        (&renamed, known),
        (&table.lines().map(|line| format!("> {line}\n")).collect::<String>(), known),
        (&table.replace("|   1  Tesla", "1  Tesla"), known),
        (&table.replace("|    1   N/A", "|    2   N/A"), with_unknown),
        (&format!("{table}...\n"), with_unknown),
        (&format!("{table}ssh: connect to host b port 22: No route to host\n"), with_unknown),
        (&format!("{table}WARNING: infoROM is corrupted at gpu 0000:07:00.0\n"), known),
        (&table.replace("12.4", "N/A"), "n 1x8.0 1x7.0 550.54.15"),
        (&table.replace("Tesla V100-SXM2...", "NVIDIA GeForce ..."), "n 1x8.0 1x? 550.54.15 12.4"),
        (&table.replace("Tesla V100-SXM2...", "ERR!"), "n 1x8.0 1x? 550.54.15 12.4"),
        (&table.replace("|   1  Tesla", "|   2  Tesla"), with_unknown),
        (table.split_once("| N/A   31C").unwrap().0, with_unknown),
        (&format!("{table}The other machine has an RTX 3090.\n"), with_unknown),
    ] {
        assert_eq!(read_host(text), expected, "{text}");
    }
    let cut = table.replace("Tesla V100-SXM2...", "NVIDIA GeForce ...");
    gpufleet("targets --inventory -", cut).expect(1, "is cut short, and fits several GPUs; nvidia-smi -L");
}

#[test]
fn a_column_of_remarks_changes_nothing() {
    let expected = "n 1x7.5 1x8.6 550.54.15";
    for text in [
        "name, driver_version, remarks\nTesla T4, 550.54.15, fan failed, was replaced\nNVIDIA A10, 550.54.15\n",
        "name, driver_version, Notes\nTesla T4, 550.54.15, ok\nNVIDIA A10, 550.54.15,\n",
        "name, driver_version, owner\nTesla T4, 550.54.15, lab\nNVIDIA A10, 550.54.15\n",
        "name, driver_version\nTesla T4, 550.54.15, on loan\nNVIDIA A10, 550.54.15\n",
        "Tesla T4, 550.54.15, ok\nNVIDIA A10, 550.54.15, on loan\n",
    ] {
        assert_eq!(read_host(text), expected, "{text}");
    }
}

#[test]
fn dcgm_counts_each_gpu_once_whatever_its_metrics_and_mig_instances() {
    assert_eq!(read("dcgm.txt"), ["h-01 1x9.0 1x9.0 550.144.03", "a-01 1x8.0"]);
    let one_host = fixture("dcgm.txt").replace("a-01", "h-01");
    let gathered: String = one_host.lines().map(|line| format!("n: {line}\n")).collect();
    assert_eq!(read_text(gathered), [read_host(&one_host)]);
    let of_pod = fixture("dcgm.txt").replace("Hostname=\"a-01\"", "Hostname=\"exporter-x\",node=\"worker\"");
    assert_eq!(read_text(of_pod)[1], "worker 1x8.0");
    gpufleet("import --dry-run -", "DCGM_FI_DEV_GPU_TEMP{gpu=\"0\",UUID=\"GPU-").expect(2, "is cut short");
}

#[test]
fn a_query_that_failed_is_unknown_with_a_fix_that_works() {
    let folder = crate::harness::scratch();
    let with_second_file = |first: &str, second: &str| {
        let file = folder.path().join("second.txt");
        std::fs::write(&file, second).unwrap();
        brief(&gpufleet(&format!("import --dry-run - {}", file.display()), first))
    };
    let old = "a: Tesla T4, 7.5\nb: Field \"compute_cap\" is not a valid field to query.\npdsh@head: b: ssh exited with exit code 2\n";
    let amd = "a: Tesla T4, 7.5\nb: bash: line 1: nvidia-smi: command not found\npdsh@head: b: ssh exited with exit code 127\n";
    for (text, fix) in [(old, "Ask without `compute_cap`"), (amd, "add the output of `rocminfo`")] {
        assert_eq!(read_text(text), ["a 1x7.5", "b !query_failed"]);
        let problems = gpufleet("problems --inventory - --driver 550.54.15", text);
        assert!(problems.stdout.contains(fix) && !problems.stdout.contains("broken"), "{}", problems.stdout);
        gpufleet("targets --inventory - --driver 550.54.15 --format cmake", text).expect(1, "query_failed");
    }
    assert_eq!(with_second_file(old, "b: Tesla K80, 470.256.02\n")[1], "b 1x3.7 470.256.02");
    assert_eq!(with_second_file(amd, "b (null)\n")[1], "b");
    assert_eq!(with_second_file(old, "b (null)\n")[1], "b !query_failed");
    let rocminfo: String = fixture("mi300.txt").lines().map(|line| format!("b: {line}\n")).collect();
    let joined = with_second_file(amd, &format!("{rocminfo}a: bash: rocminfo: command not found\n"));
    assert_eq!(joined, ["a 1x7.5", "b 1xgfx942:sramecc+:xnack-"]);
    assert_eq!(with_second_file("b: Tesla T4\n", &rocminfo), ["b 1x7.5 1xgfx942:sramecc+:xnack-"]);
}

#[test]
fn the_partitions_of_an_instinct_are_one_gpu() {
    let text = fixture("mi300.txt");
    let (start, agent) = text.trim_end().trim_end_matches("*** Done ***").split_once("Agent 2").unwrap();
    let partitions: String = (2..10).map(|number| format!("Agent {number}{agent}")).collect();
    assert_eq!(read_host(&format!("{start}{partitions}*** Done ***\n")), read_host(&text));
}

#[test]
fn a_gpu_that_is_listed_again_without_its_mig_devices_is_one_gpu() {
    let list = fixture("list-01.txt");
    let links = format!("{}\n\t Link 0: 25 GB/s\n", list.lines().next().unwrap());
    for text in [format!("{list}{links}"), format!("{links}{list}")] {
        assert_eq!(read_host(&text), "n 1x9.0 1x7.5");
        let outcome = gpufleet("import --dry-run --id n -", text);
        assert_eq!(outcome.json()["nodes"][0]["devices"][0]["mig_enabled"], true);
    }
}

#[test]
fn a_bus_id_below_a_list_is_no_row_of_it() {
    let text = format!("{}GPU 00000000:3B:00.0\nGPU 00000002:00:00.0\n", fixture("list-01.txt"));
    assert_eq!(read_host(&text), "n 1x9.0 1x7.5");
}

#[test]
fn text_about_ecc_errors_or_idle_links_is_no_failure_of_nvidia_smi() {
    let with = |line: &str| read_host(&format!("{}{line}\n", fixture("list-01.txt")));
    for line in [
        "NVIDIA's driver counts ECC errors since it was loaded.",
        "Then run nvidia-smi --query-gpu=ecc.errors.corrected.volatile.total",
        "NVML: Unable to retrieve NVLink information",
        "NVIDIA H100 PCIe, [Function Not Found]",
    ] {
        assert_eq!(with(line), "n 1x9.0 1x7.5", "{line}");
    }
    assert_eq!(with("Failed to initialize NVML: Unknown Error"), "n 1x9.0 1x7.5 !gpu_unreadable");
}
