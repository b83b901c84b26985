//! The check's answer, as it is served.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CheckedImage, UnreadFile};
use crate::finding::{Finding, FixPart, Phrase, WordedFix};
use crate::fleet::NodeSet;
use crate::gpu::{AnyTarget, GpuCapability, Runs};
use crate::value::{Text, any_word, any_word_or_null, keyword_enum, open_keyword, with_open_keywords};

keyword_enum! {
    /// Whether a binary runs on some nodes, best first.
    Verdict {
        /// Machine code for this very device loads.
        Native = "native",
        /// Machine code of a lower minor, or of an AMD generic target, loads.
        Compatible = "compatible",
        /// The driver compiles PTX at start-up.
        Jit = "jit",
        /// Some fatbins load, and the program chooses among the rest at run time.
        Partial = "partial",
        /// The inventory or the tables cannot tell.
        Unknown = "unknown",
        /// It does not run.
        Fails = "fails",
        .. Unrecognized
    }
}

impl From<Runs> for Verdict {
    fn from(runs: Runs) -> Self {
        match runs {
            Runs::Native => Self::Native,
            Runs::Compatible => Self::Compatible,
            Runs::Jit => Self::Jit,
            Runs::Unrecognized => Self::Unrecognized,
        }
    }
}

/// Whether a build will load on a fleet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Check {
    /// Whether every result passes. False too when there is no GPU code or no node, or every verdict is `unknown`.
    pub ok: bool,
    /// The reason for `ok`, for a person.
    pub message: String,
    /// The nodes that something was checked on.
    pub node_count: u64,
    /// One for each binary and each group of like nodes. A node with several GPU models is in several groups.
    #[serde(deserialize_with = "with_open_keywords")]
    pub results: Vec<CheckResult>,
    /// The binaries that have no kernels, and so no results.
    pub no_gpu_code: Vec<Text>,
    /// The targets that no checked node takes. Empty if some node's GPUs are unknown.
    pub unused: Vec<UnusedTarget>,
    /// What was left out of the check, and what else is worth knowing.
    pub warnings: Vec<Finding>,
    /// The nodes on which every result passes, and none is unknown.
    #[serde(default)]
    pub runs_on: NodeSet,
    /// The nodes on which some result does not pass. Empty from an older server.
    #[serde(default)]
    pub fails_on: NodeSet,
    /// The other nodes that were checked: nothing fails there, but some result is unknown. Empty from an older server.
    #[serde(default)]
    pub unknown_on: NodeSet,
    /// Each cause of a verdict from `jit` down, once, the worst first.
    #[serde(default, deserialize_with = "with_open_keywords")]
    pub causes: Vec<Cause>,
    /// One for each package with GPU code and each of its verdicts.
    #[serde(default, deserialize_with = "with_open_keywords")]
    pub packages: Vec<PackageResult>,
    /// The files with GPU code that their package does not load here.
    #[serde(default)]
    pub not_judged: Vec<NotJudged>,
    /// What could hold GPU code, and was not read. With `strict`, any fails the check.
    #[serde(default)]
    pub unread: Vec<UnreadFile>,
    /// With `by`: the first 1,000 values of that label.
    #[serde(default)]
    pub pools: Vec<Pool>,
    /// Each platform of each container image. Absent if there is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<CheckedImage>,
}

/// One reason why some packages or files do not run, or not in full, on some nodes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Cause {
    /// The verdict that it gives.
    #[serde(skip_serializing_if = "Verdict::is_unrecognized")]
    #[schema(required = true)]
    pub verdict: Verdict,
    /// A newer server's word for `verdict`.
    #[serde(rename = "verdict", skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub(super) unrecognized_verdict: Option<String>,
    /// Whether that is good enough, or is accepted.
    pub passes: bool,
    /// As in a result.
    pub code: Option<String>,
    /// What happens, for a person.
    pub message: String,
    /// What to change; null if nothing is needed or known.
    pub fix: Option<String>,
    /// `fix` in pieces, for a client that spells parameters in its own way; absent if it names none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(example = FixPart::example)]
    pub(super) fix_parts: Vec<FixPart>,
    /// The reason with which the policy accepts it; absent if it does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Text>,
    /// The packages at fault, each with its version; frameworks first.
    pub packages: Vec<String>,
    /// The user's own files at fault. With no package either, the cause is the nodes'.
    pub files: Vec<Text>,
    /// The nodes concerned.
    pub nodes: NodeSet,
}

impl Cause {
    /// Whether it fails or is unknown, and is not accepted.
    #[doc(hidden)]
    pub fn is_open(&self) -> bool {
        !self.passes || (self.verdict >= Verdict::Unknown && self.accepted.is_none())
    }

    /// The word for `verdict`, also if only a newer server knows it.
    #[doc(hidden)]
    pub fn verdict_word(&self) -> String {
        self.unrecognized_verdict.clone().unwrap_or_else(|| self.verdict.to_string())
    }

    #[doc(hidden)]
    pub fn fix_phrase(&self) -> Option<Phrase> {
        WordedFix::phrase(self.fix.as_deref(), &self.fix_parts)
    }
}

open_keyword!(Cause { verdict: Verdict, unrecognized_verdict });

/// How one package fares on some nodes: as the worst of the files that it loads there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PackageResult {
    /// Its name.
    pub name: Text,
    /// Its version.
    pub version: Text,
    /// Its environment, or its archive.
    pub environment: Text,
    /// Whether it runs there.
    #[serde(skip_serializing_if = "Verdict::is_unrecognized")]
    #[schema(required = true)]
    pub verdict: Verdict,
    /// A newer server's word for `verdict`.
    #[serde(rename = "verdict", skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub(super) unrecognized_verdict: Option<String>,
    /// Whether that is good enough, or is accepted.
    pub passes: bool,
    /// As in a result.
    pub code: Option<String>,
    /// The nodes concerned.
    pub nodes: NodeSet,
}

impl PackageResult {
    /// The word for `verdict`, also if only a newer server knows it.
    #[doc(hidden)]
    pub fn verdict_word(&self) -> String {
        self.unrecognized_verdict.clone().unwrap_or_else(|| self.verdict.to_string())
    }
}

open_keyword!(PackageResult { verdict: Verdict, unrecognized_verdict });

/// A file that has no result, on all nodes or on some.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NotJudged {
    /// The binary's name.
    pub binary: Text,
    /// Why, for a person.
    pub reason: String,
}

/// The nodes that share a label's value. Each is counted once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Pool {
    /// Null for the nodes without the label.
    pub value: Option<String>,
    /// The nodes on which every result passes, and none is unknown.
    pub runs: u64,
    /// Those with a result that does not pass.
    pub fails: u64,
    /// The others with a result that is unknown.
    pub unknown: u64,
    /// Those with GPUs that nothing is for.
    pub not_served: u64,
    /// The codes of its causes that fail or are unknown.
    pub codes: Vec<String>,
}

/// How one binary fares on some nodes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CheckResult {
    /// The binary's name; the list of targets for a build not yet made; `libraries` if only they are checked; or a
    /// package's name, for what it compiles at run time and for its hazards.
    pub binary: Text,
    /// Whether it runs there.
    #[serde(skip_serializing_if = "Verdict::is_unrecognized")]
    #[schema(required = true)]
    pub verdict: Verdict,
    /// A newer server's word for `verdict`.
    #[serde(rename = "verdict", skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub(super) unrecognized_verdict: Option<String>,
    /// Whether that is good enough, as `strict` has it, or is accepted.
    pub passes: bool,
    /// The reason with which the policy accepts it; absent if it does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Text>,
    /// The name of the package that owns the binary; absent for the user's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Text>,
    /// Why it `fails` or is `unknown`, and otherwise null; an open set.
    pub code: Option<String>,
    /// What happens, for a person. A failure quotes the error that the job would get.
    pub message: String,
    /// What to change; null if nothing is needed or known.
    pub fix: Option<String>,
    /// `fix` in pieces, for a client that spells parameters in its own way; absent if it names none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(example = FixPart::example)]
    pub(super) fix_parts: Vec<FixPart>,
    /// The devices' capability; null if it is unknown, or the result is about the host.
    #[serde(default, deserialize_with = "any_word_or_null")]
    pub capability: Option<GpuCapability>,
    /// The image that the driver takes; of several fatbins, the one that runs least well. Null if none loads.
    #[serde(default, deserialize_with = "any_word_or_null")]
    pub image: Option<AnyTarget>,
    /// The nodes concerned.
    pub nodes: NodeSet,
}

impl CheckResult {
    /// The word for `verdict`, also if only a newer server knows it.
    #[doc(hidden)]
    pub fn verdict_word(&self) -> String {
        self.unrecognized_verdict.clone().unwrap_or_else(|| self.verdict.to_string())
    }

    #[doc(hidden)]
    pub fn fix_phrase(&self) -> Option<Phrase> {
        WordedFix::phrase(self.fix.as_deref(), &self.fix_parts)
    }
}

open_keyword!(CheckResult { verdict: Verdict, unrecognized_verdict });

/// A target that could be left out of a binary. PTX may still be wanted, for GPUs not yet bought.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct UnusedTarget {
    /// The binary's name.
    pub binary: Text,
    /// The target.
    #[serde(deserialize_with = "any_word")]
    pub target: AnyTarget,
    /// What its images take in the file; null for a build not yet made.
    pub bytes: Option<u64>,
}
