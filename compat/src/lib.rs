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

// The layers, from the ground up. Each imports only from those before it.
mod value;

mod code;

mod gpu;

mod node;
mod toolchain;

mod fleet;

mod finding;

mod libraries;
mod scope;
mod what_if;

mod catalog;

mod check;
mod plan;
mod suggest;

mod artifact;
mod format;
mod placement;
mod views;

#[doc(hidden)]
pub mod internal;

pub use artifact::{ArtifactImpact, ArtifactOptions, Impact, NodeCounts};
pub use catalog::Prebuilt;
pub use check::{
    Acceptance, Binary, BuiltImage, Cause, Check, CheckError, CheckQuery, CheckRequest, CheckResult,
    CheckedImage, CompatNote, Compression, ContainerImage, Fatbin, FatbinRole, ImageLibcuda, ImageLibrary,
    ImagePlatform, LibcudaRoute, Loading, NotJudged, Package, PackageResult, Part, Policy, Pool, Preset,
    UnreadFile, UnusedTarget, Verdict,
};
pub use code::Severity;
pub use finding::Finding;
pub use fleet::{Fleet, NodeFilter, NodeSet, Selector};
pub use format::{Format, Refusal, Rendered};
pub use gpu::{
    AmdTarget, AnyTarget, Capability, CudaDriver, CudaLevel, DriverVersion, GpuCapability, GpuModel, Image,
    LibraryVersion, Llvm, LoadError, Loaded, Ptx, PtxIsa, PtxTarget, Runs, Suffix, Support, Target,
    TargetSupport, Toolkit, Vendor, load,
};
pub use libraries::{Floor, Libraries, LibraryQuery, SafeCuda};
pub use node::{
    Compiler, Device, Driver, Host, Inventory, LabelKey, LabelValue, Labels, Library, LibraryCopy, Node,
    Problem, Profile, Report, SelfTest, SelfTestStep, Stack,
};
pub use placement::{PlaceFormat, PlaceOptions, Placement};
pub use plan::{
    Advice, Bar, Build, BuildOutline, Chart, Coverage, Fit, Group, HostCompilers, Limit, Outline, Plan,
    PlanQuery, PtxChoice, ToolkitRange,
};
pub use suggest::{SuggestQuery, SuggestedBuild, Suggestion};
pub use toolchain::Features;
pub use value::{ArtifactName, HostArch, JsonError, NodeId, ParseError, Period, Text, Timestamp, from_json};
pub use views::{
    CapabilityCount, DriverCount, Found, Matrix, MatrixColumn, MatrixRow, Overview, ProblemGroup, Problems,
    Summary,
};
pub use what_if::{AssumedDriver, WhatIf, WhatIfError};
