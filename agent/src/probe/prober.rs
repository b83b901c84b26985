//! Surveys the host, asks each of its files in a child, and puts the answers into a report.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gpufleet_compat::{Device, Report, Vendor};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::args::ProbeArgs;
use super::limits::fit_limits;
use super::views::DriverViews;
use super::{gpus, host, software};
use crate::bindings::cuda::CudaView;
use crate::child::{ChildFailure, ChildRunner, ChildTask, GpuIdentity, trusted_path};
use crate::survey::{HostFile, HostSurvey, SearchResult};

pub(crate) struct Prober {
    host_root: PathBuf,
    is_in_container: bool,
    search_roots: Vec<PathBuf>,
    timeout: Duration,
    children: ChildRunner,
}

impl Prober {
    pub(crate) fn new(args: ProbeArgs) -> anyhow::Result<Self> {
        ensure!(args.host_root.is_dir(), "--host-root {} is not a folder", args.host_root.display());
        let mut search_roots = Vec::new();
        for dir in args.search.iter().filter(|dir| !dir.is_empty()) {
            let absolute = std::path::absolute(dir).context("--search")?;
            // By components, so that a trailing slash does not give the environment another name.
            search_roots.push(absolute.components().collect());
        }
        // A list of some environments would say that the node has no others.
        ensure!(
            search_roots.is_empty() || !args.in_container,
            "--search cannot be used with --in-container; to report libraries, run the agent on the host"
        );
        Ok(Self {
            host_root: args.host_root,
            is_in_container: args.in_container,
            search_roots,
            timeout: args.probe_timeout.into(),
            children: ChildRunner::default(),
        })
    }

    /// It may take a part of the timeout, and `report` the rest.
    pub(crate) fn survey(&self) -> HostSurvey {
        if self.is_in_container {
            return HostSurvey::in_container(&self.host_root);
        }
        let deadline = Instant::now() + self.timeout.mul_f32(0.4);
        HostSurvey::take(&self.host_root, &self.search_roots, |root, library_path| {
            let result = self.children.ask(ChildTask::Search(root.into()), library_path, deadline);
            result.unwrap_or_else(|failure| SearchResult::failed(failure.to_string()))
        })
    }

    /// `began` is when the survey did. The children run at once, so this takes as long as the slowest: `cuInit`.
    pub(crate) fn report(&self, survey: &HostSurvey, began: Instant) -> Report {
        let deadline = began + self.timeout;
        let mut views = DriverViews { survey, nvml: None, cuda: None, other_init: None };
        let ask_cuda = || {
            let Some(file) = survey.libcudas.first() else { return };
            views.cuda = Some(self.ask_cuda(file, survey, deadline));
        };
        let ask_nvml = || {
            let Some(file) = &survey.nvml else { return };
            views.nvml = Some(self.ask_file(ChildTask::Nvml, file, survey, deadline));
        };
        let ask_other_libcuda = || {
            let Some(file) = &survey.other_libcuda else { return };
            views.other_init = self.ask_file(ChildTask::CudaInit, file, survey, deadline).ok();
        };
        // A few files that hang must leave time for the rest.
        let time_per_file = self.timeout / 2;
        let (software, host) = std::thread::scope(|scope| {
            // Where no thread can be had, the view stays missing, which the report names as a problem.
            std::thread::Builder::new().spawn_scoped(scope, ask_cuda).ok();
            std::thread::Builder::new().spawn_scoped(scope, ask_nvml).ok();
            std::thread::Builder::new().spawn_scoped(scope, ask_other_libcuda).ok();
            let software = software::probe(survey, &self.children, deadline, time_per_file);
            let host = host::probe(survey.is_in_container);
            (software, host)
        });

        let mut report = gpus::report(&views);
        report.host = Some(host);
        report.problems.extend_from_slice(&survey.problems);
        report.problems.extend(software.problems);
        if survey.is_in_container {
            self.identify(&mut report.devices, deadline);
        } else {
            report.libraries = Some(software.libraries);
            report.compilers = software.compilers;
        }
        fit_limits(&mut report);
        report
    }

    /// For a task that is no part of a probe: a step of the self-test, or a compilation.
    pub(crate) fn ask_with_full_timeout<T: DeserializeOwned>(
        &self,
        task: ChildTask,
        library_path: &[PathBuf],
    ) -> Result<T, ChildFailure> {
        self.children.ask(task, library_path, Instant::now() + self.timeout)
    }

    /// Names the NVIDIA GPUs that no library has shown.
    fn identify(&self, devices: &mut [Device], deadline: Instant) {
        let is_anonymous = |gpu: &Device| gpu.vendor == Some(Vendor::Nvidia) && gpu.uuid.is_none();
        if !devices.iter().any(is_anonymous) {
            return;
        }
        let task = ChildTask::Identities(self.host_root.clone());
        let identities: Vec<GpuIdentity> = self.children.ask(task, &[], deadline).unwrap_or_default();
        for GpuIdentity { pci_address, name, uuid } in identities {
            let gpu = devices.iter_mut().find(|gpu| gpu.pci_address.as_ref() == Some(&pci_address));
            if let Some(gpu) = gpu.filter(|gpu| is_anonymous(gpu)) {
                gpu.name = gpu.name.take().or(name);
                gpu.uuid = uuid;
            }
        }
    }

    fn ask_file<T: DeserializeOwned>(
        &self,
        task: fn(PathBuf) -> ChildTask,
        file: &HostFile,
        survey: &HostSurvey,
        deadline: Instant,
    ) -> Result<T, ChildFailure> {
        let path = trusted_path(file)?;
        self.children.ask(task(path), &survey.library_path, deadline)
    }

    /// Programs load `libcuda.so.1`, but cudarc tries `libcuda.so` first, which is often the toolkit's stub. Then, and
    /// where an image's own libcuda comes first, the child gets a folder, first on its library path, in which that
    /// name is the real library.
    fn ask_cuda(
        &self,
        libcuda: &HostFile,
        survey: &HostSurvey,
        deadline: Instant,
    ) -> Result<CudaView, ChildFailure> {
        let is_hidden = survey.other_libcuda.is_some() || survey.image_has_libcuda;
        if !is_hidden {
            return self.ask_file(ChildTask::Cuda, libcuda, survey, deadline);
        }
        let path = trusted_path(libcuda)?;
        let shim = libcuda_shim(&path)
            .map_err(|error| ChildFailure::Refused(format!("another libcuda.so hides it, and: {error}")))?;
        let mut library_path = vec![shim.path().to_owned()];
        library_path.extend_from_slice(&survey.library_path);
        self.children.ask(ChildTask::Cuda(path), &library_path, deadline)
    }
}

/// A folder in which `libcuda.so` is a link to `libcuda`.
fn libcuda_shim(libcuda: &Path) -> std::io::Result<TempDir> {
    let dir = tempfile::tempdir()?;
    std::os::unix::fs::symlink(libcuda, dir.path().join("libcuda.so"))?;
    Ok(dir)
}
