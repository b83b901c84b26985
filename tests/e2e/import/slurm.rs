//! sinfo, scontrol and slurm.conf. tests/conformance has the same on the output of a real slurmctld.

use serde_json::json;

use super::{brief, fixture, gpufleet, read, read_text};
use crate::harness::scratch;

const COMMAND: &str = "sinfo -a -N -h -o '%N %G %P'";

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
    let known = known.expect(0, "--gpu l4 has no effect");
    assert_eq!(known.stdout, "60-real;75-real;80-real;90-real;90-virtual\n");
    assert_eq!(
        read("gpu-01.csv --driver 580.65.06 --arch arm64 --label a=b"),
        ["gpu-01 1x8.0 1x8.6 535.183.01 aarch64 a=b"]
    );
    gpufleet("targets --driver 550.54.15 --server 127.0.0.1:1", "")
        .expect(2, "apply only to import and --inventory");
}

#[test]
fn scontrol_is_read_in_blocks_or_lines_and_a_reason_is_no_field() {
    let expected = [
        "w-0 4x8.6 x86_64 partition/main=true",
        "w-1 4x7.0 partition/long=true partition/main=true",
        "login",
    ];
    assert_eq!(read("scontrol.txt"), expected);
    assert_eq!(read("scontrol.txt --from slurm"), expected);
    assert_eq!(read_text(fixture("scontrol.txt").replace("\n   ", " ")), expected);
    gpufleet("import --dry-run -", "NodeName=a CPUTot=4\nNodeName=b Gres=gpu:1\n").expect(2, "a has no Gres");
}

#[test]
fn slurm_conf_has_defaults_sets_and_includes() {
    let expected = [
        "cpu-1 partition/all=true",
        "v-1 2x7.0 partition/all=true partition/fast=true",
        "v-2 2x7.0 partition/all=true partition/fast=true",
        "mixed 1x8.0 1x7.5 partition/all=true partition/fast=true",
        "spare partition/all=true",
    ];
    assert_eq!(read("slurm.conf"), expected);

    let folder = scratch();
    let conf = folder.path().join("slurm.conf");
    std::fs::write(&conf, "NodeName=DEFAULT Gres=gpu:l4:1\nInclude nodes.conf\n").unwrap();
    let with_include =
        || gpufleet(&format!("targets --driver 580.65.06 --format cmake --inventory {}", conf.display()), "");
    with_include().expect(1, "includes \"nodes.conf\", which cannot be read");
    std::fs::write(folder.path().join("nodes.conf"), "NodeName=a\n").unwrap();
    assert_eq!(with_include().stdout, "89-real;89-virtual\n");
    std::fs::write(folder.path().join("nodes.conf"), "Include slurm.conf\n").unwrap();
    with_include().expect(2, "over the limit");
    let excerpt = read_text("NodeName=a Gres=gpu:l4:1\nPartitionName=p Nodes=a,b[1-2]\n");
    assert_eq!(excerpt[1], "unnamed-unread-p-1 1x? !gpu_not_described");
}

#[test]
fn both_shapes_of_slurms_json_are_read() {
    let expected = ["g1 4x8.9 partition/p=true", "c1 partition/p=true"];
    let node = |name: &str, gres: &str| json!({"name": name, "gres": gres, "gres_used": "gpu:0", "partitions": ["p"]});
    let nodes = json!({"meta": {}, "errors": [], "nodes": [node("g1", "gpu:l40s:4(S:0-1)"), node("c1", "")]});
    assert_eq!(read_text(nodes.to_string()), expected);
    let row = |names: &[&str], gres: &str| json!({"nodes": {"nodes": names}, "gres": {"total": gres}, "partition": {"name": "p"}});
    let rows = json!({"sinfo": [row(&["g1"], "gpu:l40s:4"), row(&[], ""), row(&["c1"], "")]});
    assert_eq!(read_text(rows.to_string()), expected);
    gpufleet("import --dry-run -", r#"{"sinfo": [], "errors": ["denied"]}"#)
        .expect(2, "nodes may be missing");
}

#[test]
fn a_partition_without_nodes_is_no_node() {
    for text in [
        "PARTITION GRES NODES NODELIST\ngpu* gpu:a100:4,shard:a100:1K 1 a\nburst (null) 0 \n",
        "a gpu:a100:4 gpu\n (null) burst\n",
        "AVAIL|NODES |GRES |NODELIST |PARTITION |PARTITION \nup|0 |(null) | |burst |burst \nup|1 |gpu:a100:4 |a |gpu* |gpu |\n",
    ] {
        assert_eq!(read_text(text), ["a 4x8.0 partition/gpu=true"], "{text}");
    }
}

#[test]
fn a_column_that_may_have_cut_a_value_gives_the_command() {
    let warned = |text: &str| gpufleet("import --dry-run --driver 580.65.06 -", text).stderr;
    for text in [
        "NODELIST  GRES      \na         gpu:a100:4\n",
        "NODELIST   GRES\na          gpu:a100:4\n",
        "NODELIST   GRES       PARTITION\na          gpu:a100:4 p\n",
        "NODELIST   GRES\na[1-2],b10 gpu:t4:1\n",
        "a          gpu:a100:4 p\n",
        "NODES NODELIST GRES\n3 a[1-2] gpu:t4:1\n",
        "NODELIST GRES\na[1-2],b[1 gpu:t4:1\n",
    ] {
        assert!(warned(text).contains(COMMAND), "{text}");
    }
    for text in [
        "NODELIST GRES\na gpu:a100:4\n",
        "NODELIST   GRES\na          gpu:a100:4\nb          gpu:a100:16\n",
        "NODELIST  GRES                \na         gpu:a100:4          \n",
        "NODELIST  GRES        PARTITION\na         gpu:a100:4  p\n",
    ] {
        assert_eq!(warned(text), "", "{text}");
    }
}

#[test]
fn a_feature_is_a_sign_of_a_gpu_and_gives_no_capability() {
    let conf = "NodeName=a Gres=gpu:2 Feature=ib,a100\nNodeName=b Feature=v100\nNodeName=c Feature=ib,nogpu,m620,rack-a10\n";
    assert_eq!(read_text(conf), ["a 2x?", "b 1x? !gpu_not_described", "c"]);
    let stated = gpufleet("import --dry-run --gpu gpu-feature-a100=8.0 -", conf);
    assert_eq!(brief(&stated)[0], "a 2x8.0");
    for text in ["NodeName=a Gres=vgpu:4\n", "NodeName=a CPUTot=4 Gres=(null) CfgTRES=cpu=4,gres/gpu=4\n"] {
        assert_eq!(read_text(text), ["a 1x? !gpu_not_described"]);
    }
    assert_eq!(read_text("NodeName=a Gres=gpu:a100:4,v100:2\n"), ["a 4x8.0 1x? !gpu_not_described"]);
}

#[test]
fn counts_and_partitions_are_not_taken_for_hosts() {
    for text in [
        "2 gpu:a100:4\n12 gpu:v100:4\n",
        "NODES GRES\n2 gpu:a100:4\n",
        "gpu gpu:a100:4 g1\n",
        "p gpu:a100:4 2\n",
    ] {
        gpufleet("nodes --inventory -", text).expect(2, COMMAND);
    }
    gpufleet("nodes --inventory -", "gpu:a100:4 g1\ngpu:v100:2 g2\n").expect(2, "cannot tell its form");
}

#[test]
fn text_below_sinfos_rows_is_not_blamed_on_its_columns() {
    let with = |line: &str| gpufleet("import --dry-run -", format!("NODELIST GRES\na gpu:l4:1\n{line}\n"));
    with("Ask us for more.")
        .expect(2, "line 3: \"Ask us for more.\" is not a row of sinfo; give the whole output");
    with("bgpu:l4:1").expect(2, "its columns run together");
}
