//! `gpufleet history`: the changes of the default plan, or of one node.

use std::fmt::Write;

use gpufleet_api::PlanChange;
use gpufleet_compat::NodeId;

use crate::output::{self, printable};
use crate::source::FleetSource;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct HistoryArgs {
    /// The node [default: the fleet's default plan]
    id: Option<NodeId>,
    /// Continue from the end of the last page
    #[arg(long)]
    cursor: Option<String>,
    /// Print JSON, as the server does
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &HistoryArgs, source: &FleetSource) -> anyhow::Result<()> {
    let client = source.client()?;
    let cursor = args.cursor.as_deref();
    if let Some(id) = &args.id {
        let page = client.node_history(id, cursor)?;
        if args.json {
            return output::print_json(&page);
        }
        let rows = page.items.iter().map(|change| [change.at.to_string(), change.message.clone()]);
        print_page(&output::table(rows)?, page.next.as_deref())
    } else {
        let page = client.plan_history(cursor)?;
        if args.json {
            return output::print_json(&page);
        }
        print_page(&describe_plan_changes(&page.items)?, page.next.as_deref())
    }
}

fn print_page(text: &str, next_cursor: Option<&str>) -> anyhow::Result<()> {
    output::print(text)?;
    output::note_older_changes(next_cursor);
    Ok(())
}

fn describe_plan_changes(changes: &[PlanChange]) -> anyhow::Result<String> {
    let mut text = String::new();
    for change in changes {
        let cause =
            if change.nodes.count == 0 { "an unknown cause".into() } else { change.nodes.to_string() };
        writeln!(text, "{}, by {cause}", change.at)?;
        for fact in &change.removed {
            writeln!(text, "  - {}", printable(fact))?;
        }
        for fact in &change.added {
            writeln!(text, "  + {}", printable(fact))?;
        }
    }
    Ok(text)
}
