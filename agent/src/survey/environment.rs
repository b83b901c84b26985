//! An environment: the libraries and compilers that one group of programs finds.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gpufleet_compat::internal::ReportedLibrary;
use itertools::{Itertools, chain};
use serde::{Deserialize, Serialize};

use super::declared::{DeclaredVersions, soname_major};
use super::file::HostFile;
use super::loader::Loader;
use super::trust::Trust;
use crate::paths::{entries, entries_named, file_name, search_path};

const COMPILERS: [&str; 4] = ["nvcc", "ptxas", "clang", "llc"];
const MAX_SHADOWS: usize = 16;

#[derive(Clone, Hash, Serialize, Deserialize)]
pub(crate) struct LibraryFile {
    pub(crate) file: HostFile,
    pub(crate) declared: DeclaredVersions,
}

impl LibraryFile {
    fn new(library: ReportedLibrary, file: HostFile) -> Self {
        Self { declared: DeclaredVersions::of(library, &file), file }
    }
}

/// One soname of a library in one environment.
#[derive(Hash, Serialize, Deserialize)]
pub(crate) struct InstalledLibrary {
    #[serde(rename = "kind")]
    pub(crate) id: ReportedLibrary,
    pub(crate) own: LibraryFile,
    pub(crate) shadows: Vec<LibraryFile>,
    pub(crate) shadowed_by: Option<LibraryFile>,
}

#[derive(Hash, Serialize, Deserialize)]
pub(crate) struct HostEnvironment {
    /// `None` for the system.
    root: Option<PathBuf>,
    /// With links resolved.
    pub(super) real_root: Option<PathBuf>,
    is_conda: bool,
    /// Its own folders, through which its libraries find each other.
    pub(crate) library_dirs: Vec<PathBuf>,
    pub(crate) libraries: Vec<InstalledLibrary>,
    /// Each with its name in reports.
    pub(crate) compilers: Vec<(String, HostFile)>,
}

impl HostEnvironment {
    pub(super) fn of_system(loader: &Loader, trust: &Trust) -> Self {
        Self {
            root: None,
            real_root: None,
            is_conda: false,
            library_dirs: Vec::new(),
            libraries: find_libraries(loader, trust),
            compilers: find_compilers(&search_path("PATH"), trust),
        }
    }

    /// A toolkit, a virtual or conda environment, or a folder of wheels; with `is_named`, also a bare folder of
    /// libraries. `None` if it holds nothing of interest.
    pub(super) fn at(root: &Path, is_named: bool, trust: &Trust) -> Option<Self> {
        let folders = EnvironmentFolders::under(root);
        let library_dirs = folders.library_dirs(is_named);
        let libraries = find_libraries(&Loader::of_folders(&library_dirs), trust);
        let compilers = folders.program_dirs().flat_map(|dir| find_compilers(&[dir], trust));
        let compilers = compilers.unique_by(|(_, file)| file.real.clone()).collect_vec();
        if libraries.is_empty() && compilers.is_empty() {
            return None;
        }
        let mut environment = Self {
            root: Some(root.into()),
            real_root: Some(root.canonicalize().ok()?),
            is_conda: root.join("conda-meta").is_dir(),
            library_dirs,
            libraries,
            compilers,
        };
        // A library's run path reaches the others' folders.
        if !environment.library_dirs.iter().all(|dir| trust.allows_folder(dir)) {
            environment.distrust_libraries();
        }
        Some(environment)
    }

    fn distrust_libraries(&mut self) {
        self.library_dirs.clear();
        for library in &mut self.libraries {
            library.own.file.is_trusted = false;
            for copy in &mut library.shadows {
                copy.file.is_trusted = false;
            }
        }
    }

    /// In reports.
    pub(crate) fn name(&self) -> String {
        self.root.as_ref().map_or_else(|| "system".into(), |root| root.to_string_lossy().into_owned())
    }

    /// The file that its programs load for a library; of several sonames, the newest.
    pub(crate) fn library_file(&self, id: ReportedLibrary) -> Option<&HostFile> {
        let library = self.libraries.iter().find(|library| library.id == id)?;
        Some(&library.own.file)
    }

    /// `LD_LIBRARY_PATH` comes before the `RUNPATH` of wheels and toolkits, but after the `RPATH` of conda's packages.
    pub(super) fn note_shadowing(&mut self, library_path: &Loader, trust: &Trust) {
        let conda_root = self.root.as_ref().filter(|_| self.is_conda);
        let conda_lib = conda_root.map(|root| root.join("lib"));
        for library in &mut self.libraries {
            let own = &library.own.file;
            let has_rpath = conda_lib.as_deref().is_some_and(|lib| own.path.parent() == Some(lib));
            if has_rpath {
                continue;
            }
            let first = library_path.find_first(file_name(&own.path), trust);
            let other = first.filter(|first| first.real != own.real);
            library.shadowed_by = other.map(|file| LibraryFile::new(library.id, file));
        }
    }
}

/// Where an environment may keep its libraries and programs.
struct EnvironmentFolders<'a> {
    root: &'a Path,
    /// The folders that Python's packages are installed in.
    sites: Vec<PathBuf>,
    /// Those of NVIDIA's wheels.
    wheels: Vec<PathBuf>,
}

impl<'a> EnvironmentFolders<'a> {
    fn under(root: &'a Path) -> Self {
        let sites = site_folders(root);
        let wheels = join_each(&sites, "nvidia").flat_map(|dir| entries(&dir)).collect();
        Self { root, sites, wheels }
    }

    /// Python's packages open their own copies first.
    fn library_dirs(&self, with_root: bool) -> Vec<PathBuf> {
        let platforms = entries(&self.root.join("targets"));
        let candidates = chain!(
            join_each(&self.wheels, "lib"),
            join_each(&self.sites, "torch/lib"),
            ["lib64", "lib", "extras/CUPTI/lib64"].map(|dir| self.root.join(dir)),
            join_each(&platforms, "lib"),
            with_root.then(|| self.root.to_owned()),
        );
        candidates.filter(|dir| dir.is_dir()).collect()
    }

    fn program_dirs(&self) -> impl Iterator<Item = PathBuf> {
        let is_rocm = self.root.join("amdgcn").is_dir();
        chain!(
            [self.root.join("bin")],
            is_rocm.then(|| self.root.join("llvm/bin")),
            join_each(&self.wheels, "bin"),
            join_each(&self.sites, "triton/backends/nvidia/bin"),
        )
    }
}

fn join_each(dirs: &[PathBuf], child: &str) -> impl Iterator<Item = PathBuf> {
    dirs.iter().map(move |dir| dir.join(child))
}

fn site_folders(root: &Path) -> Vec<PathBuf> {
    let mut sites = Vec::new();
    for lib in ["lib", "lib64"] {
        for python in entries_named(&root.join(lib), &["python", "pypy"]) {
            sites.push(python.join("site-packages"));
            sites.push(python.join("dist-packages"));
        }
    }
    // A virtual environment's lib64 and conda's python3.1 are links to the folder that people know.
    sites.sort_by_key(|site| site.parent().is_some_and(Path::is_symlink));
    sites.push(root.to_owned());
    sites.retain(|site| site.is_dir());
    sites.into_iter().unique_by(|site| site.canonicalize().ok()).collect()
}

fn find_libraries(loader: &Loader, trust: &Trust) -> Vec<InstalledLibrary> {
    let mut libraries = Vec::new();
    for id in ReportedLibrary::ALL {
        let sonames = loader.find_sonames(id, trust);
        let majors = sonames.iter().flatten().filter_map(soname_major).map(str::to_owned).collect_vec();
        for files in sonames {
            let mut copies = files.into_iter().map(|file| LibraryFile::new(id, file));
            let Some(mut own) = copies.next() else { continue };
            if has_header_of_other_major(&own, &majors) {
                own.declared.header = None;
            }
            let shadows = copies.take(MAX_SHADOWS).collect();
            libraries.push(InstalledLibrary { id, own, shadows, shadowed_by: None });
        }
    }
    libraries
}

/// A folder with two majors of a library has the headers of one.
fn has_header_of_other_major(library: &LibraryFile, installed_majors: &[String]) -> bool {
    let Some(header_major) = library.declared.header_major() else { return false };
    soname_major(&library.file) != Some(&header_major) && installed_majors.contains(&header_major)
}

/// The first of each name, also of `clang-18` and of Triton's `ptxas-blackwell`.
fn find_compilers(dirs: &[PathBuf], trust: &Trust) -> Vec<(String, HostFile)> {
    let dirs = dirs.iter().unique_by(|dir| dir.canonicalize().ok());
    let candidates = dirs.flat_map(|dir| entries_named(dir, &COMPILERS));
    let compilers = candidates.filter_map(|path| compiler_at(&path, trust));
    let first_of_each_name = compilers.unique_by(|(_, file)| file_name(&file.path).to_owned());
    first_of_each_name.unique_by(|(name, file)| (name.clone(), file.real.clone())).collect()
}

fn compiler_at(path: &Path, trust: &Trust) -> Option<(String, HostFile)> {
    let full_name = file_name(path);
    let (name, suffix) = full_name.split_once('-').unwrap_or((full_name, ""));
    let is_variant = suffix == "blackwell" || suffix.bytes().all(|byte| byte.is_ascii_digit());
    if !COMPILERS.contains(&name) || !is_variant || !is_executable(path) {
        return None;
    }
    Some((name.to_owned(), HostFile::at(path, trust)?))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
}
