//! The survey of a whole host: its kernel, its driver's libraries and its environments.

use std::path::{Path, PathBuf};

use gpufleet_compat::Problem;
use gpufleet_compat::internal::Code;
use itertools::Itertools;

use super::environment::HostEnvironment;
use super::file::HostFile;
use super::kernel::KernelView;
use super::loader::Loader;
use super::search::{self, SearchResult};
use super::trust::Trust;
use crate::parallel::in_parallel;
use crate::paths::{path_text, search_path};
use crate::problems;

const MAX_SEARCHES_AT_ONCE: usize = 8;

#[derive(Hash)]
pub(crate) struct HostSurvey {
    pub(crate) kernel: KernelView,
    /// Each `libcuda.so.1`. Programs load the first.
    pub(crate) libcudas: Vec<HostFile>,
    /// `libcuda.so`, if it is another file than that.
    pub(crate) other_libcuda: Option<HostFile>,
    pub(crate) nvml: Option<HostFile>,
    /// The system first.
    pub(crate) environments: Vec<HostEnvironment>,
    pub(crate) problems: Vec<Problem>,
    /// The folders of `LD_LIBRARY_PATH` that the agent may load from.
    pub(crate) library_path: Vec<PathBuf>,
    /// The files are an image's, but for the driver that the container was given.
    pub(crate) is_in_container: bool,
    /// The image has a libcuda of its own, which is not among `libcudas`.
    pub(crate) image_has_libcuda: bool,
}

impl HostSurvey {
    /// `host_root` holds `proc` and `sys`. A search can hang, so the caller says how to run one: `run_search` is
    /// given one of `search_roots`, and the folders of `LD_LIBRARY_PATH` that the agent may load from.
    pub(crate) fn take(
        host_root: &Path,
        search_roots: &[PathBuf],
        run_search: impl Fn(&Path, &[PathBuf]) -> SearchResult + Sync,
    ) -> Self {
        let trust = Trust::default();
        let mut library_path = search_path("LD_LIBRARY_PATH");
        let loader = Loader::of_host(&library_path);
        let on_library_path = Loader::of_folders(&library_path);
        library_path.retain(|dir| trust.allows_folder(dir));

        let mut environments = search::toolkits(&trust);
        let mut problems = Vec::new();
        let results = in_parallel(search_roots, MAX_SEARCHES_AT_ONCE, |root| run_search(root, &library_path));
        for (root, result) in search_roots.iter().zip(results) {
            environments.extend(result.environments);
            if let Some(cause) = result.gap {
                problems.push(search_failed(root, &cause));
            }
        }
        for environment in &mut environments {
            environment.note_shadowing(&on_library_path, &trust);
        }
        environments.insert(0, HostEnvironment::of_system(&loader, &trust));
        let environments = environments.into_iter().unique_by(|found| found.real_root.clone()).collect();

        let libcudas = loader.find("libcuda.so.1", &trust);
        let is_another_file =
            |other: &HostFile| libcudas.first().is_some_and(|first| first.real != other.real);
        let other_libcuda = loader.find_first("libcuda.so", &trust).filter(is_another_file);
        Self {
            kernel: KernelView::read(host_root),
            libcudas,
            other_libcuda,
            nvml: loader.find_first("libnvidia-ml.so.1", &trust),
            environments,
            problems,
            library_path,
            is_in_container: false,
            image_has_libcuda: false,
        }
    }

    /// Only the kernel and the host's driver, with no environment.
    pub(crate) fn in_container(host_root: &Path) -> Self {
        let trust = Trust::default();
        let kernel = KernelView::read(host_root);
        let mut library_path = search_path("LD_LIBRARY_PATH");
        let loader = Loader::of_host(&library_path);
        library_path.retain(|dir| trust.allows_folder(dir));

        // An image may bring a stub or cuda-compat, which would answer for itself and not for the host.
        let module_version = kernel.module.as_ref().and_then(|module| module.version.as_ref());
        let is_the_hosts = |file: &HostFile| match file.version_in_name().zip(module_version) {
            Some((version, module_version)) => version == *module_version,
            None => !file.real.iter().any(|part| part == "stubs" || part == "compat"),
        };
        let candidates = loader.find("libcuda.so.1", &trust);
        let unnumbered = loader.find("libcuda.so", &trust);
        let image_has_libcuda = !candidates.iter().chain(&unnumbered).all(is_the_hosts);
        let libcudas = candidates.into_iter().filter(is_the_hosts).collect();
        Self {
            kernel,
            libcudas,
            other_libcuda: None,
            nvml: loader.find_first("libnvidia-ml.so.1", &trust),
            environments: Vec::new(),
            problems: Vec::new(),
            library_path,
            is_in_container: true,
            image_has_libcuda,
        }
    }

    /// `LD_LIBRARY_PATH` for a child that loads `environment`'s own libraries.
    pub(crate) fn library_path_of(&self, environment: &HostEnvironment) -> Vec<PathBuf> {
        [&environment.library_dirs[..], &self.library_path].concat()
    }

    /// The environments that `--environment` chooses: the one of that name, or all.
    pub(crate) fn choose_environments(&self, name: Option<&Path>) -> anyhow::Result<Vec<&HostEnvironment>> {
        let Some(name) = name else { return Ok(self.environments.iter().collect()) };
        let real_root = if name == Path::new("system") {
            None
        } else {
            Some(name.canonicalize().unwrap_or_else(|_| name.into()))
        };
        let chosen = self.environments.iter().find(|environment| environment.real_root == real_root);
        let Some(chosen) = chosen else {
            let names = self.environments.iter().map(HostEnvironment::name).join(", ");
            anyhow::bail!(
                "there is no environment {}; use --search to find more. The known ones are: {names}",
                name.display()
            );
        };
        Ok(vec![chosen])
    }
}

fn search_failed(root: &Path, cause: &str) -> Problem {
    let message = format!("Environments under {} may be missing: {cause}", root.display());
    let fix = "Give --search the environments' own folders, readable by the agent's user";
    problems::at_path(Code::LibrarySearchFailed, &message, fix, path_text(root))
}
