//! What a GPU did when the agent exercised it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::report::at_most;
use crate::gpu::PtxIsa;
use crate::value::Text;

/// The results of `gpufleet-agent selftest` on one GPU.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "a self-test: an object with `steps`")]
#[non_exhaustive]
pub struct SelfTest {
    /// The highest PTX ISA that the driver loaded; absent if it was not measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ptx_isa: Option<PtxIsa>,
    /// Up to 128 steps, in the order they ran.
    #[serde(default, deserialize_with = "at_most::<128, _, _>")]
    pub steps: Vec<SelfTestStep>,
}

/// One step of a self-test.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "a step: an object with `name` and `outcome`")]
#[non_exhaustive]
pub struct SelfTestStep {
    /// `stream`, `ptx`, or the library whose handle was made or which compiled the kernel.
    pub name: Text,
    /// `passed`, `failed` or `skipped`; an open set.
    pub outcome: Text,
    /// The library's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Text>,
    /// What was found, or why the step failed or was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Text>,
}

impl SelfTestStep {
    /// A step without a file or detail.
    pub fn new(name: &str, outcome: &str) -> Self {
        Self { name: Text::lossy(name), outcome: Text::lossy(outcome), path: None, detail: None }
    }
}
