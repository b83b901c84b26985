//! The words for each fix, as a clause. A parameter stays data, because each program spells it in its own way.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::{BuildChange, ContainerFix, Fix, LibraryFix, Phrase, RequestFix, Suits};
use crate::gpu::{AnyTarget, GpuCapability, Toolkit};
use crate::toolchain::DriverUpgrade;

impl Fix {
    pub(crate) fn phrase(&self) -> Phrase {
        let clause = match self {
            Self::Request(fix) => return request_fix(fix),
            Self::Library(fix) => library_fix(fix),
            Self::Container(fix) => container_fix(fix),
            Self::Build(change) => build_change(change),

            Self::AddNodes => "run gpufleet-agent on a GPU host, or import an inventory".into(),
            Self::RunAgent => "run gpufleet-agent on it".into(),
            Self::RestartAgent => "restart the agent, or retire the node if it is gone".into(),
            Self::ConfirmRetirement => "if they will not come back, run `gpufleet nodes retire --selector gpufleet/retirement-held`".into(),
            Self::GiveOwnIds => "give each host an --id of its own, and retire the nodes that are gone".into(),
            Self::WaitForAgents => "wait for the agents to report, and repeat the imports that were made since the backup".into(),
            Self::ResolveReportedProblems => "fix what `gpufleet problems` lists for these nodes".into(),
            Self::ReportCapability => "report its capability (with gpufleet-agent, or with --gpu NAME=CAPABILITY on its file)".into(),
            Self::ReportDriver => "report the driver's version (with gpufleet-agent, or with --driver VERSION on its file)".into(),
            Self::ReportAmdFeatures => "report the device's whole target id".into(),
            Self::SetNodesAside => "leave the nodes out with a selector or the label gpufleet/ignore".into(),
            Self::KeepLabels(keys) => {
                format!("if an imported file has it, read that file with --keep-label {}", keys.iter().join(","))
            }

            Self::SeparateGpus => "move the GPUs to separate nodes".into(),
            Self::UseOpenModule => "install the open kernel module, such as the package nvidia-open, and reboot".into(),
            Self::SeparateGpusForOpenModule => {
                "install the open kernel module, and move the GPUs before Turing, which it cannot drive, to another node".into()
            }
            Self::UseDriverBranch(branch) => format!("use a driver of branch {branch}"),
            Self::UseDriverFrom(level) => format!("use a driver that provides CUDA {level} or later"),
            Self::UpgradeDriver(upgrade) => driver_upgrade(upgrade),
            Self::StayWithinBranch(last, devices) => {
                format!("on nodes with compute capability {}, use no driver branch after {last}", devices.iter().join(" or "))
            }
            Self::UpgradeToAnyNewerDriver => "upgrade the driver".into(),
            Self::UpgradeDriverForJit(upgrade) => {
                format!("if your code compiles PTX at run time, {}", driver_upgrade(upgrade))
            }
            Self::UpgradeDriverFor(toolkit, upgrade) => {
                format!("for CUDA {toolkit}, {}", driver_upgrade(upgrade))
            }
            Self::Unblock(toolkit, Some(upgrade)) => {
                format!("to use CUDA {toolkit}, {}", driver_upgrade(upgrade))
            }
            Self::Unblock(toolkit, None) => {
                format!("to use CUDA {toolkit}, retire these nodes or give them a build of their own")
            }
            Self::CheckJitCompiler => {
                "check that libnvidia-ptxjitcompiler is of the driver's version; if so, upgrade gpufleet"
                    .into()
            }
            Self::RepairJitCompiler => "install the libnvidia-ptxjitcompiler of the driver's version".into(),
            Self::OverrideGfxVersion(version) => {
                format!("try HSA_OVERRIDE_GFX_VERSION={version}, which is unsupported by AMD")
            }
            Self::HideAmdGpu(processor) => {
                format!("if the program does not need the {processor}, leave it out of HIP_VISIBLE_DEVICES")
            }

            Self::InstallBuildForCuda(major) => format!("install a build for CUDA {major}"),
            Self::InstallBuildWith(device, toolkits) => build_with(device, toolkits.as_deref()),
            Self::NoDriverHelps(device, toolkits) => {
                format!("no driver helps; {}", build_with(device, toolkits.as_deref()))
            }
            Self::InstallPrebuilt { package, command, suits } => {
                format!("{}, make a new environment with `{command}`", for_nodes(package, *suits))
            }
            Self::InstallForHost(arch) => format!("install the packages' builds for {arch} on those hosts"),
            Self::Require(requirement) => format!("install '{requirement}'"),
            Self::IfOwnWheel(fix) => return Phrase::of("if you build this wheel, ").then(fix.phrase()),
            Self::ExtendLibraryPath(folder) => format!("add {folder} to LD_LIBRARY_PATH"),

            Self::Rebuild(range, None) => format!("build with {}", toolkits(range)),
            Self::Rebuild(range, Some(change)) => {
                format!("build with {} and {}", toolkits(range), build_change(change))
            }
            Self::BuildApart(range) => format!("build for these nodes with {}", toolkits(range)),
            Self::AddHostBuild(arch) => format!("add the build for {arch}"),
            Self::AddCubin => "add a cubin for the device".into(),
            Self::BuildWithoutAmdFeatures => "build without stating xnack and sramecc".into(),
            Self::CompressForSpeed => "build with --compress-mode=speed".into(),
            Self::LowerIsa(isa) => format!("write the PTX in ISA {isa} or lower"),
            Self::UseOlderToolkit => "use an older toolkit".into(),
            Self::UseToolkitWithCubin => "use a toolkit that has a cubin for these GPUs".into(),
            Self::UseNewerToolkit(needed) => {
                format!(
                    "it would need {needed} instead, which this toolkit cannot build; use a newer toolkit"
                )
            }

            Self::UpgradeGpufleet => "upgrade gpufleet".into(),
            Self::ReportWrongTables => "upgrade gpufleet, and report a bug if this continues".into(),
        };
        Phrase::of(clause)
    }
}

fn request_fix(fix: &RequestFix) -> Phrase {
    use RequestFix::*;
    match fix {
        ReviewFilters => {
            Phrase::of("check selector, vendor, host_arch and seen_within against the list of nodes")
        }
        NarrowSelector => Phrase::of("narrow the selector"),
        OnlyHostsOf(arch) => Phrase::of("check only the hosts of ").parameter("host_arch", arch),
        OnlyNvidia => Phrase::of("ask for the NVIDIA GPUs alone, with ").parameter("vendor", "nvidia"),
        StateToolkit => Phrase::of("state the toolkit"),
        ChooseOtherToolkit => Phrase::of("choose another toolkit, or leave these nodes out with a selector"),
        AskForNewerToolkit(newest) => Phrase::of(format!(
            "ask for a toolkit up to {newest} (these nodes load its cubins, but not its PTX)"
        )),
        ChangeTools => Phrase::of("change toolkit or llvm"),
        StateLlvm => Phrase::of("state your clang's version with llvm"),
        ChooseBuild(builds) => {
            Phrase::of("choose one with ").parameter("build", "NAME").text(format!(": {builds}"))
        }
        UseBaseline => Phrase::of("use ").parameter("features", "baseline"),
        UseNativeCoverage => Phrase::of("if so, use ").parameter("coverage", "native"),
        AllowPtx => Phrase::of("allow PTX with ").parameter("ptx", "highest"),
        AllowPartial => {
            Phrase::of("use ").parameter("allow_partial", true).text(" if the program never uses them there")
        }
        AllowIncomplete => Phrase::of("to build anyway, set ").parameter("allow_incomplete", true),
        AllowStale => Phrase::of("to use that answer anyway, set ").parameter("allow_stale", true),
        CheckByTargets => Phrase::of("check the build by its targets and toolkit instead"),
        CheckLinkedFile => {
            Phrase::of("check the file that this one is linked into, or add machine code for the device")
        }
        CheckUnpacked => Phrase::of("repair, unpack or exclude it, or accept file_unread in a policy"),
        CheckAfterInstall => Phrase::of("confirm it with `gpufleet check` on your environment or image"),
        ListSlurmNodes => Phrase::of("run `gpufleet place` where sinfo is, or with --slurm-nodes FILE"),
        CorrectPolicy => Phrase::of("correct the entry, or remove it"),
        CheckEnvironment(name) => Phrase::of(format!("check the environment {name}")),
    }
}

fn build_with(device: &GpuCapability, toolkits: Option<&str>) -> String {
    let toolkits = toolkits.map(|toolkits| format!(", which needs {toolkits}")).unwrap_or_default();
    format!("install a release or build that has code for {device}{toolkits}")
}

fn for_nodes(what: &str, suits: Suits) -> String {
    match suits {
        Suits::All => format!("for a {what} that suits all checked nodes"),
        Suits::AllKnown => {
            format!("for a {what} that suits the checked nodes whose GPUs and driver are known")
        }
        Suits::OnlyFailing => format!("no one {what} suits all checked nodes; for these nodes"),
    }
}

fn library_fix(fix: &LibraryFix) -> String {
    match fix {
        LibraryFix::Install(library) => format!("install {library}"),
        LibraryFix::UsePtxasOf(toolkits) => format!(
            "install the ptxas of {toolkits}; for Triton, point TRITON_PTXAS_PATH and TRITON_PTXAS_BLACKWELL_PATH at it"
        ),
        LibraryFix::InstallMatchingHeaders => "install headers and library of one version".into(),
        LibraryFix::AskForCubins => "make it compile to cubins".into(),
        LibraryFix::AvoidOlderCopy(path) => format!("keep programs from loading the older copy, {path}"),
        LibraryFix::RemoveOlderCopyFromPath => "take the older copy off LD_LIBRARY_PATH".into(),
        LibraryFix::RemoveOlderFolderFromPath => "take the older copy's folder off LD_LIBRARY_PATH".into(),
        LibraryFix::FromTable(words) => (*words).into(),
    }
}

fn container_fix(fix: &ContainerFix) -> String {
    match fix {
        ContainerFix::UseOlderBase => "use a base image for an older CUDA".into(),
        ContainerFix::UseBase(image, Suits::OnlyFailing) => {
            format!(
                "no one base image suits all checked nodes without cuda-compat; for these nodes, use {image}"
            )
        }
        ContainerFix::UseBase(image, suits) => format!("{}, use {image}", for_nodes("base image", *suits)),
        ContainerFix::AvoidCudaCompat(image) => format!("if you do not want cuda-compat, use {image}"),
        ContainerFix::Correct(variable) => format!("change the image's {variable}"),
        ContainerFix::TakeOffLibraryPath(folder) => format!("take {folder} off the image's LD_LIBRARY_PATH"),
        ContainerFix::RemoveLibcuda(folder) => format!("remove the libcuda in {folder} from the image"),
        ContainerFix::TakeOutOfLoaderCache(file) => {
            format!("remove {file}, or the link or line of ld.so.conf that leads to it")
        }
        ContainerFix::AddLink(name) => format!("add a link {name} beside it"),
        ContainerFix::MatchLibcuda(version) => format!("upgrade the driver to {version} or later"),
        ContainerFix::LabelRuntime => {
            "if CDI or Apptainer starts it, label the nodes gpufleet/container-runtime=cdi or =apptainer"
                .into()
        }
        ContainerFix::ReportBrand => "run gpufleet-agent on the nodes, or give their GPUs' full names".into(),
        ContainerFix::ReadPlatform => {
            "check the image in its registry and without --platform, or save it with all its platforms".into()
        }
        ContainerFix::Exclude(folder) => format!("if no job uses it, leave it out with --exclude {folder}"),
    }
}

fn build_change(change: &BuildChange) -> String {
    match change {
        BuildChange::CompileFor(target @ AnyTarget::Cubin(_)) => {
            format!("compile it with -cubin -arch={target}")
        }
        BuildChange::CompileFor(target) => format!("compile it with -ptx -arch={target}"),
        BuildChange::Gencode { source, target, replaces } => {
            add_flag(&format!("-gencode=arch={source},code={target}"), replaces.as_slice())
        }
        BuildChange::OffloadArch { processor, replaces } => {
            add_flag(&format!("--offload-arch={processor}"), replaces)
        }
    }
}

fn add_flag(flag: &str, replaces: &[impl std::fmt::Display]) -> String {
    match replaces {
        [] => format!("add {flag}"),
        targets => format!("replace {} with {flag}", targets.iter().join(" and ")),
    }
}

fn driver_upgrade(upgrade: &DriverUpgrade) -> String {
    let level = upgrade.level();
    match upgrade.version() {
        Some(version) => format!("upgrade the driver to {version} or later"),
        None if upgrade.is_tegra => {
            format!("move to a JetPack with CUDA {level} or later, if the module has one")
        }
        None => format!("upgrade to a driver that provides CUDA {level}"),
    }
}

fn toolkits(range: &RangeInclusive<Toolkit>) -> String {
    format!("CUDA {}", [range.start(), range.end()].iter().dedup().join(" to "))
}
