//! Compares the tables with the targets and ISAs that an llc lists.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use gpufleet_compat::{Llvm, PtxIsa, Support, Target};

use super::tool::{self, TableComparison};

pub(super) fn compare(llc: &Path) -> anyhow::Result<TableComparison> {
    let version = tool::run(Command::new(llc).arg("--version"))?;
    let llvm = llvm_of_version(&version.text)
        .with_context(|| format!("{} --version names no LLVM", llc.display()))?;
    let mut differences = Vec::new();
    let nearest = Llvm::newest_known().map_or(llvm, |newest| newest.min(llvm));
    if nearest != llvm {
        differences.push(format!("LLVM {llvm} is newer than the tables, and is compared with {nearest}"));
    }
    let known = Support::of_llvm(nearest).context("the tables are empty")?;

    let help = tool::run(Command::new(llc).args(["-march=nvptx64", "-mcpu=help"]))?;
    let targets: BTreeSet<Target> = tool::parse_words(&help.text, "sm_");
    let isas: BTreeSet<PtxIsa> = tool::parse_words(&help.text, "ptx");
    ensure!(!targets.is_empty(), "{} has no NVPTX back end", llc.display());
    differences.extend(table_differences("targets.csv", llvm, &targets, &known.targets));
    differences.extend(table_differences("ptx-isas.csv", llvm, &isas, &known.ptx));
    Ok(TableComparison { tool: format!("llc {llvm}"), differences })
}

fn llvm_of_version(version: &str) -> Option<Llvm> {
    let (_, rest) = version.split_once("LLVM version ")?;
    let number = rest.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    number.parse().ok()
}

fn table_differences<T: Ord + Display>(
    file: &str,
    llvm: Llvm,
    found: &BTreeSet<T>,
    known: &[T],
) -> Vec<String> {
    let mut differences = Vec::new();
    for new in found.iter().filter(|item| !known.contains(item)) {
        differences.push(format!("{file}: LLVM {llvm} emits {new}; set its first_llvm"));
    }
    for gone in known.iter().filter(|item| !found.contains(item)) {
        differences.push(format!("{file}: LLVM {llvm} does not emit {gone}"));
    }
    differences
}
