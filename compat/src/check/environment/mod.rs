//! What an environment would load: which of its files, with which libraries and compilers.

mod compilers;
mod facts;
mod hazards;
mod linking;
mod rules;
mod usage;

pub(super) use self::compilers::RunTimeCompiler;
pub(super) use self::facts::{Environment, build_of, library_version};
pub(super) use self::hazards::EnvironmentHazards;
pub(super) use self::linking::{MissingLibrary, is_on_run_path, missing_libraries, names_of};
pub(super) use self::rules::{is_framework, is_known_prebuilt, is_vendors_library};
pub(super) use self::usage::{FileUse, MissingVariant, cuda_major_in_name};
