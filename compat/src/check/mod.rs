//! The checker. docs/check.md states its rules.

mod acceptances;
mod amd_workarounds;
mod answer;
mod binary;
mod causes;
mod checked_nodes;
mod checker;
mod container;
mod contents;
mod device_load;
mod environment;
mod explain;
mod file_checks;
mod fixes;
mod hosts;
mod installed;
mod judge;
mod judgement;
mod kind_verdicts;
mod libraries;
mod package;
mod package_checks;
mod paths;
mod policy;
mod pools;
mod prebuilt;
mod replacements;
mod request;
mod results;
mod served;
mod soname;
mod spelling;
mod state;
mod subjects;

pub use self::answer::{Cause, Check, CheckResult, NotJudged, PackageResult, Pool, UnusedTarget, Verdict};
pub use self::binary::{Binary, BuiltImage, CompatNote, Compression, Fatbin, FatbinRole, without_code};
pub use self::container::{
    CheckedImage, ContainerImage, ImageLibcuda, ImageLibrary, ImagePlatform, LibcudaRoute,
    is_requirement_variable,
};
pub(crate) use self::kind_verdicts::{KindChecker, KindVerdict};
pub use self::package::{Package, UnreadFile};
pub use self::paths::{file_name, folder_of, is_in_toolkit_folder, normalized_path};
pub use self::policy::{Acceptance, Loading, Part, Policy};
pub use self::pools::Outcome;
pub use self::request::{CheckError, CheckQuery, CheckRequest, Preset};
