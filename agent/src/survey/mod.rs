//! Finds what there is to probe, from files alone: no GPU library is loaded. It is quick enough to repeat every
//! interval, and equal surveys mean that nothing has changed.

mod declared;
mod environment;
mod file;
mod kernel;
mod loader;
mod search;
mod trust;

use std::path::{Path, PathBuf};
use std::time::Instant;

use gpufleet_compat::{Problem, Text};
use itertools::Itertools;

pub(crate) use self::environment::{Environment, Library, LibraryFile};
pub(crate) use self::file::{File, entries, file_name, path_text};
pub(crate) use self::kernel::{KernelView, module_mark};
use self::loader::Loader;
use self::search::Found;
pub(crate) use self::search::search;
use self::trust::Trust;
use crate::child::{Children, Task, in_parallel};

#[derive(Hash)]
pub(crate) struct Survey {
    pub(crate) kernel: KernelView,
    /// Each `libcuda.so.1`. Programs load the first.
    pub(crate) libcudas: Vec<File>,
    /// `libcuda.so`, if it is another file than that.
    pub(crate) other_libcuda: Option<File>,
    pub(crate) nvml: Option<File>,
    /// The system first.
    pub(crate) environments: Vec<Environment>,
    pub(crate) problems: Vec<Problem>,
    /// The folders of `LD_LIBRARY_PATH` that the agent may load from.
    pub(crate) library_path: Vec<PathBuf>,
    /// The files are an image's, but for the driver that the container was given.
    pub(crate) is_in_container: bool,
    /// The image has a libcuda of its own, which is not among `libcudas`.
    pub(crate) image_has_libcuda: bool,
}

impl Survey {
    /// `host_root` holds `proc` and `sys`. `deadline` is for the search of `search_roots`.
    pub(crate) fn take(
        host_root: &Path,
        search_roots: &[PathBuf],
        children: &Children,
        deadline: Instant,
    ) -> Self {
        let trust = Trust::default();
        let mut library_path = loader::search_path("LD_LIBRARY_PATH");
        let (loader, first_in_line) = (Loader::of_host(&library_path), Loader::of_folders(&library_path));
        library_path.retain(|dir| trust.allows_folder(dir));

        let mut environments = search::toolkits(&trust);
        let mut problems = Vec::new();
        let ask = |root: &PathBuf| children.ask::<Found>(Task::Search(root.clone()), &library_path, deadline);
        for (root, found) in search_roots.iter().zip(in_parallel(search_roots, 8, ask)) {
            let found =
                found.unwrap_or_else(|failure| Found { gap: Some(failure.to_string()), ..Found::default() });
            environments.extend(found.environments);
            problems.extend(found.gap.map(|cause| search_failed(root, &cause)));
        }
        environments.iter_mut().for_each(|environment| environment.note_shadowing(&first_in_line, &trust));
        environments.insert(0, Environment::of_system(&loader, &trust));

        let libcudas = loader.find("libcuda.so.1", &trust);
        let other_libcuda = loader.find("libcuda.so", &trust).into_iter().next();
        Self {
            kernel: KernelView::read(host_root),
            other_libcuda: other_libcuda
                .filter(|other| libcudas.first().is_some_and(|first| first.real != other.real)),
            libcudas,
            nvml: loader.find("libnvidia-ml.so.1", &trust).into_iter().next(),
            environments: environments.into_iter().unique_by(|found| found.real_root.clone()).collect(),
            problems,
            library_path,
            is_in_container: false,
            image_has_libcuda: false,
        }
    }

    /// Only the kernel and the host's driver, with no environment.
    pub(crate) fn in_container(host_root: &Path) -> Self {
        let (trust, kernel) = (Trust::default(), KernelView::read(host_root));
        let mut library_path = loader::search_path("LD_LIBRARY_PATH");
        let loader = Loader::of_host(&library_path);
        library_path.retain(|dir| trust.allows_folder(dir));

        // An image may bring a stub or cuda-compat, which would answer for itself and not for the host.
        let module_version = kernel.module.as_ref().and_then(|module| module.version.as_ref());
        let is_the_hosts = |file: &File| match file.version_in_name().zip(module_version) {
            Some((version, module_version)) => version == *module_version,
            None => !file.real.iter().any(|part| part == "stubs" || part == "compat"),
        };
        let (libcudas, others): (Vec<_>, Vec<_>) =
            loader.find("libcuda.so.1", &trust).into_iter().partition(is_the_hosts);
        let image_has_libcuda =
            !others.is_empty() || !loader.find("libcuda.so", &trust).iter().all(is_the_hosts);
        Self {
            nvml: loader.find("libnvidia-ml.so.1", &trust).into_iter().next(),
            kernel,
            libcudas,
            other_libcuda: None,
            environments: Vec::new(),
            problems: Vec::new(),
            library_path,
            is_in_container: true,
            image_has_libcuda,
        }
    }

    /// `LD_LIBRARY_PATH` for a child that loads `environment`'s own libraries.
    pub(crate) fn library_path_of(&self, environment: &Environment) -> Vec<PathBuf> {
        [&environment.library_dirs[..], &self.library_path].concat()
    }

    /// The environments that `--environment` chooses: the one of that name, or all.
    pub(crate) fn chosen(&self, name: Option<&Path>) -> anyhow::Result<Vec<&Environment>> {
        let Some(name) = name else { return Ok(self.environments.iter().collect()) };
        let real_root =
            if name == Path::new("system") { None } else { name.canonicalize().ok().or(Some(name.into())) };
        let found = self.environments.iter().find(|environment| environment.real_root == real_root);
        found.map(|environment| vec![environment]).ok_or_else(|| {
            let names = self.environments.iter().map(Environment::name).join(", ");
            anyhow::anyhow!(
                "there is no environment {}; --search finds more than these: {names}",
                name.display()
            )
        })
    }
}

fn search_failed(root: &Path, cause: &str) -> Problem {
    let message = format!("Environments under {} may be missing: {cause}", root.display());
    let mut problem = Problem::new("library_search_failed", &message);
    problem.fix =
        Some(Text::lossy("Give --search the environments' own folders, readable by the agent's user"));
    problem.path = Some(path_text(root));
    problem
}
