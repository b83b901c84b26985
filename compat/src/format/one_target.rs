//! The dialects that emit one PTX for all devices.

use itertools::Itertools;

use super::writer::Writer;
use super::{Format, Refusal, rust_baseline};
use crate::code::Code;
use crate::finding::{Fix, RequestFix};
use crate::gpu::{CudaDriver, Llvm, PtxIsa, PtxTarget, Toolkit, tables};
use crate::plan::{Build, Group};
use crate::toolchain::{Features, common_ptx};

pub(super) fn write(writer: &mut Writer, format: Format, build: &Build) -> Result<String, Refusal> {
    if format == Format::Nvrtc {
        let needs_toolkit =
            "NVRTC cannot lower its PTX ISA, so the format nvrtc needs toolkit: the version of your NVRTC.";
        let toolkit =
            writer.query.toolkit.ok_or_else(|| Refusal::new(Code::ToolkitRequired, needs_toolkit))?;
        check_toolkit_isa(toolkit, build.groups.iter())?;
        // NVRTC is no LLVM release, whatever the query says of the rest of the build.
        let (target, _) = one_ptx(writer, build, None)?;
        return Ok(format!("--gpu-architecture={target}"));
    }
    // llc only warns of a processor or ISA that it lacks, and then writes nonsense, so one that no LLVM has is
    // never named.
    let (PtxTarget(target), isa) = one_ptx(writer, build, writer.query.llvm.or(Llvm::newest_known()))?;
    if format == Format::Rustc {
        rust_baseline::check(writer, build, target, isa)?;
    }
    if writer.query.llvm.is_none() {
        let for_isa = tables().isa(isa).and_then(|row| row.first_llvm);
        if let Some(needed) = for_isa.max(tables().target(target).and_then(|row| row.first_llvm)) {
            writer.warn(
                Code::LlvmAssumed,
                format!("These flags need LLVM {needed} or later; state yours with llvm"),
            );
        }
    }
    let isa = isa.llvm_feature();
    Ok(match format {
        Format::Rustc => format!("-Ctarget-cpu={target} -Ctarget-feature={isa}"),
        _ => format!("-march=nvptx64 -mcpu={target} -mattr={isa}"),
    })
}

fn one_ptx(writer: &Writer, build: &Build, llvm: Option<Llvm>) -> Result<(PtxTarget, PtxIsa), Refusal> {
    let query = writer.query;
    let mut devices = build
        .groups
        .iter()
        .filter_map(|group| Some((group.capability.nvidia()?, group.highest_isa())))
        .collect_vec();
    // `portable_ptx` also reaches nodes that no cubin build covers, so stay within it unless one build was picked.
    if let Some(portable) = writer.plan.portable_ptx
        && query.build.is_none()
        && query.features() == Features::Baseline
    {
        devices.push((portable.target.0.capability, portable.isa));
    }
    let ptx = common_ptx(&devices, query.toolkit, llvm, query.features());
    let target_and_isa = ptx.and_then(|ptx| Some((ptx.target, ptx.isa?)));
    target_and_isa.ok_or_else(|| no_portable_ptx(build, query.features()))
}

fn no_portable_ptx(build: &Build, features: Features) -> Refusal {
    let refusal = |cause: String| Refusal::new(Code::NoPortablePtx, cause);
    let narrow = Fix::from(RequestFix::NarrowSelector);
    let unknown = describe(build.groups.iter().filter(|group| group.driver_cuda.is_none()));
    let all = describe(build.groups.iter());
    if !unknown.is_empty() {
        refusal(format!("An unknown driver may not be able to read PTX: {unknown}."))
            .fixes([Fix::ReportDriver, narrow])
    } else if features == Features::Baseline {
        refusal(format!("No one PTX suits these tools and {all}."))
            .fixes([narrow, RequestFix::ChangeTools.into()])
    } else {
        refusal(format!("No one target has the features asked for on {all}."))
            .fixes([narrow, RequestFix::UseBaseline.into()])
    }
}

/// nvcc and NVRTC always write their toolkit's ISA, whatever `llvm` would let a plan use.
pub(super) fn check_toolkit_isa<'a>(
    toolkit: Toolkit,
    groups: impl Iterator<Item = &'a Group>,
) -> Result<(), Refusal> {
    let isa = tables().highest_isa(toolkit.level(), None).filter(|_| tables().knows_level(toolkit.level()));
    let reads = |driver: CudaDriver| driver.reads(isa, Some(toolkit)).is_ok();
    let groups = groups.filter(|group| group.driver().is_some_and(|driver| !reads(driver))).collect_vec();
    if groups.is_empty() {
        return Ok(());
    }
    let too_old = describe(groups.iter().copied());
    let cause = format!("Some drivers cannot read the PTX that nvcc and NVRTC {toolkit} write: {too_old}.");
    Err(Refusal::new(Code::PtxTooNew, cause)
        .fixes_on(groups, [Fix::UseOlderToolkit, Fix::UpgradeToAnyNewerDriver]))
}

fn describe<'a>(groups: impl Iterator<Item = &'a Group>) -> String {
    let describe = |group: &Group| match group.driver() {
        Some(CudaDriver { measured_isa: Some(isa), .. }) => {
            format!("{} under a driver that read up to ISA {isa} ({})", group.capability, group.nodes)
        }
        Some(driver) => format!("{} under CUDA {} ({})", group.capability, driver.level, group.nodes),
        None => format!("{} ({})", group.capability, group.nodes),
    };
    groups.map(describe).join("; ")
}
