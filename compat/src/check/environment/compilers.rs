//! Judges the compiler that a package would use at run time against a GPU and its driver.

use itertools::Itertools;

use super::facts::{Environment, library_version};
use super::rules::{CompilerKind, CompilerOutput, CompilerRow, Fallback, compiler_rows};
use super::usage::cuda_major_in_name;
use crate::check::checked_nodes::Surroundings;
use crate::check::device_load::CheckedDevice;
use crate::check::judgement::Judgement;
use crate::check::policy::{is_for_gpu, matches_path};
use crate::check::prebuilt::needs_newer_driver;
use crate::check::{Binary, Package, Verdict};
use crate::code::Code;
use crate::finding::{Fix, LibraryFix};
use crate::gpu::{Capability, CudaDriver, LibraryVersion, ReportedLibrary, Toolkit, Vendor, tables};
use crate::libraries::{lacks_target, toolkits_with};
use crate::toolchain::{DriverUpgrade, NvidiaHost};
use crate::value::Text;

/// A compiler that an environment has.
struct OwnCompiler<'a> {
    version: Option<LibraryVersion>,
    owner: Option<&'a Package>,
}

/// A package that compiles at run time. Each of its rules comes with the compiler that the environment has for it.
pub(in crate::check) struct RunTimeCompiler<'a> {
    pub(in crate::check) package: &'a Package,
    rules: Vec<(&'static CompilerRow, Option<OwnCompiler<'a>>)>,
}

impl CompilerKind {
    fn title(self) -> &'static str {
        match self {
            Self::Llvm => "LLVM",
            Self::Nvcc => "nvcc",
            Self::Nvjitlink => "nvJitLink",
            Self::Nvrtc => "NVRTC",
            Self::Ptxas => "ptxas",
            Self::Nvvm => "NVVM",
        }
    }

    /// `None` unless agents report it as a library.
    fn library(self) -> Option<ReportedLibrary> {
        ReportedLibrary::named(self.title())
    }
}

impl<'a> RunTimeCompiler<'a> {
    pub(in crate::check) fn all_of(environment: &Environment<'a>) -> Vec<Self> {
        if environment.is_for_cpu()
            || environment.vendors().is_some_and(|vendors| !vendors.contains(&Vendor::Nvidia))
        {
            return Vec::new();
        }
        let of_package = |package: &'a Package| {
            // numba-cuda takes the place of Numba's own target.
            let is_replaced = environment
                .packages
                .iter()
                .any(|other| other.name.as_str() == format!("{}-cuda", package.name));
            let has_file = |pattern: &Text| {
                let mut own = environment.files.iter().filter(|(_, owner)| *owner == Some(package));
                own.any(|(binary, _)| matches_path(pattern.as_str(), binary.name.as_str()))
            };
            let rules = compiler_rows(package)
                .filter(|row| !is_replaced && row.only_with.as_ref().is_none_or(has_file))
                .map(|row| (row, own_compiler(environment, package, row)));
            // Without a compiler of its own, an environment shows no wish to use an optional one.
            let rules = rules.filter(|(row, own)| own.is_some() || !row.is_optional).collect_vec();
            (!rules.is_empty()).then_some(Self { package, rules })
        };
        environment.packages.iter().copied().filter_map(of_package).collect()
    }

    pub(in crate::check) fn is_optional(&self) -> bool {
        self.rules.iter().all(|(row, _)| row.is_optional)
    }

    pub(in crate::check) fn may_use_node(&self) -> bool {
        self.rules.iter().any(|(row, own)| own.is_none() && row.compiler != CompilerKind::Llvm)
    }

    /// `None` if it compiles nothing for this device.
    pub(in crate::check) fn judge(
        &self,
        device: &CheckedDevice,
        surroundings: Surroundings<'_>,
    ) -> Option<Judgement> {
        let capability = device.capability.nvidia()?;
        let mut rules =
            self.rules.iter().filter(|(row, _)| is_for_gpu(row.gpus.as_ref(), &device.capability));
        let (row, own) = rules.clone().find(|(_, own)| own.is_some()).or_else(|| rules.next())?;
        if let Some(newest) = row.newest_gpu.filter(|newest| *newest < capability) {
            let message =
                format!("It compiles its kernels at run time, for no compute capability above {newest}");
            let later = LibraryFix::Install(format!("a later release of {}", self.package.name));
            return Some(Judgement::fails(Code::CompilerLacksDevice, message).fix(later));
        }
        if row.compiler == CompilerKind::Llvm {
            let message =
                "It compiles its kernels at run time with its own LLVM, to PTX that the driver compiles";
            return Some(Judgement::new(Verdict::Jit, message, None));
        }
        let version = match own {
            Some(own) => own.version.as_ref(),
            None => self.on_node(row.compiler, surroundings),
        };
        let title = row.compiler.title();
        let Some(toolkit) = version.and_then(LibraryVersion::toolkit) else {
            let doubt = || self.without_version(row.compiler, own.is_some(), surroundings);
            return Some(self.beyond_its_major(row, capability).unwrap_or_else(doubt));
        };
        let owner = own.as_ref().and_then(|own| own.owner);
        let source = owner
            .map_or_else(|| format!("the {}'s", surroundings.noun()), |owner| format!("{}'s", owner.name));
        let compilation = Compilation {
            row,
            toolkit,
            owner,
            package: self.package,
            compiler: format!("{source} {title} {toolkit}"),
        };
        Some(compilation.judge(capability, device.driver.as_ref()))
    }

    /// The failure, if no compiler of the CUDA major in the package's name would do.
    fn beyond_its_major(&self, row: &CompilerRow, device: Capability) -> Option<Judgement> {
        let major = cuda_major_in_name(self.package)?;
        let toolkits = || tables().toolkits().filter(|toolkit| toolkit.major == major);
        let newest = toolkits().next_back()?;
        // The newest major may yet get a release that knows the GPU.
        let is_open = Toolkit::newest_known().is_some_and(|known| known.major == major)
            && tables().target(device.plain()).is_none();
        if is_open || toolkits().any(|toolkit| can_serve(row, toolkit, device)) {
            return None;
        }
        let message = format!(
            "It compiles its kernels at run time, and no {} of CUDA {major} can name compute capability {device}",
            row.compiler.title()
        );
        let build = LibraryFix::Install(format!("its build for {}", toolkits_with(device, newest)));
        Some(Judgement::fails(Code::CompilerLacksDevice, message).fix(build))
    }

    fn on_node<'s>(
        &self,
        kind: CompilerKind,
        Surroundings { stack, environment, .. }: Surroundings<'s>,
    ) -> Option<&'s LibraryVersion> {
        let libraries = stack
            .libraries_in(environment)
            .filter(|library| kind.library().is_some_and(|own| library.is_a(own)));
        let is_tool = |name: &str, place: &str| {
            kind.library().is_none() && name.eq_ignore_ascii_case(kind.title()) && place == environment
        };
        let tools =
            stack.compilers.iter().filter(|tool| is_tool(tool.name.as_str(), tool.environment.as_str()));
        let versions = libraries
            .filter_map(|library| library.version.as_ref())
            .chain(tools.filter_map(|tool| tool.version.as_ref()));
        versions.filter(|version| has_major_of(self.package, version)).max()
    }

    fn without_version(&self, kind: CompilerKind, is_own: bool, surroundings: Surroundings<'_>) -> Judgement {
        let (stack, place) = (surroundings.stack, surroundings.noun());
        let title = kind.title();
        let install = LibraryFix::Install(format!("{title} into the environment"));
        let is_on_node = stack.libraries.iter().flatten().any(|library| {
            kind.library().is_some_and(|own| library.is_a(own))
                && library.version.as_ref().is_none_or(|own| has_major_of(self.package, own))
        });
        if is_own {
            Judgement::unknown(
                Code::LibrariesUnknown,
                format!("It compiles at run time, with a {title} of unknown version"),
            )
        } else if kind.library().is_some()
            && self.package.is_installed
            && stack.libraries.is_some()
            && !is_on_node
        {
            let message = format!(
                "It compiles at run time with {title}, which neither the environment nor the {place} has"
            );
            Judgement::fails(Code::LibraryMissing, message).fix(install)
        } else {
            let message = format!(
                "It compiles at run time with {title}, which the environment lacks; the {place}'s is unknown"
            );
            Judgement::unknown(Code::LibrariesUnknown, message).fix(install)
        }
    }
}

fn has_major_of(package: &Package, version: &LibraryVersion) -> bool {
    cuda_major_in_name(package).is_none_or(|major| u32::from(major) == version.major())
}

/// The package's own copy first, and else the newest that suits it.
fn own_compiler<'a>(
    environment: &Environment<'a>,
    package: &Package,
    row: &CompilerRow,
) -> Option<OwnCompiler<'a>> {
    let version_of = |binary: &Binary, owner| {
        binary.compiler_version.clone().or_else(|| Some(library_version(binary, owner)?.1))
    };
    let may_be_compiler = |binary: &Binary| binary.soname.is_some() || binary.compiler_version.is_some();
    let files = environment.files.iter().filter(|(binary, _)| {
        may_be_compiler(binary) && matches_path(row.files.as_str(), binary.name.as_str())
    });
    let compilers = files.map(|&(binary, owner)| OwnCompiler { version: version_of(binary, owner), owner });
    let suiting =
        compilers.filter(|own| own.version.as_ref().is_none_or(|version| has_major_of(package, version)));
    suiting.max_by_key(|own| (own.owner == Some(package), own.version.clone()))
}

/// Whether a compiler names the GPU, or the package then asks it for code that serves.
fn can_serve(row: &CompilerRow, toolkit: Toolkit, device: Capability) -> bool {
    let is_newer = tables().target(device.plain()).is_none_or(|target| toolkit < target.first_toolkit);
    let knows_major = || !lacks_target(toolkit, Capability { minor: 0, ..device }) && !device.is_tegra();
    let falls_back = row.fallback == Fallback::Ptx || (row.fallback == Fallback::Cubin && knows_major());
    !lacks_target(toolkit, device) || (is_newer && falls_back)
}

/// One package with one compiler.
struct Compilation<'a> {
    row: &'a CompilerRow,
    toolkit: Toolkit,
    package: &'a Package,
    owner: Option<&'a Package>,
    /// For a person.
    compiler: String,
}

impl Compilation<'_> {
    fn judge(&self, device: Capability, driver: Option<&CudaDriver>) -> Judgement {
        let compiler = &self.compiler;
        let is_unnamed = lacks_target(self.toolkit, device);
        if !can_serve(self.row, self.toolkit, device) {
            let message = format!(
                "It compiles its kernels at run time, and {compiler} cannot name compute capability {device}"
            );
            return Judgement::fails(Code::CompilerLacksDevice, message)
                .fix(self.install(&toolkits_with(device, self.toolkit)));
        }
        let Some(driver) = driver else {
            let message = "It compiles its kernels at run time, and the driver is unknown";
            return Judgement::unknown(Code::DriverUnknown, message).fix(Fix::ReportDriver);
        };
        let is_ptx = self.row.output == CompilerOutput::Ptx;
        let isa = tables().highest_isa(self.toolkit.level(), None);
        let loads = |driver: &CudaDriver| {
            if is_ptx { driver.reads(isa, None).is_ok() } else { driver.runs(self.toolkit) }
        };
        if loads(driver) {
            let for_older_gpu = if is_ptx { Verdict::Jit } else { Verdict::Compatible };
            let (verdict, how) =
                if is_unnamed { (for_older_gpu, ", for an older GPU") } else { (Verdict::Native, "") };
            return Judgement::new(
                verdict,
                format!("It compiles its kernels at run time with {compiler}{how}"),
                None,
            );
        }
        let host = NvidiaHost { devices: &[device], driver: Some(driver), is_tegra: device.is_tegra() };
        let upgrade =
            DriverUpgrade::least(host, self.toolkit, |_, driver| loads(driver)).map(Fix::UpgradeDriver);
        if is_ptx {
            let message = format!(
                "It compiles its kernels at run time, and {compiler} writes PTX that is too new for the driver"
            );
            let older = self.install(&format!("CUDA {} or earlier", driver.level));
            return Judgement::fails(Code::PtxTooNew, message).fixes(upgrade.into_iter().chain([older]));
        }
        let message = format!(
            "It compiles its kernels at run time, and the driver does not load the cubins of {compiler}"
        );
        let fixes = upgrade.into_iter().chain([Fix::InstallBuildForCuda(driver.level.major)]);
        Judgement::fails(Code::DriverTooOld, message)
            .fixes(fixes)
            .summarized(needs_newer_driver(self.toolkit))
    }

    /// `toolkits` is such as `CUDA 12.8 or later`.
    fn install(&self, toolkits: &str) -> Fix {
        let title = self.row.compiler.title();
        let what = match self.owner {
            Some(owner) if owner == self.package => {
                format!("a release of {} whose {title} is of {toolkits}", owner.name)
            }
            Some(owner) => format!("the {} of {toolkits}", owner.name),
            None => format!("the {title} of {toolkits}"),
        };
        LibraryFix::Install(what).into()
    }
}
