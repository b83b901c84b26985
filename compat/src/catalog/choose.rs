//! Chooses among a package's variants.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::host::Host;
use super::variant::{Prebuilt, Variant};
use crate::gpu::LibraryVersion;

/// The fewest variants that serve every host that any variant serves, the best first. Of several such lists it is the one
/// with the best variants.
pub(crate) fn fewest_variants(package: Prebuilt, hosts: &[&Host]) -> Vec<&'static Variant> {
    // A variant is of no use if a better one serves all its hosts. Few are left, so every combination can be tried.
    let mut useful = Vec::<(&Variant, BTreeSet<usize>)>::new();
    for variant in package.variants() {
        let served: BTreeSet<_> = hosts.iter().positions(|host| variant.runs_on(host)).collect();
        if !served.is_empty() && !useful.iter().any(|(_, of_better)| served.is_subset(of_better)) {
            useful.push((variant, served));
        }
    }
    let count_hosts = |variants: &[&(&Variant, BTreeSet<usize>)]| {
        variants.iter().flat_map(|(_, served)| served).unique().count()
    };
    let servable = count_hosts(&useful.iter().collect_vec());
    // Smaller sets come first, and those of one size in the order of `useful`.
    let fewest = useful.iter().powerset().find(|variants| count_hosts(variants) == servable);
    fewest.into_iter().flatten().map(|(variant, _)| *variant).collect()
}

/// The variant for all of `hosts` that takes the place of one that fails. It is of the `installed` release if that has
/// one, because other packages are built against it.
pub(crate) fn replacement(
    variants: impl Iterator<Item = &'static Variant>,
    installed: Option<&LibraryVersion>,
    hosts: &[Host],
) -> Option<&'static Variant> {
    let release = |version: &LibraryVersion| (version.major(), version.minor());
    let is_of_release = |variant: &&Variant| installed.map(release) == Some(release(&variant.version));
    variants.filter(|variant| variant.runs_on_own_drivers(hosts)).find_or_first(is_of_release)
}
