//! Which CUDA targets and PTX run on which GPUs and drivers, and what to build for a fleet of them.
//!
//! The crate is pure: it does no I/O and reads no clock.
//!
//! ```
//! use gpufleet_compat::{Fleet, Format, Inventory, PlanQuery, Timestamp};
//!
//! let inventory: Inventory = gpufleet_compat::from_json(br#"{"nodes": [
//!     {"id": "v1", "driver": {"version": "535.183.01"}, "devices": [{"capability": "7.0"}]},
//!     {"id": "h1", "driver": {"version": "580.178.04"}, "devices": [{"capability": "9.0"}]}
//! ]}"#)?;
//! let query = PlanQuery::default();
//! let plan = Fleet::from(&inventory).plan(&query, Timestamp::default());
//! assert_eq!(plan.render(Format::Cmake, &query)?.text, "70-real;90-real;90-virtual");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod amd;
mod census;
mod check;
mod code;
mod fleet;
mod format;
#[doc(hidden)]
pub mod internal;
mod json;
mod libraries;
mod library_names;
mod load;
mod matrix;
mod model;
mod node;
mod overview;
mod plan;
mod problems;
mod search;
mod selector;
mod summary;
mod support;
mod tables;
mod target;
mod time;
mod value;
mod version;
mod what_if;

pub use amd::AmdTarget;
pub use census::NodeSet;
pub use check::{
    Binary, BuiltImage, Check, CheckError, CheckQuery, CheckRequest, CheckResult, Compression, Fatbin,
    FatbinRole, Preset, UnusedTarget, Verdict,
};
pub use code::Severity;
pub use fleet::{Fleet, NodeFilter};
pub use format::{Format, Refusal, Rendered};
pub use json::{JsonError, from_json};
pub use libraries::{Floor, Libraries, LibraryQuery, SafeCuda};
pub use load::{CudaDriver, Image, LoadError, Loaded, Runs, load};
pub use matrix::{Matrix, MatrixColumn, MatrixRow};
pub use model::GpuModel;
pub use node::{
    Compiler, Device, Driver, Host, HostArch, Inventory, LabelKey, LabelValue, Labels, Library, LibraryCopy,
    Node, NodeId, Problem, Profile, Report, SelfTest, SelfTestStep, Stack, Text,
};
pub use overview::Overview;
pub use plan::{
    Advice, Bar, Build, BuildOutline, Chart, Coverage, Features, Finding, Fit, Group, HostCompilers, Limit,
    Outline, Plan, PlanQuery, PtxChoice, ToolkitRange,
};
pub use problems::{ProblemGroup, Problems};
pub use search::Found;
pub use selector::Selector;
pub use summary::{CapabilityCount, DriverCount, Summary};
pub use support::{Support, TargetSupport};
pub use target::{AnyTarget, Capability, GpuCapability, Ptx, PtxTarget, Suffix, Target, Vendor};
pub use time::{Period, Timestamp};
pub use value::ParseError;
pub use version::{CudaLevel, DriverVersion, LibraryVersion, Llvm, PtxIsa, Toolkit};
pub use what_if::{AssumedDriver, WhatIf, WhatIfError};
