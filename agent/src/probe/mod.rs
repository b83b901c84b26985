//! Probes the host. A source that fails becomes a problem in the report, and never costs the rest of it.

mod child;
mod gpus;
mod host;
mod kernel;
mod loader;
mod nvml;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use gpufleet_compat::{Library, Period, Problem, Report, Text};
use tempfile::TempDir;

pub(crate) use self::child::Task;
use self::child::{Children, Failure, Running};
use self::gpus::Views;
use self::kernel::KernelView;
use self::loader::Loader;
use crate::bindings::libraries::{Kind, Version};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Give up on a probe that has not answered in this time, and report without it
    #[arg(long, env = "GPUFLEET_PROBE_TIMEOUT", value_name = "DURATION", default_value = "25s")]
    probe_timeout: Period,

    /// Read /proc and /sys under this folder, where a container has the host's mounted
    #[arg(long, env = "GPUFLEET_HOST_ROOT", value_name = "DIR", default_value = "/")]
    host_root: PathBuf,
}

pub(crate) struct Prober {
    options: Options,
    children: Children,
}

impl Prober {
    pub(crate) fn new(options: Options) -> anyhow::Result<Self> {
        let root = &options.host_root;
        anyhow::ensure!(root.is_dir(), "--host-root {} is not a folder", root.display());
        Ok(Self { options, children: Children::default() })
    }

    /// All children run at once, so the report takes as long as the slowest: `cuInit`.
    pub(crate) fn report(&mut self) -> Report {
        let deadline = Instant::now() + Duration::from(self.options.probe_timeout);
        let loader = Loader::of_this_host();
        let libcuda = loader.find("libcuda.so.1");
        let shim = libcuda.and_then(|libcuda| shadow_stub(&loader, libcuda).transpose());
        let mut start = |task: Task, first: Option<&Path>| -> Result<Running, Failure> {
            if !loader::is_trusted(task.path()) {
                let cause =
                    "another user can write it, so root will not load it; run the agent as an ordinary user";
                return Err(Failure::Refused(cause.into()));
            }
            self.children.start(task, &loader.library_path(first))
        };

        let cuda = libcuda.map(|path| match &shim {
            Some(Err(error)) => Err(Failure::Refused(format!("another libcuda.so hides it, and: {error}"))),
            shim => start(Task::Cuda { path: path.into() }, shim.iter().flatten().map(TempDir::path).next()),
        });
        let nvml = loader.find("libnvidia-ml.so.1").map(|path| start(Task::Nvml { path: path.into() }, None));
        let mut libraries = Vec::new();
        for &kind in Kind::value_variants() {
            for path in loader.find_sonames(&kind.name()) {
                libraries.push((kind, path, start(Task::Library { kind, path: path.into() }, None)));
            }
        }

        let (host, kernel) = (host::probe(), KernelView::read(&self.options.host_root));
        let children = &mut self.children;
        let nvml = nvml.map(|running| children.finish(running?, deadline));
        let cuda = libcuda.map(real_path).zip(cuda.map(|running| children.finish(running?, deadline)));
        let mut report = Views { kernel, nvml, cuda }.into_report();
        report.host = Some(host);
        report.libraries = Some(Vec::new());
        for (kind, path, running) in libraries {
            add_library(
                &mut report,
                kind,
                path,
                running.and_then(|running| children.finish(running, deadline)),
            );
        }
        report
    }
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Programs load `libcuda.so.1`, but cudarc tries `libcuda.so` first, which is often the toolkit's stub. Then the
/// child gets a folder, first on its library path, in which that name is the real library.
fn shadow_stub(loader: &Loader, libcuda: &Path) -> std::io::Result<Option<TempDir>> {
    if loader.find("libcuda.so").is_none_or(|other| real_path(other) == real_path(libcuda)) {
        return Ok(None);
    }
    let dir = tempfile::tempdir()?;
    std::os::unix::fs::symlink(libcuda, dir.path().join("libcuda.so"))?;
    Ok(Some(dir))
}

fn add_library(report: &mut Report, kind: Kind, path: &Path, version: Result<Version, Failure>) {
    let mut library = Library::new(&kind.name());
    library.path = Some(Text::lossy(&path.to_string_lossy()));
    match version {
        Ok(version) => (library.version, library.version_code) = (version.dotted, version.code),
        Err(failure) => {
            let message = format!("Cannot read the version of {}: {failure}.", path.display());
            report.problems.push(Problem::new("library_version_unknown", &message));
        }
    }
    report.libraries.get_or_insert_default().push(library);
}
