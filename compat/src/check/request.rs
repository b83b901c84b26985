//! What a pipeline can ask of the checker.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Binary, ContainerImage, Package, Policy, UnreadFile};
use crate::fleet::{NodeScope, Selector};
use crate::gpu::{LibraryVersion, Toolkit, Vendor};
use crate::node::LabelKey;
use crate::scope::{Question, Scope};
use crate::toolchain::Features;
use crate::value::{HostArch, Period, Text, keyword_enum, switch};
use crate::what_if::WhatIf;

/// Which nodes to check on, and how strictly. All are optional.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CheckQuery {
    /// Check only on the nodes that match.
    pub selector: Option<Selector>,
    /// Check only on this vendor's GPUs.
    pub vendor: Option<Vendor>,
    /// Check only on hosts of this architecture.
    pub host_arch: Option<HostArch>,
    /// Leave out nodes whose agent has been silent for longer.
    pub seen_within: Option<Period>,
    /// The instructions that your kernels need. From compute capability 9.0 on, an image without them does not count.
    pub features: Option<Features>,
    /// Pass only `native` and `compatible`.
    #[param(example = false)]
    #[serde(default, deserialize_with = "switch")]
    pub strict: Option<bool>,
    /// Answer even though the server has been without Postgres for longer than its `--max-stale`.
    #[param(example = false)]
    #[serde(default, deserialize_with = "switch")]
    pub allow_stale: Option<bool>,
    /// Where to look for libraries: `system`, the default, or a folder as reports name it. With no `libraries` or
    /// `presets` in the body, it implies the preset `linked`.
    #[param(value_type = Option<String>, example = "system")]
    pub environment: Option<Text>,
    /// Count the nodes of each value of this label, in `pools`.
    #[param(value_type = Option<String>, example = "pool")]
    pub by: Option<LabelKey>,
}

impl CheckQuery {
    pub(crate) fn node_scope(&self) -> NodeScope<'_> {
        NodeScope { selector: self.selector.as_ref(), seen_within: self.seen_within }
    }

    pub(super) fn scope(&self) -> Scope<'_> {
        Scope {
            question: Question::Check,
            vendor: self.vendor,
            host_arch: self.host_arch.as_ref(),
            seen_within: self.seen_within,
        }
    }
}

keyword_enum! {
    /// A set of rules for the nodes' libraries.
    Preset {
        /// What JAX checks at start-up.
        Jax = "jax",
        /// Each binary's `needs` must be installed, unless they are among the binaries.
        Linked = "linked",
    }
}

/// What to check: built files, a build not yet made, library versions, or any of them together.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `binaries`, `targets`, `libraries` or `presets`")]
#[non_exhaustive]
pub struct CheckRequest {
    /// Up to 100,000 built files.
    #[serde(default)]
    pub binaries: Vec<Binary>,
    /// The targets of a build not yet made, as nvcc, CMake or PyTorch spells them.
    pub targets: Option<Text>,
    /// The toolkit that will build `targets`. NVIDIA targets need it.
    pub toolkit: Option<Toolkit>,
    /// The versions that the build used, by library. A node needs the same major, and no lower a minor.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, LibraryVersion>)]
    pub libraries: BTreeMap<Text, LibraryVersion>,
    /// More rules for the nodes' libraries.
    #[serde(default)]
    pub presets: Vec<Preset>,
    /// The packages that own the files, and the others of their environments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Package>,
    /// What could hold GPU code, and was not read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<UnreadFile>,
    /// Up to 16 container images. Their files are among `binaries`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<ContainerImage>,
    /// A team's own rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
    /// Check on the fleet as these changes would leave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub what_if: Option<WhatIf>,
}

/// A request that cannot be what was meant.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CheckError(pub(crate) String);

impl CheckRequest {
    const MAX_BINARIES: usize = 100_000;
    const MAX_LIBRARIES: usize = 64;
    const MAX_IMAGES: usize = 16;

    /// Whether a file or folder lies in one of `images`.
    pub(super) fn is_in_image(&self, name: &Text) -> bool {
        let mut platforms = self.images.iter().flat_map(|image| &image.platforms);
        platforms.any(|platform| platform.path_of(name.as_str()).is_some())
    }

    pub(super) fn validate(&self) -> Result<(), CheckError> {
        let refusal = if self.binaries.len() > Self::MAX_BINARIES {
            format!("{} files are over the limit of {}", self.binaries.len(), Self::MAX_BINARIES)
        } else if self.libraries.len() > Self::MAX_LIBRARIES {
            format!("libraries: over the limit of {} entries", Self::MAX_LIBRARIES)
        } else if self.packages.len().max(self.unread.len()) > Self::MAX_BINARIES {
            format!("packages, unread: over the limit of {} entries", Self::MAX_BINARIES)
        } else if self.images.len() > Self::MAX_IMAGES {
            format!("images: over the limit of {} entries", Self::MAX_IMAGES)
        } else if let Err(cause) = self.images.iter().try_for_each(ContainerImage::validate) {
            format!("images: {cause}")
        } else if !self
            .images
            .iter()
            .flat_map(|image| &image.platforms)
            .filter_map(|own| own.root.as_ref())
            .all_unique()
        {
            "images: two have the same root; give each image once".to_owned()
        } else if let Some(Err(cause)) = self.policy.as_ref().map(Policy::validate) {
            format!("policy: {cause}")
        } else if self.toolkit.is_some() && self.targets.is_none() {
            "toolkit: use it only with targets; a built file records its own toolkit".to_owned()
        } else {
            return Ok(());
        };
        Err(CheckError(refusal))
    }
}
