//! Installed versions that load, or seem to, and then fail a job.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::rules::{HAZARDS, release_of_cusparse};
use crate::code::Code;
use crate::finding::{Fix, LibraryFix, Note};
use crate::gpu::ReportedLibrary::{Cudart, Cupti, Cusparse, Nvjitlink, Nvrtc};
use crate::gpu::{
    Capability, CudaDriver, CudaLevel, LibraryVersion, Suffix, Toolkit, Vendor, library_title, tables,
};
use crate::node::{Compiler, Library, Profile, SYSTEM, Stack};
use crate::value::Text;

/// One hazard in one environment of a node.
#[derive(Debug, Clone)]
pub(crate) struct Hazard<'a> {
    pub(crate) note: Note,
    /// The library or compiler to change, in lower case.
    pub(crate) name: String,
    /// The files concerned, that of `name` first.
    pub(crate) paths: Vec<&'a Text>,
}

impl<'a> Hazard<'a> {
    fn and_path(mut self, path: Option<&'a Text>) -> Self {
        self.paths.extend(path);
        self
    }
}

/// Every hazard of `environment` on a node. An unknown version raises none.
pub(crate) fn hazards<'a>(profile: &Profile, stack: &'a Stack, environment: &'a str) -> Vec<Hazard<'a>> {
    let search = HazardSearch::new(profile, stack, environment);
    let mut found = search.of_table();
    found.extend(search.of_runtimes());
    found.extend(search.of_nvrtc());
    found.extend(search.of_ptxas());
    found.extend(search.of_nvjitlink());
    found.extend(search.of_cupti());
    found.extend(search.of_copies());
    found
}

/// Those of every environment of a node, each with its environment; and what NVRTC says against the tables.
pub(crate) fn all_hazards<'a>(
    profile: &'a Profile,
    stack: &'a Stack,
) -> impl Iterator<Item = (&'a str, Hazard<'a>)> {
    stack.environments().flat_map(move |environment| {
        let mut found = hazards(profile, stack, environment);
        let nvrtcs = stack.libraries_in(environment).filter(|library| library.is_a(Nvrtc));
        found.extend(nvrtcs.filter_map(contradiction_of_tables));
        found.into_iter().map(move |hazard| (environment, hazard))
    })
}

/// NVRTC's own list of targets is a measurement of its toolkit's rows.
fn contradiction_of_tables(nvrtc: &Library) -> Option<Hazard<'_>> {
    let toolkit = nvrtc.version.as_ref()?.toolkit().filter(|toolkit| tables().toolkit(*toolkit).is_some())?;
    let rows =
        tables().targets.iter().filter(|row| row.target.suffix == Suffix::Plain && row.in_toolkit(toolkit));
    let expected: BTreeSet<_> = rows.map(|row| row.target).collect();
    let listed: BTreeSet<_> = nvrtc.targets.iter().copied().collect();
    if listed.is_empty() || listed == expected {
        return None;
    }
    let disputed = expected.symmetric_difference(&listed).join(", ");
    let message = format!("NVRTC {toolkit} and gpufleet's tables disagree on whether it builds {disputed}");
    Some(Hazard {
        note: Note::new(Code::TablesContradicted, message).fix(Fix::ReportWrongTables),
        name: Nvrtc.name().into(),
        paths: nvrtc.path.iter().collect(),
    })
}

/// A version that a program of the environment may get.
#[derive(Clone, Copy)]
struct Installed<'a> {
    name: &'a str,
    version: &'a LibraryVersion,
    path: Option<&'a Text>,
}

impl<'a> Installed<'a> {
    fn of_library(library: &'a Library) -> impl Iterator<Item = Self> {
        let name = library.name.as_str();
        library.loadable().filter_map(move |(version, path)| Some(Self { name, version: version?, path }))
    }

    fn of_compiler(compiler: &'a Compiler) -> Option<Self> {
        Some(Self {
            name: compiler.name.as_str(),
            version: compiler.version.as_ref()?,
            path: compiler.path.as_ref(),
        })
    }

    /// `effect` continues a sentence that begins with the name and version.
    fn hazard(self, code: Code, effect: &str, fixes: impl IntoIterator<Item = Fix>) -> Hazard<'a> {
        let message = format!("{} {} {effect}", library_title(self.name), self.version);
        Hazard {
            note: Note::new(code, message).fixes(fixes),
            name: self.name.to_ascii_lowercase(),
            paths: self.path.into_iter().collect(),
        }
    }
}

/// One environment of one node.
struct HazardSearch<'a> {
    stack: &'a Stack,
    libraries: Vec<&'a Library>,
    compilers: Vec<&'a Compiler>,
    installed: Vec<Installed<'a>>,
    devices: Vec<Capability>,
    gpu_count: u32,
    driver: Option<CudaDriver>,
}

impl<'a> HazardSearch<'a> {
    fn new(profile: &Profile, stack: &'a Stack, environment: &'a str) -> Self {
        let libraries = stack.libraries_in(environment).collect_vec();
        let compilers = stack
            .compilers
            .iter()
            .filter(|compiler| compiler.environment.as_str() == environment)
            .collect_vec();
        let mut installed = libraries.iter().flat_map(|library| Installed::of_library(library)).collect_vec();
        installed.extend(compilers.iter().copied().filter_map(Installed::of_compiler));
        let nvidia_gpus = profile.gpus.iter().filter(|gpus| gpus.vendor != Some(Vendor::Amd));
        Self {
            stack,
            libraries,
            compilers,
            installed,
            devices: profile.nvidia_capabilities(),
            gpu_count: nvidia_gpus.map(|gpus| gpus.count).sum(),
            driver: profile.driver(),
        }
    }

    fn named(&self, name: &str) -> Vec<Installed<'a>> {
        self.installed.iter().copied().filter(|installed| installed.name.eq_ignore_ascii_case(name)).collect()
    }

    /// `None` if the drivers that provide `level` have dropped one of the node's devices.
    fn upgrade_to(&self, level: CudaLevel) -> Option<Fix> {
        let mut last_branches = self.devices.iter().filter_map(|device| tables().last_driver_branch(*device));
        let is_reachable = last_branches.all(|last| tables().level_of_branch(last) >= Some(level));
        is_reachable.then_some(Fix::UpgradeToAnyNewerDriver)
    }

    /// The node's devices that `toolkit` has no target for.
    fn outside(&self, toolkit: Toolkit) -> Vec<Capability> {
        self.devices.iter().copied().filter(|device| lacks_target(toolkit, *device)).collect()
    }

    fn of_table(&self) -> Vec<Hazard<'a>> {
        let mut found = Vec::new();
        for row in HAZARDS.iter() {
            if self.gpu_count < row.min_gpus || !row.concerns_any(&self.devices) {
                continue;
            }
            let mut companions = row.beside.iter().flat_map(|name| self.named(name));
            let companion = companions.find(|other| Some(other.version) >= row.beside_from.as_ref());
            if row.beside.is_some() && companion.is_none() {
                continue;
            }
            for installed in self.named(&row.name) {
                if row.concerns_version(installed.version) {
                    let hazard =
                        installed.hazard(row.code, &row.effect, [LibraryFix::FromTable(&row.fix).into()]);
                    found.push(hazard.and_path(companion.and_then(|other| other.path)));
                }
            }
        }
        found
    }

    fn of_runtimes(&self) -> Vec<Hazard<'a>> {
        let mut found = Vec::new();
        for runtime in self.named(Cudart.name()) {
            let Some(toolkit) = runtime.version.toolkit() else { continue };
            for device in self.outside(toolkit) {
                let effect = format!("is of a toolkit that does not support compute capability {device}");
                found.push(runtime.hazard(Code::RuntimeLacksDevice, &effect, [install_for(device, toolkit)]));
            }
            if let Some(driver) = self.driver.as_ref().filter(|driver| !driver.runs(toolkit)) {
                let effect = format!("does not start on a driver that provides CUDA {}", driver.level);
                let mut fixes = vec![install(format!("a runtime of CUDA {} or earlier", driver.level))];
                fixes.extend(self.upgrade_to(CudaLevel { major: toolkit.major, minor: 0 }));
                found.push(runtime.hazard(Code::RuntimeNewerThanDriver, &effect, fixes));
            }
        }
        found
    }

    fn of_nvrtc(&self) -> Vec<Hazard<'a>> {
        let mut found = Vec::new();
        for library in self.libraries.iter().filter(|library| library.is_a(Nvrtc)) {
            for nvrtc in Installed::of_library(library) {
                let Some(toolkit) = nvrtc.version.toolkit() else { continue };
                found.extend(self.nvrtc_lacks_device(library, nvrtc, toolkit));
                found.extend(self.nvrtc_newer_than_driver(nvrtc, toolkit));
            }
        }
        found
    }

    fn nvrtc_lacks_device(
        &self,
        library: &Library,
        nvrtc: Installed<'a>,
        toolkit: Toolkit,
    ) -> Option<Hazard<'a>> {
        let has_own_list = !library.targets.is_empty() && nvrtc.path == library.path.as_ref();
        let unnamed = if has_own_list {
            self.devices.iter().copied().filter(|device| !library.targets.contains(&device.plain())).collect()
        } else {
            self.outside(toolkit)
        };
        let fix = install_for(*unnamed.first()?, toolkit);
        let effect = format!("cannot name compute capability {}", unnamed.iter().join(" and "));
        Some(nvrtc.hazard(Code::NvrtcLacksDevice, &effect, [fix]))
    }

    fn nvrtc_newer_than_driver(&self, nvrtc: Installed<'a>, toolkit: Toolkit) -> Option<Hazard<'a>> {
        let driver = self.driver.as_ref()?;
        let isa = tables().highest_isa(toolkit.level(), None);
        if driver.reads(isa, None).is_ok() {
            return None;
        }
        let mut fixes = vec![LibraryFix::AskForCubins.into()];
        let effect = if driver.measured_isa.is_some() {
            let is_read =
                |older: &Toolkit| driver.reads(tables().highest_isa(older.level(), None), None).is_ok();
            fixes.extend(
                tables().toolkits().rfind(is_read).map(|older| install(format!("NVRTC {older} or earlier"))),
            );
            format!("writes PTX that is too new for {}", driver.as_ptx_reader())
        } else {
            fixes.push(install(format!("NVRTC {} or earlier", driver.level)));
            format!("writes PTX that a driver which provides CUDA {} cannot read", driver.level)
        };
        if driver.level < toolkit.level() {
            fixes.extend(self.upgrade_to(toolkit.level()));
        } else {
            fixes.push(Fix::RepairJitCompiler);
        }
        Some(nvrtc.hazard(Code::NvrtcNewerThanDriver, &effect, fixes))
    }

    /// Triton comes with a ptxas for each range of GPUs, and takes no other.
    fn of_ptxas(&self) -> Vec<Hazard<'a>> {
        let all = self
            .compilers
            .iter()
            .copied()
            .filter(|compiler| compiler.name.as_str().eq_ignore_ascii_case("ptxas"));
        let is_of_triton =
            |ptxas: &&Compiler| ptxas.path.as_ref().is_some_and(|path| path.as_str().contains("/triton/"));
        let (of_triton, others): (Vec<_>, Vec<_>) = all.partition(is_of_triton);
        let mut found = Vec::new();
        for listed in &self.devices {
            let device = self.driver.as_ref().map_or(*listed, |driver| driver.name_for(*listed));
            found.extend(ptxas_lacks_device(&of_triton, device));
            found.extend(ptxas_lacks_device(&others, device));
        }
        found
    }

    fn of_nvjitlink(&self) -> Vec<Hazard<'a>> {
        let mut found = Vec::new();
        for cusparse in self.named(Cusparse.name()) {
            let Some(release) = release_of_cusparse(cusparse.version) else { continue };
            let has_its_soname = |linker: &Installed| linker.version.major() == u32::from(release.major);
            let mut linkers = self.named(Nvjitlink.name()).into_iter().filter(has_its_soname).collect_vec();
            if linkers.is_empty() {
                let of_system = self.stack.libraries_in(SYSTEM).filter(|library| library.is_a(Nvjitlink));
                linkers.extend(of_system.flat_map(Installed::of_library).filter(has_its_soname));
            }
            for linker in linkers.into_iter().filter(|linker| linker.version.minor() < release.minor.into()) {
                let effect =
                    format!("is older than cuSPARSE {}, of CUDA {release}, which loads it", cusparse.version);
                let fixes = [
                    install(format!("nvJitLink {release} or later")),
                    LibraryFix::RemoveOlderCopyFromPath.into(),
                ];
                found.push(linker.hazard(Code::NvjitlinkTooOld, &effect, fixes).and_path(cusparse.path));
            }
        }
        found
    }

    /// By its major alone, which is known even of a CUPTI that has only a counter.
    fn of_cupti(&self) -> Vec<Hazard<'a>> {
        let Some(level) = self.driver.as_ref().map(|driver| driver.level) else { return Vec::new() };
        let mut found = Vec::new();
        for cupti in self.libraries.iter().filter(|library| library.is_a(Cupti)) {
            let Some(major) = cupti.major().filter(|major| *major > level.major.into()) else { continue };
            let message = format!("CUPTI {major} cannot profile under a driver that provides CUDA {level}");
            let mut fixes = vec![install(format!("CUPTI {}", level.major))];
            fixes.extend(self.upgrade_to(CudaLevel { major: major.try_into().unwrap_or(u8::MAX), minor: 0 }));
            found.push(Hazard {
                note: Note::new(Code::CuptiNewerThanDriver, message).fixes(fixes),
                name: Cupti.name().into(),
                paths: cupti.path.iter().collect(),
            });
        }
        found
    }

    /// What is built against one copy, or against the headers, and then loads a copy that does not serve it.
    fn of_copies(&self) -> Vec<Hazard<'a>> {
        let mut found = Vec::new();
        for library in &self.libraries {
            let Some(version) = &library.version else { continue };
            let own = Installed { name: library.name.as_str(), version, path: library.path.as_ref() };
            if let Some(headers) = library.header_version.as_ref().filter(|headers| !version.serves(headers))
            {
                let effect = format!(
                    "cannot run programs that are built against the headers beside it, of version {headers}"
                );
                found.push(own.hazard(
                    Code::HeadersMismatch,
                    &effect,
                    [LibraryFix::InstallMatchingHeaders.into()],
                ));
            }
            if let Some(copy) = &library.shadowed_by
                && let Some(older) = copy.version.as_ref().filter(|other| !other.serves(version))
            {
                let effect = format!(
                    "is shadowed by {older} on LD_LIBRARY_PATH, except for programs with an RPATH, such as PyTorch"
                );
                let hazard = own.hazard(
                    Code::LibraryShadowed,
                    &effect,
                    [LibraryFix::RemoveOlderFolderFromPath.into()],
                );
                found.push(hazard.and_path(Some(&copy.path)));
            }
        }
        found
    }
}

/// Of a device newer than the tables, a toolkit that is in them has none.
pub(crate) fn lacks_target(toolkit: Toolkit, device: Capability) -> bool {
    match tables().target(device.plain()) {
        Some(row) => !row.in_toolkit(toolkit),
        None => tables().toolkit(toolkit).is_some(),
    }
}

/// The hazard of the newest of `choices`, if each is known to lack `device`.
fn ptxas_lacks_device<'a>(choices: &[&'a Compiler], device: Capability) -> Option<Hazard<'a>> {
    let mut lacking = Vec::new();
    for choice in choices {
        let ptxas = Installed::of_compiler(choice)?;
        let toolkit = ptxas.version.toolkit().filter(|toolkit| lacks_target(*toolkit, device))?;
        lacking.push((toolkit, ptxas));
    }
    let (toolkit, ptxas) = lacking.into_iter().max_by_key(|(toolkit, _)| *toolkit)?;
    let effect =
        format!("cannot name compute capability {device}, so Triton and others that compile with it fail");
    let fix = LibraryFix::UsePtxasOf(toolkits_with(device, toolkit));
    Some(ptxas.hazard(Code::PtxasLacksDevice, &effect, [fix.into()]))
}

fn install(library: String) -> Fix {
    LibraryFix::Install(library).into()
}

/// The fix for a library of the toolkit `installed`, which lacks `device`.
fn install_for(device: Capability, installed: Toolkit) -> Fix {
    install(format!("that of {}", toolkits_with(device, installed)))
}

/// The toolkits that have `device`, as seen from `installed`, which lacks it.
pub(crate) fn toolkits_with(device: Capability, installed: Toolkit) -> String {
    let row = tables().target(device.plain());
    if let Some(first) = row.map(|row| row.first_toolkit).filter(|first| installed < *first) {
        return format!("CUDA {first} or later");
    }
    match row.and_then(|row| row.last_toolkit) {
        Some(last) => format!("CUDA {last} or earlier"),
        None => "a newer CUDA".into(),
    }
}
