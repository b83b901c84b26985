//! `gpufleet targets`: what to build.

mod args;
mod explain;
mod lock;

use gpufleet_compat::{Format, Plan, PlanQuery, Refusal};

pub(super) use self::args::TargetsArgs;
use crate::exit::ExitStatus;
use crate::inventory::InventoryArgs;
use crate::messages::{self, Refused};
use crate::output;
use crate::source::FleetSource;

pub(super) fn run(
    args: &TargetsArgs,
    reading: &InventoryArgs,
    source: &FleetSource,
) -> anyhow::Result<ExitStatus> {
    let query = args.query()?;
    let change = args.what_if.what_if(query.selector.as_ref(), reading)?;
    let plan = source.plan(&query, &change)?;

    let differs_from_lock = args.locked && !lock::compare(args.lock.as_deref(), &plan)?;
    // A pipeline must not pick up flags that its lock file does not allow.
    if differs_from_lock && !args.json {
        return Ok(ExitStatus::No);
    }
    let text = match args.format {
        Some(format) => render(&plan, format, &query)?,
        None if args.json => Some(output::json(&plan)?),
        None => Some(explain::plan(&plan)?),
    };
    let Some(text) = text else { return Ok(ExitStatus::No) };

    let is_usable = plan.complete || (args.allow_incomplete && !plan.builds.is_empty());
    if let Some(file) = &args.lock
        && !args.locked
    {
        if is_usable {
            lock::write(file, &plan)?;
        } else {
            output::note(format!("{} is not written: the plan is not complete", file.display()));
        }
    }
    output::print(&text)?;
    Ok(ExitStatus::yes_if(is_usable && !differs_from_lock))
}

/// `None` if the format refuses because the plan is not complete. The reason then goes to standard error.
fn render(plan: &Plan, format: Format, query: &PlanQuery) -> anyhow::Result<Option<String>> {
    match plan.render(format, query) {
        Ok(rendered) => {
            rendered.warnings.iter().for_each(messages::finding);
            Ok(Some(rendered.text + "\n"))
        }
        Err(refusal) if [Refusal::INCOMPLETE, Refusal::NO_NODES].contains(&refusal.code) => {
            messages::refusal(&Refused(refusal));
            Ok(None)
        }
        Err(refusal) => Err(Refused(refusal).into()),
    }
}
