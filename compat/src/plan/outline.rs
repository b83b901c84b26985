//! The part of a plan that decides what is compiled. Its digest is the plan's, and lock files hold it.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Build, Plan};
use crate::gpu::{AnyTarget, Capability, Ptx, Suffix, Toolkit, Vendor};
use crate::value::{HostArch, any_words, open_keyword, with_open_keywords};

/// A plan without its nodes and explanations.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outline {
    /// As in [`Plan`].
    pub complete: bool,
    /// As in [`Plan`].
    #[serde(deserialize_with = "with_open_keywords")]
    pub builds: Vec<BuildOutline>,
    /// As in [`Plan`].
    pub portable_ptx: Option<Ptx>,
}

/// A build without its nodes and explanations.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BuildOutline {
    /// As in [`Build`].
    pub name: String,
    /// As in [`Build`].
    #[serde(skip_serializing_if = "Vendor::is_unrecognized")]
    pub vendor: Vendor,
    /// A newer server's word for `vendor`.
    #[serde(rename = "vendor", skip_deserializing, skip_serializing_if = "Option::is_none")]
    unrecognized_vendor: Option<String>,
    /// As in [`Build`].
    pub host_arch: HostArch,
    /// As in [`Build`].
    pub toolkit: Option<Toolkit>,
    /// As in [`Build`].
    #[serde(deserialize_with = "any_words")]
    pub targets: Vec<AnyTarget>,
    /// As in [`Build`].
    pub ptx: Vec<Ptx>,
    /// The devices that run an `f` target. A format that cannot spell `f` builds an `a` target for each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub family_members: Vec<Capability>,
}

open_keyword!(BuildOutline { vendor: Vendor, unrecognized_vendor });

impl BuildOutline {
    fn facts(&self) -> Vec<String> {
        let mut facts = vec![format!("host {}", self.host_arch)];
        facts.extend(self.toolkit.map(|toolkit| format!("toolkit {toolkit}")));
        facts.extend(self.targets.iter().map(|target| format!("target {target}")));
        facts.extend(self.ptx.iter().map(|ptx| format!("PTX {ptx}")));
        facts.extend(self.family_members.iter().map(|member| format!("family member {member}")));
        facts.into_iter().map(|fact| format!("{}: {fact}", self.name)).collect()
    }
}

impl Outline {
    /// Its content as lines that can be compared one by one.
    pub fn facts(&self) -> BTreeSet<String> {
        let mut facts: BTreeSet<_> = self.builds.iter().flat_map(BuildOutline::facts).collect();
        facts.extend(self.portable_ptx.map(|ptx| format!("portable PTX {ptx}")));
        facts.insert(format!("complete: {}", self.complete));
        facts
    }

    /// The vendors and targets in it that only a newer server knows.
    #[doc(hidden)]
    pub fn unrecognized_words(&self) -> BTreeSet<&str> {
        let mut words = BTreeSet::new();
        for build in &self.builds {
            words.extend(build.unrecognized_vendor.as_deref());
            for target in &build.targets {
                if let AnyTarget::Unrecognized(word) = target {
                    words.insert(word);
                }
            }
        }
        words
    }
}

impl Build {
    /// The devices that run an `f` target, ascending.
    pub(crate) fn family_members(&self) -> Vec<Capability> {
        let runs_family =
            |image: &AnyTarget| matches!(image, AnyTarget::Cubin(t) if t.suffix == Suffix::Family);
        let members = self.groups.iter().filter(|group| runs_family(&group.image));
        members.filter_map(|group| group.capability.nvidia()).dedup().collect()
    }
}

impl Plan {
    /// Only what changes a build.
    pub fn outline(&self) -> Outline {
        let outline = |build: &Build| BuildOutline {
            name: build.name.clone(),
            vendor: build.vendor,
            unrecognized_vendor: build.unrecognized_vendor.clone(),
            host_arch: build.host_arch.clone(),
            toolkit: build.toolkit,
            targets: build.targets.clone(),
            ptx: build.ptx.clone(),
            family_members: build.family_members(),
        };
        Outline {
            complete: self.complete,
            builds: self.builds.iter().map(outline).collect(),
            portable_ptx: self.portable_ptx,
        }
    }
}
