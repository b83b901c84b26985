//! Holds an environment's own libraries to the hazards.

use super::facts::{Environment, library_version};
use super::rules::checks_cudnn;
use super::usage::FileUse;
use crate::check::judgement::Judgement;
use crate::check::libraries::JAX_REFUSES;
use crate::check::paths::file_name;
use crate::check::{Package, Verdict};
use crate::code::Code;
use crate::finding::{Fix, LibraryFix, Note};
use crate::gpu::Toolkit;
use crate::libraries::{Hazard, first_version_with, first_version_without, hazards, lacks_target};
use crate::node::{Compiler, Library, Profile, SYSTEM, Stack};
use crate::value::Text;

/// Nothing that uses the library starts.
const FATAL: [Code; 2] = [Code::CudnnDroppedDevice, Code::NvjitlinkTooOld];
/// The others are about the runtime and the compilers, which are judged where a package uses them.
const NOTED: [Code; 4] =
    [Code::CublasStreamCorruption, Code::CudnnMultiGpu, Code::CudnnAbiBreak, Code::PtxasMiscompiles];

/// With its library's path and owner.
type FatalHazard<'a> = (&'a Text, Option<&'a Package>, Judgement);

/// An environment's libraries, as an agent would have reported them.
pub(in crate::check) struct EnvironmentHazards<'a> {
    stack: Stack,
    /// Each library's path and owner, with the newest toolkit among that owner's files.
    owners: Vec<(&'a Text, Option<&'a Package>, Option<Toolkit>)>,
    is_cudnn_checked: bool,
}

impl<'a> EnvironmentHazards<'a> {
    pub(in crate::check) fn of(environment: &Environment<'a>, files: &[FileUse<'a>]) -> Self {
        let mut libraries = Vec::new();
        let mut compilers = Vec::new();
        let mut owners = Vec::new();
        for file in files.iter().filter(|file| file.unloaded.is_none() && file.binary.environment.is_some()) {
            let path = &file.binary.name;
            let version = library_version(file.binary, file.package).filter(|_| file.is_real_library());
            if let Some((library, version)) = version {
                libraries.push(Library {
                    version: Some(version),
                    path: Some(path.clone()),
                    ..Library::new(library.name())
                });
            } else if file_name(path.as_str()).starts_with("ptxas") {
                let version = file.binary.compiler_version.clone();
                compilers.push(Compiler { version, path: Some(path.clone()), ..Compiler::new("ptxas") });
            } else {
                continue;
            }
            let of_owner = files.iter().filter(|other| other.package == file.package);
            owners.push((path, file.package, of_owner.filter_map(|other| other.binary.toolkit).max()));
        }
        let is_cudnn_checked = environment.frameworks().any(|(package, _)| checks_cudnn(package));
        Self {
            stack: Stack { libraries: Some(libraries), compilers, problems: Vec::new() },
            owners,
            is_cudnn_checked,
        }
    }

    pub(in crate::check) fn libraries(&self) -> &[Library] {
        self.stack.libraries.as_deref().unwrap_or_default()
    }

    /// The failures on one kind of node, and the notes with their owners.
    pub(in crate::check) fn on(
        &self,
        profile: &Profile,
    ) -> (Vec<FatalHazard<'a>>, Vec<(Option<&'a Package>, Note)>) {
        let mut failures = Vec::new();
        let mut notes = Vec::new();
        for Hazard { note, paths, .. } in hazards(profile, &self.stack, SYSTEM) {
            let Some(&(path, owner, toolkit)) =
                self.owners.iter().find(|(path, ..)| paths.first() == Some(path))
            else {
                continue;
            };
            // No other version for the same CUDA would help, and the files' own verdicts say what does.
            let lacks_device = |toolkit| {
                profile.nvidia_capabilities().into_iter().any(|device| lacks_target(toolkit, device))
            };
            if note.code == Code::CudnnDroppedDevice && toolkit.is_some_and(lacks_device) {
                continue;
            }
            if FATAL.contains(&note.code) || (self.is_cudnn_checked && JAX_REFUSES.contains(&note.code)) {
                failures.push((path, owner, failure(note, owner)));
            } else if NOTED.contains(&note.code) {
                let note = across_majors(note, toolkit);
                let source = owner.map(|package| format!("{}: ", package.name)).unwrap_or_default();
                notes.push((owner, Note { message: format!("{source}{}", note.message), ..note }));
            }
        }
        (failures, notes)
    }
}

/// A cuBLAS of a later major cannot be installed by itself: all that uses it must be built for that CUDA.
fn across_majors(hazard: Note, toolkit: Option<Toolkit>) -> Note {
    let mended = first_version_without(hazard.code).filter(|_| hazard.code == Code::CublasStreamCorruption);
    match mended.filter(|mended| toolkit.is_some_and(|own| u32::from(own.major) < mended.major())) {
        Some(mended) => {
            let builds =
                format!("the packages' builds for CUDA {}, with cuBLAS {mended} or later", mended.major());
            hazard.fixes([LibraryFix::Install(builds).into()])
        }
        None => hazard,
    }
}

fn failure(hazard: Note, owner: Option<&Package>) -> Judgement {
    let bound =
        owner.zip(first_version_with(hazard.code)).filter(|_| hazard.code == Code::CudnnDroppedDevice);
    let judgement = Judgement::of_note(Verdict::Fails, Note { code: Code::LibraryHazard, ..hazard });
    match bound {
        Some((package, first)) => judgement.fix(Fix::Require(format!("{}<{first}", package.name))),
        None => judgement,
    }
}
