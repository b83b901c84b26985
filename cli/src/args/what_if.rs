//! The flags that imagine another fleet, for `targets`, `suggest`, `check` and `impact`.

use std::path::PathBuf;

use gpufleet_compat::{AssumedDriver, ParseError, Selector, WhatIf};

use crate::inventory::{InventoryArgs, InventoryFiles};
use crate::source::selected_labels;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct WhatIfArgs {
    /// Imagine the fleet without the nodes that match
    #[arg(long, help_heading = "What if", value_name = "SELECTOR")]
    drop: Option<Selector>,
    /// Imagine the fleet with the nodes of this file, in any form that import reads
    #[arg(long, help_heading = "What if", value_name = "FILE")]
    add: Vec<PathBuf>,
    /// Imagine this driver on all nodes, or on those that match: 580.65.06@pool=train
    #[arg(long, help_heading = "What if", value_name = "VERSION[@SELECTOR]", value_parser = parse_assumed_driver)]
    assume_driver: Vec<AssumedDriver>,
}

fn parse_assumed_driver(text: &str) -> Result<AssumedDriver, ParseError> {
    let (version, selector) = text.split_once('@').unwrap_or((text, ""));
    let mut assumed = AssumedDriver::default();
    assumed.version = Some(version.parse()?);
    assumed.selector = Some(selector.parse()?);
    Ok(assumed)
}

impl WhatIfArgs {
    pub(crate) fn adds_nodes(&self) -> bool {
        !self.add.is_empty()
    }

    /// `selector` is the command's own, whose labels the added nodes keep.
    pub(crate) fn what_if(
        &self,
        selector: Option<&Selector>,
        reading: &InventoryArgs,
    ) -> anyhow::Result<WhatIf> {
        let mut change = WhatIf::default();
        change.drop = self.drop.clone();
        change.assume = self.assume_driver.clone();
        if self.adds_nodes() {
            let files = InventoryFiles::new(self.add.clone(), reading.clone());
            change.add = files.with_labels(selected_labels(selector, Some(&change))).added_nodes()?;
        }
        Ok(change)
    }
}
