//! `gpufleet tables` and `--toolkit auto`, with scripts that stand in for the compilers.

use super::terminal::Terminal;
use crate::harness::{command, write_script};

/// Of CUDA 11.8, but it builds every target.
const PTXAS: &str = r#"
case $1 in
--version) echo 'Cuda compilation tools, release 11.8, V11.8.89' ;;
--help) echo sm_80 sm_100 ;;
*) if grep -q 99.9 "$4"; then echo "current version is '7.8'"; exit 1; fi ;;
esac"#;

/// LLVM 8, with one target too many, and one target and one ISA missing.
const LLC: &str = "echo 'LLVM version 8.0.1: sm_20 sm_21 sm_30 sm_32 sm_35 sm_37 sm_50 sm_52 sm_53 sm_60 sm_61 \
                   sm_62 sm_70 sm_72 sm_90 ptx32 ptx40 ptx41 ptx42 ptx43 ptx50 ptx60 ptx61'";

#[test]
fn against_compilers() {
    let terminal = Terminal::offline("tables");
    write_script(&terminal.path("ptxas"), PTXAS);
    write_script(&terminal.path("llc"), LLC);
    terminal.snapshots(&[
        ("ptxas", "tables --ptxas ./ptxas"),
        ("llc", "tables --llc ./llc"),
        ("absent_tool", "tables --llc ./absent"),
    ]);
}

#[test]
fn the_toolkit_from_nvcc() {
    let terminal = Terminal::new("targets", command("gpufleet").env("CUDACXX", "./nvcc"));
    let line = "targets --inventory fleet.json --toolkit auto --format torch";
    terminal.snapshot("auto_without_nvcc", line);
    write_script(&terminal.path("nvcc"), "echo 'Cuda compilation tools, release 12.2, V12.2.140'");
    terminal.snapshot("auto", line);
}
