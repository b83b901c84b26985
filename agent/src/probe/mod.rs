//! Probes the host. A source that fails becomes a problem in the report, and never costs the rest of it.

pub(crate) mod compiler;
mod diagnosis;
mod gpus;
mod host;
pub(crate) mod identity;
pub(crate) mod nvml;
mod software;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use gpufleet_compat::{Device, Period, Problem, Report, Text, Vendor};
use itertools::Itertools;
use serde::de::DeserializeOwned;

use self::gpus::Views;
use self::identity::Identity;
use crate::bindings::cuda::CudaView;
use crate::child::{Children, Failure, Task};
use crate::survey::{File, Survey};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Also report the virtual environments, conda environments, toolkits and `pip --target` folders under this
    /// folder; repeat it, or put colons between folders
    #[arg(long, env = "GPUFLEET_SEARCH", value_name = "DIR", value_delimiter = ':')]
    search: Vec<String>,

    /// Give up on a probe that has not answered in this time, and report without it
    #[arg(long, env = "GPUFLEET_PROBE_TIMEOUT", value_name = "DURATION", default_value = "25s")]
    probe_timeout: Period,

    /// Read /proc and /sys under this folder, where a container has the host's mounted
    #[arg(long, env = "GPUFLEET_HOST_ROOT", value_name = "DIR", default_value = "/")]
    pub(crate) host_root: PathBuf,

    /// The files here are an image's: report the host's kernel, driver and GPUs, and nothing of its libraries,
    /// compilers or OS
    #[arg(long, env = "GPUFLEET_IN_CONTAINER", value_parser = clap::builder::BoolishValueParser::new())]
    pub(crate) in_container: bool,
}

pub(crate) struct Prober {
    options: Options,
    search_roots: Vec<PathBuf>,
    pub(crate) children: Children,
}

impl Prober {
    pub(crate) fn new(options: Options) -> anyhow::Result<Self> {
        let root = &options.host_root;
        anyhow::ensure!(root.is_dir(), "--host-root {} is not a folder", root.display());
        // By components, so that a trailing slash does not give the environment another name.
        let absolute = |dir| std::path::absolute(dir).map(|dir| dir.components().collect::<PathBuf>());
        let search_roots = options.search.iter().filter(|dir| !dir.is_empty()).map(absolute);
        let search_roots: Vec<_> = search_roots.try_collect().context("--search")?;
        // A list of some environments would say that the node has no others.
        anyhow::ensure!(
            search_roots.is_empty() || !options.in_container,
            "--search does not go with --in-container; to report libraries, run the agent on the host"
        );
        Ok(Self { options, search_roots, children: Children::default() })
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.options.probe_timeout.into()
    }

    /// It may take a part of the timeout, and `report` the rest.
    pub(crate) fn survey(&self) -> Survey {
        if self.options.in_container {
            return Survey::in_container(&self.options.host_root);
        }
        let deadline = Instant::now() + self.timeout().mul_f32(0.4);
        Survey::take(&self.options.host_root, &self.search_roots, &self.children, deadline)
    }

    /// `began` is when the survey did. The children run at once, so this takes as long as the slowest: `cuInit`.
    pub(crate) fn report(&self, survey: &Survey, began: Instant) -> Report {
        let deadline = began + self.timeout();
        let (mut cuda, mut nvml, mut other_init) = (None, None, None);
        let (software, host) = std::thread::scope(|scope| {
            let ask_cuda =
                || cuda = survey.libcudas.first().map(|file| self.ask_cuda(survey, file, deadline));
            let ask_nvml =
                || nvml = survey.nvml.as_ref().map(|file| self.ask(Task::Nvml, file, survey, deadline));
            let ask_other = || {
                let other = survey.other_libcuda.as_ref();
                other_init = other.and_then(|file| self.ask(Task::CudaInit, file, survey, deadline).ok());
            };
            // Where no thread can be had, the view stays missing, which the report names as a problem.
            std::thread::Builder::new().spawn_scoped(scope, ask_cuda).ok();
            std::thread::Builder::new().spawn_scoped(scope, ask_nvml).ok();
            std::thread::Builder::new().spawn_scoped(scope, ask_other).ok();
            (self.software(survey, deadline), host::probe(survey.is_in_container))
        });

        let mut report = Views { survey, nvml, cuda, other_init }.into_report();
        report.host = Some(host);
        report.problems.extend(survey.problems.iter().cloned().chain(software.problems));
        if survey.is_in_container {
            self.identify(&mut report.devices, deadline);
        } else {
            (report.libraries, report.compilers) = (Some(software.libraries), software.compilers);
        }
        fit_limits(&mut report);
        report
    }

    /// Names the NVIDIA GPUs that no library has shown.
    fn identify(&self, devices: &mut [Device], deadline: Instant) {
        let is_anonymous = |gpu: &Device| gpu.vendor == Some(Vendor::Nvidia) && gpu.uuid.is_none();
        if !devices.iter().any(is_anonymous) {
            return;
        }
        let task = Task::Identities(self.options.host_root.clone());
        let identities: Vec<Identity> = self.children.ask(task, &[], deadline).unwrap_or_default();
        for Identity { pci_address, name, uuid } in identities {
            let gpu = devices.iter_mut().find(|gpu| gpu.pci_address.as_ref() == Some(&pci_address));
            if let Some(gpu) = gpu.filter(|gpu| is_anonymous(gpu)) {
                (gpu.name, gpu.uuid) = (gpu.name.take().or(name), uuid);
            }
        }
    }

    fn ask<T: DeserializeOwned>(
        &self,
        task: fn(PathBuf) -> Task,
        file: &File,
        survey: &Survey,
        deadline: Instant,
    ) -> Result<T, Failure> {
        file.is_trusted.then_some(()).ok_or(Failure::Untrusted)?;
        self.children.ask(task(file.path.clone()), &survey.library_path, deadline)
    }

    /// Programs load `libcuda.so.1`, but cudarc tries `libcuda.so` first, which is often the toolkit's stub. Then, and
    /// where an image's own libcuda comes first, the child gets a folder, first on its library path, in which that
    /// name is the real library.
    fn ask_cuda(&self, survey: &Survey, libcuda: &File, deadline: Instant) -> Result<CudaView, Failure> {
        if (survey.other_libcuda.is_none() && !survey.image_has_libcuda) || !libcuda.is_trusted {
            return self.ask(Task::Cuda, libcuda, survey, deadline);
        }
        let shim = tempfile::tempdir()
            .and_then(|dir| {
                std::os::unix::fs::symlink(&libcuda.path, dir.path().join("libcuda.so")).map(|()| dir)
            })
            .map_err(|error| Failure::Refused(format!("another libcuda.so hides it, and: {error}")))?;
        let library_path = [&[shim.path().to_owned()], &survey.library_path[..]].concat();
        self.children.ask(Task::Cuda(libcuda.path.clone()), &library_path, deadline)
    }
}

pub(crate) fn problem(code: &str, message: &str, fix: &str, path: Option<Text>) -> Problem {
    let mut problem = Problem::new(code, message);
    (problem.fix, problem.path) = (Some(Text::lossy(fix)), path);
    problem
}

/// A server refuses a report that is over its limits, and would then not hear of the GPUs either.
pub(crate) fn fit_limits(report: &mut Report) {
    const MAX_LIBRARIES: usize = 1024;
    const MAX_OTHERS: usize = 256;
    let mut problems = std::mem::take(&mut report.problems).into_iter().unique().collect_vec();
    let library_count = report.libraries.as_ref().map_or(0, Vec::len);
    if library_count > MAX_LIBRARIES || report.compilers.len().max(problems.len()) > MAX_OTHERS {
        let message = format!(
            "The report holds only the first {MAX_LIBRARIES} libraries, {MAX_OTHERS} compilers and {MAX_OTHERS} problems"
        );
        report.libraries.iter_mut().for_each(|libraries| libraries.truncate(MAX_LIBRARIES));
        report.compilers.truncate(MAX_OTHERS);
        // Those about GPUs must stay.
        problems.sort_by_key(|problem| problem.code.as_str().starts_with("library_"));
        problems.truncate(MAX_OTHERS - 1);
        problems.push(problem("library_limit_reached", &message, "Give --search fewer environments", None));
    }
    report.problems = problems;
}
