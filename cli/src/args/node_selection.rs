//! The flags that choose which nodes a plan or a check is for.

use gpufleet_compat::{HostArch, Period, Selector, Vendor};

use super::keyword::KeywordParser;

/// It is given to each flag, since `next_help_heading` would also hold for the flags that a command declares next.
const HEADING: &str = "Which nodes";

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct NodeSelectionArgs {
    /// Only nodes that match, such as 'pool=train,!spot'
    #[arg(long, help_heading = HEADING)]
    pub(crate) selector: Option<Selector>,
    /// Only this vendor's GPUs
    #[arg(long, help_heading = HEADING, value_parser = KeywordParser::<Vendor>::new(Vendor::WORDS))]
    pub(crate) vendor: Option<Vendor>,
    /// Only hosts of this architecture, such as x86_64 or aarch64
    #[arg(long, help_heading = HEADING, value_name = "ARCH")]
    pub(crate) host_arch: Option<HostArch>,
    /// Leave out agents that have been silent for longer, such as 7d
    #[arg(long, help_heading = HEADING, value_name = "DURATION")]
    pub(crate) seen_within: Option<Period>,
}
