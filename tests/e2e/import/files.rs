//! Several files about one fleet, and files that are refused.

use super::{ALL_FORMS, FURTHER_FORMS, brief, fixture, gpufleet, read_text};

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
        ("a: Tesla T4\nb: Tesla T4\nNVIDIA A10\n".into(), "line 3: \"NVIDIA A10\" belongs to no host"),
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
        ("apiVersion: v1\nitems:\n- kind: Node\nkind: List\n".into(), "a Node has no metadata.name"),
        ("name: fleet\nsize: 3\n".into(), "cannot tell its form"),
        ("NodeName=a Gres=gpu:t4:1, gpu:l4:1\n".into(), "line 1: \"gpu:l4:1\" is not KEY=VALUE"),
        (
            "NODELIST FEATURES GRES X\na (null) gpu:t4:1\n".into(),
            "line 2: \"a (null) gpu:t4:1\" is not a row",
        ),
        ("nodes,gpu\n1,T4\n2,L4\n#REF!,A10\n".into(), "line 4: \"#REF!\" is not a count"),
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
fn a_form_that_is_not_read_is_named_with_a_command_that_gives_one() {
    let pdsh = "pdsh -w HOSTS nvidia-smi -L";
    for (text, form, command) in [
        ("g1\n  Mom = g1\n  ntype = PBS\n  resources_available.ngpus = 4\n", "pbsnodes", pdsh),
        (r#"{"pbs_version": "20", "nodes": {"g1": {}}}"#, "pbsnodes", pdsh),
        ("Name OpSys Arch State Activity\nslot1@g1 LINUX X86_64 Unclaimed Idle\n", "condor_status", pdsh),
        ("Detected 1 CUDA Capable device(s)\nDevice 0: \"Tesla T4\"\n", "deviceQuery", "nvidia-smi"),
        ("a: Detected 1 CUDA Capable device(s)\na: Device 0: \"Tesla T4\"\n", "deviceQuery", "nvidia-smi"),
        ("GPU models and configuration:\nGPU 0: Tesla T4\nGPU 1: Tesla T4\n", "collect_env", "nvidia-smi"),
        (
            "Name:   n\nRoles:  <none>\nLabels:  nvidia.com/gpu.product=Tesla-T4\n",
            "kubectl describe",
            "kubectl get nodes -o json",
        ),
        (
            "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\ngpu up infinite 2 idle a[1-2]\n",
            "sinfo without",
            "sinfo -a -N",
        ),
        ("NodeName=a Name=gpu Type=t4 File=/dev/nvidia0\n", "gres.conf", "scontrol -a show nodes"),
        ("#!/bin/sh\n#SBATCH --gres gpu:a100:1\n", "Slurm's jobs", "scontrol -a show nodes"),
    ] {
        let refusal = gpufleet("nodes --inventory -", text).expect(2, form);
        assert!(refusal.stderr.contains(command), "{}", refusal.stderr);
    }
    let prose = "Dear all,\nwe now have, A100, and more\nin the machine room.\nRegards\n";
    gpufleet("nodes --inventory -", prose).expect(2, "cannot tell its form, though line 2 names \"A100\"");
}

#[test]
fn inventory_and_add_take_several_files_of_any_form() {
    let cmake =
        |flags: &str, input: &str| gpufleet(&format!("targets --format cmake --ptx none {flags}"), input);
    assert_eq!(cmake("--inventory ws-01.txt --inventory gpu-01.csv", "").stdout, "70-real;80-real;86-real\n");
    let of_pdsh = "w-0: NVIDIA A40, 550.54.15\n".repeat(4);
    assert_eq!(
        cmake("--inventory scontrol.txt --inventory - --selector id=w-0", &of_pdsh).stdout,
        "86-real\n"
    );
    cmake("--inventory scontrol.txt --inventory -", "w-0: Tesla T4\n").expect(2, "both list w-0");
    gpufleet("--inventory ws-01.txt targets --inventory gpu-01.csv", "").expect(2, "on the same side");

    let kinds = "Nodes,GPU\n2,H100\n";
    assert_eq!(
        cmake("--inventory ws-01.txt --add - --driver 550.54.15", kinds).stdout,
        "70-real;80-real;90-real\n"
    );
    assert_eq!(cmake("--inventory gpu-01.csv --add ws-01.txt", "").stdout, "70-real;80-real;86-real\n");
}

#[test]
fn a_selector_keeps_the_labels_that_it_names() {
    let plan = gpufleet("targets --inventory sheet.csv --selector pool=serve --format cmake --ptx none", "");
    assert_eq!(plan.stdout, "75-real\n");
    let nodes = gpufleet("export --inventory nodes.json --selector pool=serve", "");
    assert_eq!(brief(&nodes), ["shared 2x7.5 535.183.01 12.2 x86_64 pool=serve"]);
}

#[test]
fn a_paste_with_prompts_or_fences_reads_as_the_file_does() {
    let nodes = |text: &str| gpufleet("nodes --json --inventory -", text).json();
    for name in ALL_FORMS.split(' ').chain(FURTHER_FORMS.split(' ')) {
        let text = fixture(name);
        for pasted in [
            format!("[me@k80 ~]$ a command\n{text}(base) me@k80:~$ "),
            format!("```\n$ a command\n{text}```\n"),
        ] {
            assert_eq!(nodes(&pasted), nodes(&text), "{name}");
        }
    }
}

#[test]
fn a_gpu_that_is_named_around_a_tools_output_keeps_the_plan_incomplete() {
    let sample = "DCGM_FI_DEV_GPU_TEMP{gpu=\"0\",modelName=\"NVIDIA L4\",Hostname=\"n\"} 31\n";
    let dcgm = format!("# HELP also for a P100\n{sample}kube_pod_info{{pod=\"a100-job\"}} 1\n");
    for output in [
        "NodeName=n CPUTot=8\n   Gres=gpu:l4:1\n   Reason=lent its P100\n",
        "# Once a P100\nNodeName=n Gres=gpu:l4:1\nSuspendExcParts = \\\n  p100\n",
        "NODELIST GRES\nn gpu:l4:1\n",
        &dcgm,
    ] {
        let page = |prose: &str| format!("{prose}\n\n```\nme@k80-login:~$ ask\n{output}```\n");
        for harmless in ["Here is one of our L4 nodes.", "The V100 nodes were retired."] {
            assert_eq!(read_text(page(harmless)), ["n 1x8.9"], "{output}");
        }
        gpufleet("targets --inventory - --driver 580.65.06 --format cmake", page("The others have a V100."))
            .expect(1, "line 1 names \"V100\", which no node");
    }
    let gathered = format!("n: {sample}n: GPU 1: Tesla V100-PCIE-16GB (UUID: GPU-1)\n");
    assert_eq!(read_text(gathered), ["n 1x8.9 1x? !gpu_not_described"]);
}
