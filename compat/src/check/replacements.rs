//! Names the prebuilt package or base image that takes the place of one that fails.

use itertools::Itertools;

use super::Package;
use super::checked_nodes::CheckedNodes;
use super::environment::{build_of, cuda_major_in_name};
use super::judgement::Judgement;
use crate::catalog::{Host, Install, Prebuilt, Variant, replacement};
use crate::finding::{ContainerFix, Fix, Fixes, Suits};
use crate::fleet::NodeGroups;
use crate::gpu::Vendor;

pub(super) struct Replacements<'a> {
    nodes: &'a CheckedNodes<'a>,
}

impl<'a> Replacements<'a> {
    pub(super) fn new(nodes: &'a CheckedNodes<'a>) -> Self {
        Self { nodes }
    }

    /// The fixes of a cause that `packages` have on the nodes of `failing`, with a name where they say only "another build".
    pub(super) fn fixes(&self, cause: &Judgement, packages: &[&Package], failing: &NodeGroups) -> Fixes {
        let mut fixes = cause.fixes.clone();
        let wants_build = |fix: &Fix| {
            matches!(fix, Fix::InstallBuildForCuda(_) | Fix::InstallBuildWith(..) | Fix::NoDriverHelps(..))
        };
        if cause.fixes.iter().any(wants_build) {
            for fix in packages.iter().filter_map(|package| self.of_wheel(package, failing)) {
                fixes.add(&Fixes::any_of([fix]));
            }
        }
        if cause.fixes.iter().contains(&Fix::Container(ContainerFix::UseOlderBase)) {
            fixes.add(&Fixes::any_of(self.of_image(failing)));
        }
        fixes
    }

    fn of_wheel(&self, installed: &Package, failing: &NodeGroups) -> Option<Fix> {
        let package = prebuilt_of(installed)?;
        let release = installed.release();
        let others = || package.variants().iter().filter(|variant| !is_installed(variant, installed));
        let (variant, hosts, suits) =
            self.choose(failing, |hosts| replacement(others(), release.as_ref(), hosts))?;
        let command = Install::of(variant, &hosts)?.pip();
        Some(Fix::InstallPrebuilt { package: package.to_string(), command, suits })
    }

    fn of_image(&self, failing: &NodeGroups) -> Option<Fix> {
        let images = || Prebuilt::CudaImage.variants().iter();
        let (variant, _, suits) = self.choose(failing, |hosts| replacement(images(), None, hosts))?;
        Some(ContainerFix::UseBase(variant.to_string(), suits).into())
    }

    /// A fix for some nodes must not break the others, so all are tried first.
    fn choose(
        &self,
        failing: &NodeGroups,
        find: impl Fn(&[Host]) -> Option<&'static Variant>,
    ) -> Option<(&'static Variant, Vec<Host>, Suits)> {
        let all = self.nodes.gpus.iter().filter(|gpus| gpus.vendor == Vendor::Nvidia).collect_vec();
        let own = all.iter().copied().filter(|gpus| failing.contains(&gpus.group_id)).collect_vec();
        let is_known =
            all.iter().all(|gpus| !gpus.has_unknown_gpu && gpus.group.profile().driver().is_some());
        let suits_all = if is_known { Suits::All } else { Suits::AllKnown };
        [(all, suits_all), (own, Suits::OnlyFailing)].into_iter().find_map(|(gpus, suits)| {
            let profiles = gpus.iter().map(|gpus| gpus.group.profile());
            let hosts = profiles.dedup().filter_map(Host::of).sorted().dedup().collect_vec();
            Some((find(&hosts).filter(|_| !hosts.is_empty())?, hosts, suits))
        })
    }
}

/// `None` for conda's packages, which the table does not have.
fn prebuilt_of(package: &Package) -> Option<Prebuilt> {
    match package.name.as_str() {
        _ if package.is_conda => None,
        "torch" => Some(Prebuilt::Torch),
        name if name.starts_with("jax-cuda") => Some(Prebuilt::Jax),
        _ => None,
    }
}

/// The table may promise more than a check finds. Installing the same again would not help then.
fn is_installed(variant: &Variant, installed: &Package) -> bool {
    let stated = build_of(installed).and_then(|(_, cuda)| cuda?.toolkit());
    let has_same_cuda =
        stated == Some(variant.toolkit) || cuda_major_in_name(installed) == Some(variant.toolkit.major);
    has_same_cuda && variant.pins.is_empty() && installed.release().as_ref() == Some(&variant.version)
}
