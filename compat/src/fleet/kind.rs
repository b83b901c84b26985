//! A kind of node: all that a check's verdict on a node depends on.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;

use super::class::Class;
use crate::node::{LabelValue, Profile, Stack};

/// Stacks are large, and a fleet and its copies hold each once, so an address tells them apart.
#[derive(Clone)]
pub(super) struct SharedStack(pub(super) Arc<Stack>);

impl PartialEq for SharedStack {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SharedStack {}

impl Hash for SharedStack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct NodeKind {
    pub(super) class: Arc<Class>,
    /// `None` for checks that do not look at the nodes' libraries.
    pub(super) stack: Option<SharedStack>,
    pub(super) runtime_label: Option<LabelValue>,
}

impl NodeKind {
    pub(crate) fn profile(&self) -> &Profile {
        &self.class.profile
    }

    /// Such as `NVIDIA B200 (10.0)`.
    pub(crate) fn gpus(&self) -> String {
        let models = self.profile().gpus.iter().map(|gpus| match (&gpus.name, &gpus.capability) {
            (Some(name), Some(capability)) => format!("{name} ({capability})"),
            (Some(name), None) => name.to_string(),
            (None, Some(capability)) => format!("GPU {capability}"),
            (None, None) => "an unknown GPU".to_owned(),
        });
        Some(models.dedup().join(" and "))
            .filter(|text| !text.is_empty())
            .unwrap_or("no known GPU".to_owned())
    }

    /// `None` if it is unknown, as it is on AMD's nodes.
    pub(crate) fn driver(&self) -> Option<String> {
        let profile = self.profile();
        let version = profile.driver_version.as_ref().map(ToString::to_string);
        version.or_else(|| Some(format!("for CUDA {}", profile.driver_cuda?)))
    }

    /// Such as `NVIDIA B200 (10.0) and driver 570.124.06`.
    pub(crate) fn title(&self) -> String {
        let driver = self.driver().map(|driver| format!(" and driver {driver}"));
        self.gpus() + &driver.unwrap_or_default()
    }

    /// What is different in `later`, for a person.
    pub(crate) fn changes_to(&self, later: &Self) -> String {
        let facts = |kind: &Self| {
            let profile = kind.profile();
            [
                ("GPUs", kind.gpus()),
                ("driver", kind.driver().unwrap_or("unknown".to_owned())),
                ("host", profile.arch.to_string()),
                (
                    "container runtime",
                    kind.runtime_label.as_ref().map_or("not set", LabelValue::as_str).to_owned(),
                ),
            ]
        };
        let pairs = facts(self).into_iter().zip(facts(later)).filter(|(old, new)| old != new);
        let values = pairs.map(|((name, old), (_, new))| format!("{name} {new} in place of {old}"));
        let (old_faults, new_faults) = (&self.profile().faults, &later.profile().faults);
        let begun = new_faults
            .iter()
            .filter(|code| !old_faults.contains(code))
            .map(|code| format!("the new problem {code}"));
        let ended = old_faults
            .iter()
            .filter(|code| !new_faults.contains(code))
            .map(|code| format!("the problem {code} solved"));
        let changes = values.chain(begun).chain(ended).join(", ");
        match changes.is_empty() {
            true if self.stack != later.stack => "other libraries or compilers".to_owned(),
            true => "another report of the same GPUs and driver".to_owned(),
            false => changes,
        }
    }
}
