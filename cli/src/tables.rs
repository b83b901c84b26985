//! `gpufleet tables`: asks a real ptxas or llc what it supports, and shows the rows that the tables need.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use gpufleet_compat::{Llvm, PtxIsa, Support, Target, Toolkit};

use crate::{Answer, output};

#[derive(clap::Args)]
#[group(id = "tools", required = true, multiple = true)]
pub(crate) struct Options {
    /// A ptxas to ask
    #[arg(long, value_name = "PATH")]
    ptxas: Vec<PathBuf>,
    /// An llc to ask
    #[arg(long, value_name = "PATH")]
    llc: Vec<PathBuf>,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<Answer> {
    let mut answer = Answer::Yes;
    let ptxas = options.ptxas.iter().map(|path| compare_ptxas(path));
    for comparison in ptxas.chain(options.llc.iter().map(|path| compare_llc(path))) {
        let (tool, differences) = comparison?;
        output::print(&format!(
            "{tool} {} the tables\n",
            if differences.is_empty() { "agrees with" } else { "differs from" }
        ))?;
        for difference in differences {
            output::print(&format!("  {difference}\n"))?;
            answer = Answer::No;
        }
    }
    Ok(answer)
}

/// The toolkit in "Cuda compilation tools, release 12.8, V12.8.93".
pub(crate) fn release(version: &str) -> Option<Toolkit> {
    version.split_once("release ")?.1.split(',').next()?.parse().ok()
}

/// Whether it succeeded, and all that it printed.
fn ask(command: &mut Command) -> anyhow::Result<(bool, String)> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    Ok((
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    ))
}

/// The words of `text` that start with `prefix` and are a `T`.
fn named<T: std::str::FromStr + Ord>(text: &str, prefix: &str) -> BTreeSet<T> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with(prefix)).filter_map(|word| word.parse().ok()).collect()
}

fn compare_ptxas(ptxas: &Path) -> anyhow::Result<(String, Vec<String>)> {
    let toolkit = release(&ask(Command::new(ptxas).arg("--version"))?.1)
        .with_context(|| format!("{} --version names no toolkit", ptxas.display()))?;
    let mut differences = Vec::new();
    let nearest = Toolkit::newest_known().map_or(toolkit, |newest| newest.min(toolkit));
    if nearest != toolkit {
        differences
            .push(format!("toolkits.csv: add a row for {toolkit}, and its driver to driver-branches.csv"));
    }
    let known = Support::of_toolkit(nearest).context("the tables are empty")?;

    let dir = tempfile::tempdir()?;
    let assemble = |isa: &str, target: Target| {
        let kernel =
            format!(".version {isa}\n.target {target}\n.address_size 64\n.visible .entry k() {{ ret; }}\n");
        let (source, cubin) = (dir.path().join("k.ptx"), dir.path().join("k.cubin"));
        std::fs::write(&source, kernel)?;
        ask(Command::new(ptxas).arg(format!("--gpu-name={target}")).arg("-o").args([cubin, source]))
    };
    let listed: BTreeSet<Target> = named(&ask(Command::new(ptxas).arg("--help"))?.1, "sm_");
    // ptxas names its highest ISA only when it refuses a higher one.
    let (_, refusal) = assemble("99.9", *listed.last().context("ptxas --help lists no target")?)?;
    let highest = refusal
        .split_once("current version is '")
        .and_then(|(_, rest)| rest.split('\'').next()?.parse().ok());
    let highest: PtxIsa = highest.with_context(|| format!("ptxas did not name its ISA: {refusal}"))?;
    if known.ptx.last() != Some(&highest) {
        differences
            .push(format!("ptx-isas.csv: the highest ISA of {toolkit} is {highest}: {highest},{toolkit},,"));
    }

    let isas: BTreeSet<_> = known.ptx.iter().copied().chain([highest]).collect();
    for &target in listed.iter().chain(&known.targets).collect::<BTreeSet<_>>() {
        match (assemble(&highest.to_string(), target)?.0, known.targets.contains(&target)) {
            (false, true) => differences
                .push(format!("targets.csv: {toolkit} does not build {target}; set its last_toolkit")),
            (true, false) => {
                let accepts =
                    |isa: &&PtxIsa| assemble(&isa.to_string(), target).is_ok_and(|(accepted, _)| accepted);
                let lowest = isas.iter().find(accepts).unwrap_or(&highest);
                differences.push(format!(
                    "targets.csv: {toolkit} builds {target}: {target},{toolkit},,{lowest},,false,"
                ));
            }
            _ => {}
        }
    }
    Ok((format!("ptxas {toolkit}"), differences))
}

fn compare_llc(llc: &Path) -> anyhow::Result<(String, Vec<String>)> {
    let (_, version) = ask(Command::new(llc).arg("--version"))?;
    let number = version
        .split_once("LLVM version ")
        .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit() && c != '.').next());
    let llvm: Llvm = number
        .and_then(|number| number.parse().ok())
        .with_context(|| format!("{} --version names no LLVM", llc.display()))?;
    let mut differences = Vec::new();
    let nearest = Llvm::newest_known().map_or(llvm, |newest| newest.min(llvm));
    if nearest != llvm {
        differences.push(format!("LLVM {llvm} is newer than the tables, and is compared with {nearest}"));
    }
    let known = Support::of_llvm(nearest).context("the tables are empty")?;

    let (_, help) = ask(Command::new(llc).args(["-march=nvptx64", "-mcpu=help"]))?;
    let (targets, isas): (BTreeSet<Target>, BTreeSet<PtxIsa>) = (named(&help, "sm_"), named(&help, "ptx"));
    anyhow::ensure!(!targets.is_empty(), "{} has no NVPTX back end", llc.display());
    differences.extend(differing("targets.csv", llvm, &targets, &known.targets));
    differences.extend(differing("ptx-isas.csv", llvm, &isas, &known.ptx));
    Ok((format!("llc {llvm}"), differences))
}

fn differing<T: Ord + std::fmt::Display>(
    file: &str,
    llvm: Llvm,
    found: &BTreeSet<T>,
    known: &[T],
) -> Vec<String> {
    let new = found.iter().filter(|item| !known.contains(item));
    let gone = known.iter().filter(|item| !found.contains(item));
    (new.map(|item| format!("{file}: LLVM {llvm} emits {item}; set its first_llvm")))
        .chain(gone.map(|item| format!("{file}: LLVM {llvm} does not emit {item}")))
        .collect()
}
