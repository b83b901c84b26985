//! What a package does with its files, and the findings that a team has accepted.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatch;

use super::package::{Package, normalized_name};
use crate::gpu::{Capability, GpuCapability, LibraryVersion};
use crate::value::{Text, keyword_enum};

/// A team's own rules. Its parts come before the built-in ones.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default, expecting = "a policy: an object with `part` or `accept`")]
#[non_exhaustive]
pub struct Policy {
    /// Up to 256 rules. The first that matches a file holds.
    pub part: Vec<Part>,
    /// Up to 256 findings that do not fail the check.
    pub accept: Vec<Acceptance>,
}

keyword_enum! {
    /// When a package loads a file.
    Loading {
        /// On each of its GPUs, where it must then run.
        Required = "required",
        /// As `required`, but the file chooses among its fatbins: one that is for fewer GPUs than the others may lack code.
        PerGpu = "per_gpu",
        /// As `required`, but what was compiled separately and then linked, as with `nvcc -rdc`, may lack code.
        OptionalRdc = "optional_rdc",
        /// The package works without it, so a failure is a note.
        Optional = "optional",
        /// The package takes whichever of the matching files suits the GPU.
        OneOf = "one_of",
        /// It takes the file whose `{cuda}` or `{rocm}` is the version of the environment's PyTorch, as in `128`.
        ByVersion = "by_version",
        /// As `by_version`, or else the nearest minor of the same major, a lower one first.
        ByNearestVersion = "by_nearest_version",
        /// Never on these GPUs' hosts.
        Never = "never",
    }
}

/// Some files of a package, and when it loads them. In patterns, `*` stands for any text and `?` for one character.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a part: an object with `files` and `reason`")]
#[non_exhaustive]
pub struct Part {
    /// A pattern for the package's name. Without it, the rule is also for files with no owner.
    pub package: Option<Text>,
    /// The package's first version that it holds for.
    pub from: Option<LibraryVersion>,
    /// The first version that it no longer holds for.
    pub below: Option<LibraryVersion>,
    /// A pattern for the end of a path.
    pub files: Text,
    /// When the package loads them; `required` by default.
    pub loading: Option<Loading>,
    /// The GPUs that they are for, such as `8.0-8.9 10.0- gfx942`; all by default.
    pub gpus: Option<Text>,
    /// Why, for a person.
    pub reason: Text,
}

/// Findings that are shown, and do not fail the check. All of its fields must match.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "an acceptance: an object with `reason`, and `package`, `files` or `code`"
)]
#[non_exhaustive]
pub struct Acceptance {
    /// A pattern for the package's name.
    pub package: Option<Text>,
    /// A pattern for the end of a path.
    pub files: Option<Text>,
    /// The finding's code or, where it has none, its verdict.
    pub code: Option<Text>,
    /// As in a part.
    pub gpus: Option<Text>,
    /// Why, for a person.
    pub reason: Text,
}

impl Policy {
    const MAX_ENTRIES: usize = 256;

    pub(super) fn validate(&self) -> Result<(), String> {
        if self.part.len().max(self.accept.len()) > Self::MAX_ENTRIES {
            return Err(format!("it is over the limit of {} entries of a kind", Self::MAX_ENTRIES));
        }
        for (part, number) in self.part.iter().zip(1..) {
            part.validate().map_err(|cause| format!("part {number}: {cause}"))?;
        }
        for (acceptance, number) in self.accept.iter().zip(1..) {
            acceptance.validate().map_err(|cause| format!("accept {number}: {cause}"))?;
        }
        Ok(())
    }
}

impl Part {
    pub(super) fn validate(&self) -> Result<(), String> {
        let has_placeholder = ["{cuda}", "{rocm}"].iter().any(|name| self.files.as_str().contains(name));
        if has_placeholder != self.is_by_version() {
            return Err(
                "{cuda} or {rocm} in `files` goes with the loading by_version or by_nearest_version".into()
            );
        }
        if self.loading() == Loading::Required && self.gpus.is_none() {
            return Err("it changes nothing without `loading` or `gpus`".into());
        }
        validate_reason_and_gpus(&self.reason, self.gpus.as_ref())
    }

    pub(super) fn loading(&self) -> Loading {
        self.loading.unwrap_or(Loading::Required)
    }

    pub(super) fn is_by_version(&self) -> bool {
        matches!(self.loading(), Loading::ByVersion | Loading::ByNearestVersion)
    }

    pub(super) fn matches(&self, package: Option<&Package>, path: &str) -> bool {
        let holds_for = |package| holds_for_version(package, self.from.as_ref(), self.below.as_ref());
        let any_version = || self.files.as_str().replace("{cuda}", "*").replace("{rocm}", "*");
        matches_package(self.package.as_ref(), package)
            && package.is_none_or(holds_for)
            && matches_path(&any_version(), path)
    }
}

impl Acceptance {
    fn validate(&self) -> Result<(), String> {
        if self.package.is_none() && self.files.is_none() && self.code.is_none() {
            return Err("it would accept everything; give `package`, `files` or `code`".into());
        }
        validate_reason_and_gpus(&self.reason, self.gpus.as_ref())
    }

    pub(super) fn matches(
        &self,
        package: Option<&Package>,
        path: &str,
        code: &str,
        device: Option<&GpuCapability>,
    ) -> bool {
        matches_package(self.package.as_ref(), package)
            && self.files.as_ref().is_none_or(|files| matches_path(files.as_str(), path))
            && self.code.as_ref().is_none_or(|own| own.as_str() == code)
            && (self.gpus.is_none() || device.is_some_and(|device| is_for_gpu(self.gpus.as_ref(), device)))
    }
}

fn validate_reason_and_gpus(reason: &Text, gpus: Option<&Text>) -> Result<(), String> {
    if reason.as_str().trim().is_empty() {
        return Err("its reason is empty".into());
    }
    let Some(gpus) = gpus else { return Ok(()) };
    let mut ranges = gpu_ranges(gpus).peekable();
    if ranges.peek().is_none() || ranges.any(|range| range.is_none()) {
        return Err(format!("gpus: {:?} is not a list such as \"8.0-8.9 10.0- gfx942\"", gpus.as_str()));
    }
    Ok(())
}

enum GpuRange {
    /// Both ends are included.
    Nvidia(Option<Capability>, Option<Capability>),
    Amd(GpuCapability),
}

/// `None` for a word that is no range.
fn gpu_ranges(gpus: &Text) -> impl Iterator<Item = Option<GpuRange>> {
    gpus.as_str().split([' ', ',']).filter(|word| !word.is_empty()).map(|word| {
        if word.starts_with("gfx") {
            return word.parse().ok().map(GpuRange::Amd);
        }
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let end = |text: &str| (!text.is_empty()).then(|| text.parse::<Capability>()).transpose().ok();
        let (first, last) = (end(first)?, end(last)?);
        let is_ordered = first.zip(last).is_none_or(|(first, last)| first <= last);
        is_ordered.then_some(GpuRange::Nvidia(first, last))
    })
}

pub(super) fn is_for_gpu(gpus: Option<&Text>, device: &GpuCapability) -> bool {
    let contains = |range| match (range, device) {
        (GpuRange::Nvidia(first, last), GpuCapability::Nvidia(own)) => {
            first.is_none_or(|first| first <= *own) && last.is_none_or(|last| *own <= last)
        }
        (GpuRange::Amd(GpuCapability::Amd(listed)), GpuCapability::Amd(own)) => {
            listed.processor() == own.processor()
        }
        _ => false,
    };
    gpus.is_none_or(|gpus| gpu_ranges(gpus).flatten().any(contains))
}

pub(super) fn matches_package(pattern: Option<&Text>, package: Option<&Package>) -> bool {
    let matches = |pattern: &Text, package: &Package| {
        let (pattern, name) = (pattern.as_str(), package.name.as_str());
        // Each file and package is put to every rule, and nearly all differ within their first letters.
        let mut start = pattern.bytes().take_while(u8::is_ascii_alphanumeric).zip(name.bytes());
        start.all(|(wanted, own)| wanted.to_ascii_lowercase() == own)
            && WildMatch::new(&normalized_name(pattern)).matches(name)
    };
    pattern.is_none_or(|pattern| package.is_some_and(|package| matches(pattern, package)))
}

pub(super) fn matches_path(pattern: &str, path: &str) -> bool {
    WildMatch::new(&format!("*/{}", pattern.trim_start_matches("./"))).matches(&format!("/{path}"))
}

/// A version that cannot be read is in no range, so that no rule excuses it by chance.
pub(super) fn holds_for_version(
    package: &Package,
    from: Option<&LibraryVersion>,
    below: Option<&LibraryVersion>,
) -> bool {
    let is_within =
        |own: LibraryVersion| from.is_none_or(|from| *from <= own) && below.is_none_or(|below| own < *below);
    from.or(below).is_none() || package.release().is_some_and(is_within)
}
