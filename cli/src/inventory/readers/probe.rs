//! `gpufleet-agent probe --json`, of one host or of several, one after another.

use anyhow::{Context, bail, ensure};
use gpufleet_compat::{NodeId, Report, from_json};
use itertools::Itertools;
use serde_json::Deserializer;

use crate::inventory::node_list::NodeList;
use crate::inventory::parse::text::InputLine;

/// `gpufleet nodes show --json` adds the node's name to a report.
#[derive(serde::Deserialize)]
struct Named {
    id: Option<NodeId>,
}

/// The name that the host's agent would take, so that it takes the node over.
fn short_hostname(report: &Report) -> Option<NodeId> {
    let hostname = report.host.as_ref()?.hostname.as_ref()?;
    let short = hostname.as_str().split('.').next()?;
    short.parse().ok()
}

pub(crate) fn read(
    text: &str,
    given_id: Option<&NodeId>,
    id_of_file: impl Fn() -> anyhow::Result<NodeId>,
    list: &mut NodeList,
) -> anyhow::Result<()> {
    let names: Vec<Named> = Deserializer::from_str(text).into_iter().try_collect()?;
    let is_single = names.len() == 1;
    ensure!(is_single || given_id.is_none(), "it holds several reports, so --id does not apply");
    let reports = Deserializer::from_str(text).into_iter::<Report>();
    for (Named { id }, report) in names.into_iter().zip(reports) {
        let report = report?;
        let id = match given_id.cloned().or(id).or_else(|| short_hostname(&report)) {
            Some(id) => id,
            None if is_single => id_of_file()?,
            None => bail!("report {} names no host", list.nodes.len() + 1),
        };
        list.add(id, report)?;
    }
    Ok(())
}

/// What pdsh or clush gathered from one host.
pub(crate) fn read_one(lines: &[InputLine<'_>]) -> anyhow::Result<Report> {
    let start = lines.iter().position(|line| line.text.starts_with('{')).unwrap_or(0);
    let text = lines[start..].iter().map(|line| line.text).join("\n");
    let location = || lines.get(start).map(InputLine::location).unwrap_or_default();
    from_json(text.as_bytes()).with_context(|| format!("its report from {}", location()))
}
