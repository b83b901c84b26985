//! Sorts the nodes that take part into kinds of host, and says which of them the tables cannot serve.

use std::collections::BTreeMap;

use super::SuggestQuery;
use crate::catalog::Host;
use crate::code::Code;
use crate::finding::{Findings, Note, RequestFix, driver_mismatch, wrong_kernel_module};
use crate::fleet::{Census, NodeGroupId, NodeGroups};
use crate::gpu::Vendor;
use crate::node::Profile;

/// A kind of host, and the nodes of that kind.
pub(super) type HostNodes<'a> = (&'a Host, &'a NodeGroups);

#[derive(Default)]
pub(super) struct Hosts {
    pub(super) node_count: u64,
    pub(super) kinds: BTreeMap<Host, NodeGroups>,
    /// The nodes with a GPU that is in no kind.
    pub(super) left_out: NodeGroups,
    pub(super) uncovered: Findings,
    pub(super) warnings: Findings,
}

impl Hosts {
    pub(super) fn sort(census: &Census, query: &SuggestQuery) -> Self {
        let mut hosts = Self::default();
        let scope = query.scope();
        for (id, group) in scope.participants(census, &mut hosts.warnings) {
            let profile = group.profile();
            hosts.node_count += group.count;
            if profile.has_unknown_gpu(query.vendor) {
                hosts.leave_out(id, Note::unknown_gpus(profile));
            }
            let has_amd_gpu = profile.capabilities().any(|capability| capability.vendor() == Vendor::Amd);
            if has_amd_gpu && scope.includes(Vendor::Amd) {
                let note = Note::new(Code::NoPrebuilt, "gpufleet's table has no builds for AMD GPUs");
                hosts.leave_out(id, note.fix(RequestFix::OnlyNvidia));
            }
            if scope.includes(Vendor::Nvidia) {
                hosts.add_nvidia(id, profile);
            }
        }
        hosts
    }

    fn leave_out(&mut self, id: NodeGroupId, note: Note) {
        self.left_out.insert(id);
        self.uncovered.add(note, [&id]);
    }

    fn add_nvidia(&mut self, id: NodeGroupId, profile: &Profile) {
        let Some(host) = Host::of(profile) else { return };
        if let Some(note) = wrong_kernel_module(profile) {
            self.warnings.add(note, [&id]);
        }
        let mismatch = |device| driver_mismatch(host.driver.as_ref()?, device);
        match host.devices.iter().copied().find_map(mismatch) {
            Some(note) if profile.driver_assumed => return self.leave_out(id, note),
            // As in a plan, a real node in that state is broken or mislisted, and keeps its place.
            Some(note) => self.warnings.add(note, [&id]),
            None => {}
        }
        self.kinds.entry(host).or_default().insert(id);
    }
}
