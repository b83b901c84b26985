//! The flags that choose which nodes `nodes` and `export` list.

use gpufleet_compat::{NodeFilter, Period, Selector};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct NodeFilterArgs {
    /// Only nodes that match, such as 'pool=train,gpu.capability>=9.0'
    #[arg(long, global = true)]
    selector: Option<Selector>,
    /// Only nodes whose agent has been silent for longer, such as 7d
    #[arg(long, global = true, value_name = "DURATION")]
    silent_for: Option<Period>,
}

impl NodeFilterArgs {
    /// An empty selector, as an unset shell variable gives, narrows nothing.
    pub(crate) fn narrows(&self) -> bool {
        self.silent_for.is_some() || self.selector.as_ref().is_some_and(|selector| !selector.is_empty())
    }
}

impl From<NodeFilterArgs> for NodeFilter {
    fn from(args: NodeFilterArgs) -> Self {
        let mut filter = Self::default();
        filter.selector = args.selector;
        filter.silent_for = args.silent_for;
        filter
    }
}
