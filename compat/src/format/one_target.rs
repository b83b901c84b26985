//! The dialects that emit one PTX for all devices.

use itertools::Itertools;

use super::{Format, Refusal, Writer};
use crate::load::CudaDriver;
use crate::plan::{Build, Features, Group, common_ptx};
use crate::tables::tables;
use crate::target::PtxTarget;
use crate::version::{Llvm, PtxIsa, Toolkit};

pub(super) fn write(writer: &mut Writer, format: Format, build: &Build) -> Result<String, Refusal> {
    if format == Format::Nvrtc {
        let needs_toolkit =
            "NVRTC cannot lower its PTX ISA, so the format nvrtc needs toolkit: the version of your NVRTC.";
        let toolkit = writer.query.toolkit.ok_or_else(|| Refusal::new("toolkit_required", needs_toolkit))?;
        check_toolkit_isa(toolkit, build.groups.iter())?;
        // NVRTC is no LLVM release, whatever the query says of the rest of the build.
        let (target, _) = one_ptx(writer, build, None)?;
        return Ok(format!("--gpu-architecture={target}"));
    }
    // llc only warns of a processor or ISA that it lacks, and then writes nonsense, so one that no LLVM has is
    // never named.
    let (PtxTarget(target), isa) = one_ptx(writer, build, writer.query.llvm.or(Llvm::newest_known()))?;
    if writer.query.llvm.is_none() {
        let for_isa = tables().isa(isa).and_then(|row| row.first_llvm);
        if let Some(needed) = for_isa.max(tables().target(target).and_then(|row| row.first_llvm)) {
            writer.warn(
                "llvm_assumed",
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
    let mut devices =
        build.groups.iter().filter_map(|g| Some((g.capability.nvidia()?, g.driver_cuda))).collect_vec();
    // `portable_ptx` also reaches nodes that no cubin build covers, so stay within it unless one build was picked.
    if let Some(portable) = writer.plan.portable_ptx
        && query.build.is_none()
        && query.features() == Features::Baseline
    {
        let level = portable.isa.and_then(|isa| tables().isa(isa)).map(|row| row.first_toolkit);
        devices.push((portable.target.0.capability, level));
    }
    let ptx = common_ptx(&devices, query.toolkit, llvm, query.features());
    ptx.and_then(|ptx| Some((ptx.target, ptx.isa?))).ok_or_else(|| {
        let unknown = describe(build.groups.iter().filter(|group| group.driver_cuda.is_none()));
        let all = describe(build.groups.iter());
        let detail = if !unknown.is_empty() {
            format!("An unknown driver is not trusted with PTX: {unknown}. Report it, or narrow the selector.")
        } else if query.features() == Features::Baseline {
            format!("No one PTX suits these tools and {all}. Narrow the selector, or change toolkit or llvm.")
        } else {
            format!("No one target has the features asked for on {all}. Narrow the selector, or use features=baseline.")
        };
        Refusal::new("no_portable_ptx", detail)
    })
}

/// nvcc and NVRTC always write their toolkit's ISA, whatever `llvm` would let a plan use.
pub(super) fn check_toolkit_isa<'a>(
    toolkit: Toolkit,
    groups: impl Iterator<Item = &'a Group>,
) -> Result<(), Refusal> {
    let isa = tables().highest_isa(toolkit.level(), None).filter(|_| tables().knows_level(toolkit.level()));
    let reads = |level| CudaDriver { level, version: None }.reads(isa, Some(toolkit)).is_ok();
    let too_old = describe(groups.filter(|group| group.driver_cuda.is_some_and(|level| !reads(level))));
    if too_old.is_empty() {
        return Ok(());
    }
    let detail = format!(
        "Some drivers cannot read the PTX that nvcc and NVRTC {toolkit} write: {too_old}. Use an older toolkit, or upgrade them."
    );
    Err(Refusal::new("ptx_too_new", detail))
}

fn describe<'a>(groups: impl Iterator<Item = &'a Group>) -> String {
    let describe = |group: &Group| match group.driver_cuda {
        Some(level) => format!("{} under CUDA {level} ({})", group.capability, group.nodes),
        None => format!("{} ({})", group.capability, group.nodes),
    };
    groups.map(describe).join("; ")
}
