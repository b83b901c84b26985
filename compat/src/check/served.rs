//! Which vendors' nodes the frameworks of a check are for.

use itertools::Itertools;

use super::Package;
use super::contents::EnvironmentContents;
use crate::gpu::Vendor;

pub(super) struct ServedVendors<'a> {
    frameworks: Vec<(&'a Package, Vendor)>,
}

impl<'a> ServedVendors<'a> {
    pub(super) fn of(contents: &[&EnvironmentContents<'a>]) -> Self {
        Self { frameworks: contents.iter().flat_map(|contents| contents.environment.frameworks()).collect() }
    }

    fn installed(&self) -> impl Iterator<Item = &(&'a Package, Vendor)> {
        self.frameworks.iter().filter(|(package, _)| package.is_installed)
    }

    /// Files beside an environment do not make it serve another vendor.
    pub(super) fn includes(&self, vendor: Vendor) -> bool {
        self.installed().next().is_none() || self.installed().any(|(_, own)| *own == vendor)
    }

    /// Why the other vendor's nodes are not served, if all frameworks are for one.
    pub(super) fn why_not_others(&self) -> Option<String> {
        let is_for_one = self.frameworks.iter().map(|(_, vendor)| vendor).all_equal();
        self.frameworks.first().filter(|_| is_for_one).map(built_for)
    }

    /// Whether the check fails unless some node has this vendor's GPUs.
    pub(super) fn requires(&self, vendor: Vendor) -> bool {
        self.installed().any(|(_, own)| *own == vendor)
    }

    /// Of an installed framework that is for none of the chosen nodes.
    pub(super) fn why_none(&self, has_nodes: impl Fn(Vendor) -> bool) -> Option<String> {
        self.installed().find(|(_, vendor)| !has_nodes(*vendor)).map(built_for)
    }
}

fn built_for((framework, vendor): &(&Package, Vendor)) -> String {
    let platform = if *vendor == Vendor::Amd { "ROCm" } else { "CUDA" };
    format!("{} is built for {platform}", framework.title())
}
