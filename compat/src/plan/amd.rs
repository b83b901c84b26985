//! Turns AMD processors into builds: one for each host architecture.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::findings::{Cohorts, Note};
use super::{Build, Draft, Features, Group, PlanQuery};
use crate::amd::AmdTarget;
use crate::load::Runs;
use crate::node::HostArch;
use crate::target::{AnyTarget, GpuCapability, Vendor};

pub(super) type Processors = BTreeMap<AmdTarget, Cohorts>;

pub(super) fn build(arch: &HostArch, processors: &Processors, query: &PlanQuery, draft: &mut Draft) -> Build {
    // A generic target lacks some of its members' instructions, and the tables do not say which LLVM has it.
    let use_generics = query.is_minimal() && query.features() == Features::Baseline && query.llvm.is_none();
    let members = processors.keys().filter_map(AmdTarget::generic).counts();
    let mut groups = Vec::new();
    for (processor, cohorts) in processors {
        let generic = processor.generic().filter(|generic| use_generics && members[generic] >= 2);
        if let Some(generic) = generic {
            let message =
                format!("{generic} needs code object version 6, and libraries may want the exact processor");
            draft
                .warnings
                .add(Note::new("generic_target", message).fix("If so, use coverage=native"), cohorts);
        }
        if let Some(llvm) = query.llvm {
            let message =
                format!("The tables do not say whether LLVM {llvm} can build for these AMD processors");
            draft.warnings.add(Note::new("llvm_unchecked", message), cohorts);
        }
        groups.push(Group {
            capability: GpuCapability::Amd(processor.clone()),
            driver_cuda: None,
            runs: if generic.is_some() { Runs::Compatible } else { Runs::Native },
            image: AnyTarget::Amd(generic.unwrap_or(processor).clone()),
            jit_ptx: None,
            nodes: draft.census.nodes(cohorts),
        });
    }
    Build {
        name: format!("amd-{arch}"),
        vendor: Vendor::Amd,
        host_arch: arch.clone(),
        toolkit: None,
        toolkit_range: None,
        host_compilers: None,
        targets: groups.iter().map(|group| group.image.clone()).sorted().dedup().collect(),
        ptx: Vec::new(),
        groups,
        limits: Vec::new(),
    }
}
