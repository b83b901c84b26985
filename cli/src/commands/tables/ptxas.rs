//! Compares the tables with a ptxas, by having it assemble an empty kernel for each target.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use gpufleet_compat::{PtxIsa, Support, Target, Toolkit};
use tempfile::TempDir;

use super::tool::{self, TableComparison, ToolOutput};
use crate::nvcc::toolkit_of_version;

pub(super) fn compare(path: &Path) -> anyhow::Result<TableComparison> {
    let version = tool::run(Command::new(path).arg("--version"))?;
    let toolkit = toolkit_of_version(&version.text)
        .with_context(|| format!("{} --version names no toolkit", path.display()))?;
    let mut differences = Vec::new();
    let nearest = Toolkit::newest_known().map_or(toolkit, |newest| newest.min(toolkit));
    if nearest != toolkit {
        differences
            .push(format!("toolkits.csv: add a row for {toolkit}, and its driver to driver-branches.csv"));
    }
    let known = Support::of_toolkit(nearest).context("the tables are empty")?;

    let ptxas = Ptxas { path, scratch: tempfile::tempdir()? };
    let mut targets = ptxas.listed_targets()?;
    let newest_target = *targets.last().context("ptxas --help lists no target")?;
    let highest = ptxas.highest_isa(newest_target)?;
    if known.ptx.last() != Some(&highest) {
        differences
            .push(format!("ptx-isas.csv: the highest ISA of {toolkit} is {highest}: {highest},{toolkit},,"));
    }

    let isas: BTreeSet<_> = known.ptx.iter().copied().chain([highest]).collect();
    targets.extend(&known.targets);
    for target in targets {
        let is_built = ptxas.assemble(&highest.to_string(), target)?.succeeded;
        let is_known = known.targets.contains(&target);
        if is_known && !is_built {
            differences.push(format!("targets.csv: {toolkit} does not build {target}; set its last_toolkit"));
        }
        if is_built && !is_known {
            let lowest = isas.iter().find(|isa| ptxas.accepts(**isa, target)).unwrap_or(&highest);
            let row = format!("{target},{toolkit},,{lowest},,false,");
            differences.push(format!("targets.csv: {toolkit} builds {target}: {row}"));
        }
    }
    Ok(TableComparison { tool: format!("ptxas {toolkit}"), differences })
}

struct Ptxas<'a> {
    path: &'a Path,
    scratch: TempDir,
}

impl Ptxas<'_> {
    fn listed_targets(&self) -> anyhow::Result<BTreeSet<Target>> {
        let help = tool::run(Command::new(self.path).arg("--help"))?;
        Ok(tool::parse_words(&help.text, "sm_"))
    }

    /// ptxas names its highest ISA only when it refuses a higher one.
    fn highest_isa(&self, target: Target) -> anyhow::Result<PtxIsa> {
        let refusal = self.assemble("99.9", target)?.text;
        isa_of_refusal(&refusal).with_context(|| format!("ptxas did not name its ISA: {refusal}"))
    }

    fn accepts(&self, isa: PtxIsa, target: Target) -> bool {
        self.assemble(&isa.to_string(), target).is_ok_and(|output| output.succeeded)
    }

    fn assemble(&self, isa: &str, target: Target) -> anyhow::Result<ToolOutput> {
        let kernel =
            format!(".version {isa}\n.target {target}\n.address_size 64\n.visible .entry k() {{ ret; }}\n");
        let source = self.scratch.path().join("k.ptx");
        let cubin = self.scratch.path().join("k.cubin");
        std::fs::write(&source, kernel)?;
        tool::run(Command::new(self.path).arg(format!("--gpu-name={target}")).arg("-o").args([cubin, source]))
    }
}

fn isa_of_refusal(refusal: &str) -> Option<PtxIsa> {
    let (_, rest) = refusal.split_once("current version is '")?;
    let isa = rest.split('\'').next()?;
    isa.parse().ok()
}
