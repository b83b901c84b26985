//! Probes the host. A source that fails becomes a problem in the report, and never costs the rest of it.

mod args;
mod diagnosis;
mod gpus;
mod host;
mod limits;
mod prober;
mod software;
mod views;

pub(crate) use self::args::ProbeArgs;
pub(crate) use self::limits::fit_limits;
pub(crate) use self::prober::Prober;
