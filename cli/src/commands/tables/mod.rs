//! `gpufleet tables`: asks a real ptxas or llc what it supports, and shows the rows that the tables need.

mod llc;
mod ptxas;
mod tool;

use std::path::PathBuf;

use self::tool::TableComparison;
use crate::exit::ExitStatus;
use crate::output;

#[derive(clap::Args)]
#[group(id = "tools", required = true, multiple = true)]
pub(super) struct TablesArgs {
    /// A ptxas to ask
    #[arg(long, value_name = "PATH")]
    ptxas: Vec<PathBuf>,
    /// An llc to ask
    #[arg(long, value_name = "PATH")]
    llc: Vec<PathBuf>,
}

pub(super) fn run(args: &TablesArgs) -> anyhow::Result<ExitStatus> {
    let with_ptxas = args.ptxas.iter().map(|path| ptxas::compare(path));
    let with_llc = args.llc.iter().map(|path| llc::compare(path));
    let mut all_agree = true;
    for comparison in with_ptxas.chain(with_llc) {
        let TableComparison { tool, differences } = comparison?;
        let relation = if differences.is_empty() { "agrees with" } else { "differs from" };
        output::print(&format!("{tool} {relation} the tables\n"))?;
        for difference in &differences {
            output::print(&format!("  {difference}\n"))?;
        }
        all_agree &= differences.is_empty();
    }
    Ok(ExitStatus::yes_if(all_agree))
}
