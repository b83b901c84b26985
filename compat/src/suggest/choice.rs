//! One chosen variant with its hosts: how to install it, and what the choice rests on.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::SuggestedBuild;
use super::hosts::HostNodes;
use super::limits::{limits, upgrades};
use crate::catalog::{Fit, Host, Install, Prebuilt, Variant};
use crate::code::Code;
use crate::finding::{ContainerFix, Findings, Fix, LibraryFix, Note, RequestFix};
use crate::fleet::{Census, NodeGroups};
use crate::libraries::{effect_of_hazard, first_version_without};

pub(super) struct Choice<'a> {
    pub(super) variant: &'static Variant,
    pub(super) hosts: Vec<HostNodes<'a>>,
}

impl Choice<'_> {
    fn kinds(&self) -> impl Iterator<Item = &Host> + Clone {
        self.hosts.iter().map(|(host, _)| *host)
    }

    fn groups(&self) -> NodeGroups {
        self.hosts.iter().flat_map(|(_, groups)| *groups).copied().collect()
    }

    /// The variants that come before it.
    fn better(&self) -> &'static [Variant] {
        let all = self.variant.package.variants();
        all.split(|variant| std::ptr::eq(variant, self.variant)).next().unwrap_or_default()
    }

    /// Where the facts for these hosts were read. It is empty if all were measured.
    fn read_sources(&self) -> Vec<&'static str> {
        let builds = self.kinds().filter_map(|host| self.variant.build_for(&host.arch));
        builds.filter(|build| !build.is_measured).map(|build| build.source.as_str()).unique().collect()
    }

    pub(super) fn answer(&self, census: &Census) -> SuggestedBuild {
        let variant = self.variant;
        let install = Install::of(variant, self.kinds());
        SuggestedBuild {
            title: variant.to_string(),
            version: variant.version.clone(),
            variant: variant.name.clone(),
            toolkit: variant.toolkit,
            nodes: census.nodes(&self.groups()),
            is_measured: self.read_sources().is_empty(),
            index_url: install.as_ref().and_then(Install::index_url),
            pip: install.as_ref().map(Install::pip),
            uv: install.as_ref().map(Install::uv),
            requirements: install.map(|install| install.requirements).unwrap_or_default(),
            oldest_python: variant.pythons().map(|range| range.start().clone()),
            newest_python: variant.pythons().map(|range| range.end().clone()),
            image: variant.is_image().then(|| variant.to_string()),
            variables: self.variables(),
            limits: limits(self.better(), &self.hosts).finish(census),
            upgrades: upgrades(self.better(), &self.hosts).finish(census),
        }
    }

    /// uv's `auto` looks at the driver alone, and would give CUDA 13 to a V100 on driver 580. So uv is told the variant,
    /// and conda is told no newer CUDA than the variant's.
    fn variables(&self) -> BTreeMap<String, String> {
        let levels = self.kinds().filter_map(|host| Some(host.driver.as_ref()?.level));
        let level = levels.fold(self.variant.toolkit.level(), Ord::min);
        let oldest_gpu = self.kinds().flat_map(|host| &host.devices).min();
        let is_torch = self.variant.package == Prebuilt::Torch;
        let variables = [
            ("CONDA_OVERRIDE_CUDA", Some(level.to_string())),
            ("CONDA_OVERRIDE_CUDA_ARCH", oldest_gpu.map(ToString::to_string)),
            ("UV_TORCH_BACKEND", is_torch.then(|| self.variant.name.clone())),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }

    pub(super) fn add_warnings(&self, warnings: &mut Findings) {
        let variant = self.variant;
        let sources = self.read_sources().join(" and ");
        if !sources.is_empty() {
            let message =
                format!("gpufleet has not measured {variant}. What it supports was read from {sources}");
            warnings.add(Note::new(Code::FactsRead, message).fix(RequestFix::CheckAfterInstall), []);
        }
        if self.better().iter().all(|better| better.version == variant.version) {
            let message = format!(
                "{} is the newest release that gpufleet knows, as of {}. A newer one may exist",
                variant.version,
                variant.date()
            );
            warnings.add(Note::new(Code::NewerMayExist, message), []);
        }
        for (host, groups) in &self.hosts {
            if let Some(note) = self.hazard_of_cublas(host) {
                warnings.add(note, *groups);
            }
            if host.driver.is_none() {
                warnings.add(self.unknown_driver(host), *groups);
            } else if variant.fit(host) == Ok(Fit::ThroughCudaCompat) {
                warnings.add(self.through_cuda_compat(), *groups);
            }
        }
    }

    /// A build brings the cuBLAS of its own CUDA, or a later one of that major.
    fn hazard_of_cublas(&self, host: &Host) -> Option<Note> {
        let (variant, toolkit) = (self.variant, self.variant.toolkit);
        let code = Code::CublasStreamCorruption;
        let effect = effect_of_hazard(code, &toolkit.to_string().parse().ok()?, &host.devices)?;
        let note = Note::new(code, format!("{variant} brings the cuBLAS of CUDA {toolkit}, which {effect}"));
        let build =
            format!("a build for CUDA {} or later, where the nodes allow it", first_version_without(code)?);
        Some(note.fix(LibraryFix::Install(build)))
    }

    fn unknown_driver(&self, host: &Host) -> Note {
        let least = self
            .variant
            .least_driver(host)
            .map(|least| format!(". It needs a driver that provides CUDA {}", least.level()));
        let message =
            format!("The driver is unknown, so {} is a guess{}", self.variant, least.unwrap_or_default());
        Note::new(Code::DriverUnknown, message).fix(Fix::ReportDriver)
    }

    fn through_cuda_compat(&self) -> Note {
        let older =
            self.variant.package.variants().iter().find(|other| other.runs_on_own_drivers(self.kinds()));
        let message = format!(
            "The driver is older than CUDA {}. The image admits it on data-centre GPUs, and brings cuda-compat",
            self.variant.toolkit
        );
        let fix = older.map(|older| ContainerFix::AvoidCudaCompat(older.to_string()).into());
        Note::new(Code::CudaCompatUsed, message).fixes(fix)
    }
}
