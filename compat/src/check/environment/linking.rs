//! Finds the GPU libraries that a file is linked against as the loader would: in the environment, and then on the node.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::rules::{is_framework, is_vendors_library};
use super::usage::FileUse;
use crate::check::checked_nodes::Surroundings;
use crate::check::installed::InstalledLibraries;
use crate::check::judgement::Judgement;
use crate::check::paths::{file_name, folder_of, normalized_path};
use crate::check::soname::Soname;
use crate::check::{Binary, Verdict};
use crate::code::Code;
use crate::finding::{Fix, LibraryFix};
use crate::gpu::{ReportedLibrary, Vendor, vendor_of_library};
use crate::value::Text;

/// A library that the loader does not find within the environment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::check) struct MissingLibrary<'a> {
    pub(in crate::check) soname: &'a str,
    /// A folder of the environment that has it, though no run path leads there.
    pub(in crate::check) off_path: Option<&'a str>,
}

/// For each of `files`, which are those of one installed environment. In an image, a program gets no library
/// because other files load it: nothing says that they ever share a process.
pub(in crate::check) fn missing_libraries<'a>(
    files: &[FileUse<'a>],
    is_in_image: bool,
) -> Vec<Vec<MissingLibrary<'a>>> {
    let mut copies = HashMap::<&str, Vec<&FileUse<'a>>>::new();
    for file in files.iter().filter(|file| file.is_real_library()) {
        for name in names_of(file.binary) {
            copies.entry(name).or_default().push(file);
        }
    }
    let is_found = |file: &FileUse<'a>, soname: &str| {
        copies.get(soname).into_iter().flatten().any(|copy| finds(file, copy))
    };
    // The loader looks no further for a library that the process has already.
    let found_by = |file: &FileUse<'a>| needs_of(file).filter(|soname| is_found(file, soname)).collect_vec();
    let loaded_files = || files.iter().filter(|file| file.unloaded.is_none());
    let loaded_by_any: HashSet<_> = loaded_files().flat_map(found_by).collect();
    // A file of NVIDIA's wheels brings nothing into a process until something else loads it.
    let is_of_vendor = |file: &FileUse<'_>| file.package.is_some_and(is_vendors_library);
    let mut waiting = loaded_files().filter(|file| !is_of_vendor(file)).flat_map(found_by).collect_vec();
    let mut loaded_by_users = HashSet::new();
    while let Some(soname) = waiting.pop() {
        if loaded_by_users.insert(soname) {
            waiting.extend(copies.get(soname).into_iter().flatten().flat_map(|copy| found_by(copy)));
        }
    }

    let missing_of = |file: &FileUse<'a>| {
        let is_alone = is_in_image && file.binary.is_a("executable");
        let loaded = if is_of_vendor(file) { &loaded_by_any } else { &loaded_by_users };
        let has = |soname: &str| if is_alone { is_found(file, soname) } else { loaded.contains(soname) };
        let unfound = needs_of(file).filter(|soname| !has(soname) && !Soname::of(soname).is_driver());
        let folder_with = |soname| Some(folder_of(copies.get(soname)?.first()?.binary.name.as_str()));
        unfound.map(|soname| MissingLibrary { soname, off_path: folder_with(soname) }).collect_vec()
    };
    files.iter().map(missing_of).collect()
}

/// A wheel's renamed copy, such as `libcudart.e8e8b82a.so.12`, may keep its `DT_SONAME` and is linked by its new name.
pub(in crate::check) fn names_of(library: &Binary) -> impl Iterator<Item = &str> {
    let is_renamed = Soname::of(library.name.as_str()).stem != Soname::of_library(library).stem;
    let new_name = is_renamed.then(|| file_name(library.name.as_str()));
    library.soname.iter().map(Text::as_str).chain(new_name)
}

/// What it is linked against and, for its kernels, what its package opens at run time.
fn needs_of<'a>(file: &FileUse<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let row = file.libraries.filter(|_| file.binary.has_gpu_code());
    let opened =
        row.and_then(|row| row.opens.as_ref()).into_iter().flat_map(|names| names.as_str().split(' '));
    file.binary.needs.iter().map(Text::as_str).chain(opened).unique()
}

fn finds(file: &FileUse<'_>, library: &FileUse<'_>) -> bool {
    // conda's Python has the environment's `lib` on its own run path.
    let is_of_conda = library.package.is_some_and(|package| package.is_conda);
    // Frameworks open the wheels' libraries by path before their own, and a library opens its parts so.
    let is_preloaded = file.package.is_some_and(|package| {
        is_framework(package)
            || library.package == Some(package)
            || file.libraries.is_some_and(|row| row.finds_wheels)
    });
    is_of_conda || is_preloaded || is_on_run_path(file.binary, library.binary)
}

pub(in crate::check) fn is_on_run_path(binary: &Binary, library: &Binary) -> bool {
    let origin = folder_of(binary.name.as_str());
    let folder = normalized_path(folder_of(library.name.as_str()));
    let leads_there = |entry: &Text| {
        let entry = entry.as_str().replace("${ORIGIN}", origin).replace("$ORIGIN", origin);
        // The environment may have been given by a relative path, or lie in an unpacked image.
        let entry = normalized_path(&entry);
        entry == folder
            || (entry.starts_with('/')
                && (folder.ends_with(&entry) || entry.ends_with(&format!("/{folder}"))))
    };
    binary.run_path.iter().any(leads_there)
}

impl MissingLibrary<'_> {
    pub(in crate::check) fn vendor(&self) -> Vendor {
        let soname = Soname::of(self.soname);
        soname
            .reported_library()
            .map_or_else(|| vendor_of_library(&soname.library().to_lowercase()), |library| library.vendor())
    }

    /// `None` if the node has it.
    fn verdict_on_node(&self, surroundings: Surroundings<'_>) -> Option<Verdict> {
        let Surroundings { stack, environment, is_image } = surroundings;
        // All of an image was searched already, and a job in it does not see the node's libraries.
        if is_image {
            return Some(Verdict::Fails);
        }
        let soname = Soname::of(self.soname);
        // cuDNN's parts are installed with it.
        let whole = soname.library().starts_with("cudnn_").then_some(ReportedLibrary::Cudnn);
        let reported =
            soname.reported_library().or(whole).zip(soname.major.and_then(|major| major.parse().ok()));
        let Some((library, major)) = reported.filter(|_| stack.libraries.is_some()) else {
            return Some(Verdict::Unknown);
        };
        Some(InstalledLibraries::of(stack, environment).against(library.name(), &major)?.verdict)
    }

    /// The worst that follows from some libraries on one kind of node, as one cause.
    pub(in crate::check) fn judge(libraries: &[Self], surroundings: Surroundings<'_>) -> Option<Judgement> {
        let on_node =
            libraries.iter().filter_map(|library| Some((library, library.verdict_on_node(surroundings)?)));
        let (absent, off_path): (Vec<_>, Vec<_>) =
            on_node.partition(|(library, _)| library.off_path.is_none());
        let names = |some: &[(&Self, Verdict)]| some.iter().map(|(library, _)| library.soname).join(", ");
        let install = LibraryFix::Install(
            "the missing libraries in the environment, or a build that does not need them".to_owned(),
        );
        let lacking = absent.iter().copied().filter(|(_, verdict)| *verdict == Verdict::Fails).collect_vec();
        if !lacking.is_empty() {
            let message = format!(
                "It needs {}, which neither the environment nor the {} has",
                names(&lacking),
                surroundings.noun()
            );
            return Some(Judgement::fails(Code::LibraryMissing, message).fix(install));
        }
        if !absent.is_empty() {
            let message = format!(
                "It needs {}, which the environment lacks; whether the node has it is unknown",
                names(&absent)
            );
            return Some(Judgement::unknown(Code::LibrariesUnknown, message).fix(install));
        }
        // The program may still open it by its path, so this is never a failure.
        let folders = off_path.iter().filter_map(|(library, _)| library.off_path).unique().join(":");
        let place = if surroundings.is_image {
            "image has where the loader does not look"
        } else {
            "environment has where no run path leads"
        };
        let message = format!("It needs {}, which the {place}", names(&off_path));
        (!off_path.is_empty())
            .then(|| Judgement::unknown(Code::LibrariesUnknown, message).fix(Fix::ExtendLibraryPath(folders)))
    }
}
