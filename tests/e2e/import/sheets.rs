//! Tables in CSV and Markdown: of hosts, and of kinds of node.

use super::{brief, fixture, gpufleet, read, read_text};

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
    assert_eq!(read_text("host,gpu,driver\nn,T4,550.00\n"), ["n 1x7.5 550"]);
    assert_eq!(read_text("Name,Type,Arch\nn,4090,arm64\n"), ["n 1x8.9 aarch64"]);
    assert_eq!(read_text("#,host,gpu,notes\n#1,a,T4,due: May\n#2,b,T4,due: June\n"), ["a 1x7.5", "b 1x7.5"]);
    assert_eq!(read_text("node,model,gpus\nn,A100,4\n"), ["n 4x8.0"]);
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
        .expect(0, "a: \"H100\" is given the capability 8.0, though that model is 9.0");
    gpufleet("import --dry-run -", "host,capability\n#a,8.0\nb,7.5\n").expect(0, "a: rows that start with #");
}

#[test]
fn a_manuals_page_is_read_for_its_table_of_hardware() {
    let expected =
        ["k0602 2x8.9", "k0701 4x8.0", "k0702 4x8.0", "k0801 8x9.0", "k0803 8x9.0", "k0804 8x9.0", "c01"];
    assert_eq!(read("manual.md"), expected);
    let page = fixture("manual.md");
    assert_eq!(read_text(format!("{page}\nThe K80 nodes were retired in May.\n")), expected);
    let with_more = format!("{page}\nAsk us for access to the two V100 nodes.\n");
    gpufleet("targets --inventory - --driver 580.65.06 --format cmake", with_more)
        .expect(1, "names \"V100\", which no node");
}

#[test]
fn counts_of_nodes_and_of_gpus_are_told_apart() {
    let expected = ["g01 4x7.0", "g02 4x7.0", "g03 1x8.9"];
    for text in [
        "Queue,Nodes,GPU,GPU/Node,Node Names\nold,2,Tesla V100,4,g[01-02]\nnew,1,L40S,1,g03\n",
        "Hostnames,Count,GRES per node\ng01-02,2,gpu:v100:4\ng03,1,gpu:l40s:1\n",
        "Nodes,GPU type,Total GPUs\ng01–g02,V100,8\ng03,L40S,1\n",
        "Node list,# Nodes,Total GPUs,GPUs per node,GPU\n\"g01, g02\",2,8,4,V100\ng03,1,1,1,L40S\nTotal,3,9,,\n",
        "Partition,Nodes,GPUs per node\na,g[01-02],4x V100\nb,g[01-02],4x V100\nb,g03,1x L40S\n",
        "Hostname,Processor\ng[01-02] (2),\"2x Xeon 6132, 4x Tesla V100 SXM2\"\ng03,EPYC + 1x L40S\n",
    ] {
        assert_eq!(read_text(text), expected, "{text}");
    }
    for (text, cause) in [
        ("Node,GPU\n12,A100\n2,T4\n", "cannot tell whether \"Node\" counts nodes or names them"),
        ("| GPU | CUDA cores |\n|--|--|\n| A40 | 10752 |\n", "no column names the hosts or counts them"),
        ("Nodes,GPU\n4000000000,A100\n", "over the limit"),
        ("Nodes,GPU\n2,A100\n3,L4\nmany,T4\n", "line 4: \"many\" is not a count"),
    ] {
        gpufleet("import --dry-run -", text).expect(2, cause);
    }
    gpufleet("import --dry-run -", "Nodes,Hosts,GPU\n3,g[1-2],T4\n").expect(0, "counts 3 nodes, and names 2");
    gpufleet("import --dry-run -", "Nodes,GPU,GPUs/node,Total GPUs\n2,T4,2,5\n").expect(0, "total is 5 GPUs");
}

#[test]
fn nodes_without_names_get_ids_that_do_not_depend_on_their_row() {
    let header = "Nodes,GPU,GPUs per node,Driver\n";
    let (a100, h200, cpu) = ("2,A100,4,550.54.15\n", "1,H200,8,580.95.05\n", "1,-,-,\n");
    let expected = [
        "unnamed-a100-x4-1 4x8.0 550.54.15",
        "unnamed-a100-x4-2 4x8.0 550.54.15",
        "unnamed-cpu-1",
        "unnamed-h200-x8-1 8x9.0 580.95.05",
    ];
    for rows in [[a100, h200, cpu], [cpu, h200, a100]] {
        let mut nodes = read_text(format!("{header}{}", rows.concat()));
        nodes.sort();
        assert_eq!(nodes, expected);
    }
    let of_source = gpufleet("import --dry-run --source east -", format!("{header}{h200}"));
    assert_eq!(brief(&of_source), ["east-h200-x8-1 8x9.0 580.95.05"]);
    assert_eq!(read_text("Node,Node count,GPUs\nBig GPU,1,2x A40\n"), ["unnamed-big-gpu-a40-x2-1 2x8.6"]);
    assert_eq!(read_text("Partition,GPU\nvis,L4\n"), ["unnamed-vis-l4-x1-1 1x8.9"]);
    assert_eq!(
        read_text("| Kind | A |\n|--|--|\n| Nodes | 1 |\n| GPUs per node | 2x T4 |\n"),
        ["unnamed-a-t4-x2-1 2x7.5"]
    );
}

#[test]
fn a_hyphen_is_a_range_only_on_evidence() {
    for (hosts, expected) in [
        (["r01-02", "r01-03"], "r01-02 r01-03"),
        (["r01-01", "r02-03"], "r01-01 r02-03"),
        (["a10-12", "t4-8"], "a10-12 t4-8"),
        (["k0701-0702", "k0801"], "k0701 k0702 k0801"),
        (["k0801-02", "a100-01"], "k0801 k0802 a100-01"),
        (["g1-g2", "h1"], "g1 g2 h1"),
    ] {
        let nodes = read_text(format!("host,gpu\n{},T4\n{},T4\n", hosts[0], hosts[1]));
        assert_eq!(nodes.join(" ").replace(" 1x7.5", ""), expected);
    }
    gpufleet("import --dry-run -", "host,gpu\ng1-4,T4\n").expect(0, "\"g1-4\" is read as one host");
}

#[test]
fn a_remark_that_names_another_gpu_keeps_the_plan_incomplete() {
    let nodes = read_text(
        "host,gpu,notes\na,T4,also one A10\nb,T4,was a K80\nd,T4,one V100 (not in Slurm)\nc,T4,the T4 is new\n",
    );
    assert_eq!(
        nodes,
        ["a 1x7.5 1x? !gpu_not_described", "b 1x7.5", "d 1x7.5 1x? !gpu_not_described", "c 1x7.5"]
    );
}

#[test]
fn an_empty_model_is_no_gpu_only_where_nothing_in_the_row_says_otherwise() {
    let rows = "Partition,Hosts,GPUs per node,GPU memory\nfast,a1,4x A100,\n,a2,,\nv100,b1,,\nx,gpu3,,\nx,c1,,32 GB\nx,d1,,\n,d2,,\n";
    assert_eq!(read_text(rows), ["a1 4x8.0", "a2 1x?", "b1 1x?", "gpu3 1x?", "c1 1x?", "d1", "d2"]);
    let vague = gpufleet("import --dry-run -", "Hosts,GPU,GPUs/Node\na1,T4,2\nb1,L4,4 or 8\n");
    assert_eq!(brief(&vague.expect(0, "\"4 or 8\" does not say how many")), ["a1 2x7.5", "b1 1x8.9"]);
}

#[test]
fn a_further_table_adds_nodes_only_if_it_lists_them() {
    let with = |table: &str| read_text(format!("| Hosts | GPUs |\n|--|--|\n| a1 | 4x A100 |\n\n{table}"));
    assert_eq!(with("| Partition | Time | Max GPUs |\n|--|--|--|\n| gpu | 2d | 8 |\n"), ["a1 4x8.0"]);
    assert_eq!(with("| Partition | GPU |\n|--|--|\n| fast | A100 |\n"), ["a1 4x8.0"]);
    assert_eq!(with("| Hosts | GPUs |\n|--|--|\n| b1 | T4 |\n"), ["a1 4x8.0", "b1 1x7.5"]);
    assert_eq!(with("| Hosts | GPUs |\n|--|--|\n| gpu[1] | T4 |\n| node[1] | T4 |\n")[1], "gpu1 1x7.5");
    let without_models = with("| Hosts | GPUs per node |\n|--|--|\n| b1 | 4 |\n");
    assert_eq!(without_models, ["a1 4x8.0", "unnamed-unread-table-1 1x? !gpu_not_described"]);
}
