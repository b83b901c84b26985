//! One step of the self-test on one GPU, as its child process performs it.

use std::path::{Path, PathBuf};

use gpufleet_compat::internal::ReportedLibrary;
use gpufleet_compat::{AnyTarget, Capability, GpuCapability, PtxIsa, Target};
use serde::{Deserialize, Serialize};

use crate::bindings::gpu::{Gpu, GpuAccess, GpuModule};
use crate::bindings::rtc::{Rtc, RtcError, RtcFlavour, RtcProgram};

/// A template, so that the step also needs a lowered name.
const SOURCE: &str = "template <unsigned STEP> __global__ void count(unsigned *out, unsigned seed) {
  out[threadIdx.x] = seed + threadIdx.x * STEP;
}";
const INSTANCE: &str = "count<3>";
/// The same kernel, which needs no compiler but the driver's.
const PTX_BODY: &str = ".address_size 64
.visible .entry count(.param .u64 out, .param .u32 seed) {
  .reg .u32 %r<3>;
  .reg .u64 %rd<2>;
  ld.param.u64 %rd0, [out];
  ld.param.u32 %r0, [seed];
  cvta.to.global.u64 %rd0, %rd0;
  mov.u32 %r1, %tid.x;
  mad.lo.u32 %r2, %r1, 3, %r0;
  mad.wide.u32 %rd1, %r1, 4, %rd0;
  st.global.u32 [%rd1], %r2;
  ret;
}
";
const INVALID_PTX: u32 = 218;
const UNSUPPORTED_PTX_VERSION: u32 = 222;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StepRequest {
    /// libcuda, or HIP's runtime.
    pub(crate) driver: PathBuf,
    pub(crate) pci_address: String,
    pub(crate) capability: GpuCapability,
    pub(crate) step: StepAction,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StepAction {
    Stream,
    Ptx,
    /// Its handle or, if it is a compiler, a kernel.
    Library(ReportedLibrary, PathBuf),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum StepOutcome {
    Passed,
    Compiled(AnyTarget),
    LoadedIsa(PtxIsa),
    Busy,
    NotShown,
}

impl StepRequest {
    pub(super) fn perform(&self) -> Result<StepOutcome, String> {
        let is_hip = matches!(self.capability, GpuCapability::Amd(_));
        let gpu = match Gpu::open(&self.driver, is_hip, &self.pci_address)? {
            GpuAccess::Ready(gpu) => gpu,
            GpuAccess::Busy => return Ok(StepOutcome::Busy),
            GpuAccess::NotShown => return Ok(StepOutcome::NotShown),
        };
        match (&self.step, &self.capability) {
            (StepAction::Stream, _) => gpu.create_and_destroy_stream().map(|()| StepOutcome::Passed),
            (StepAction::Ptx, GpuCapability::Nvidia(device)) => {
                highest_isa(&gpu, *device).map(StepOutcome::LoadedIsa)
            }
            (StepAction::Ptx, _) => Err("only NVIDIA's GPUs take PTX".into()),
            (
                StepAction::Library(library @ (ReportedLibrary::Nvrtc | ReportedLibrary::Hiprtc), path),
                device,
            ) => compile_and_run(&gpu, *library, path, device).map(StepOutcome::Compiled),
            (StepAction::Library(library, path), _) => {
                gpu.create_and_destroy_handle(*library, path).map(|()| StepOutcome::Passed)
            }
        }
    }
}

/// The seed is random, so that memory left by an earlier run cannot pass for the result.
fn run_and_check(gpu: &Gpu, module: GpuModule, kernel: &str) -> Result<(), String> {
    let seed = fastrand::u32(1..1 << 30);
    let values = gpu.run(module, kernel, seed)?;
    let is_right = (0..).zip(values).all(|(thread, value)| value == seed + thread * 3);
    if is_right { Ok(()) } else { Err("the kernel ran and gave a wrong result".into()) }
}

/// Starts far above the tables, which this is a check of.
fn highest_isa(gpu: &Gpu, device: Capability) -> Result<PtxIsa, String> {
    let target = device.plain();
    for (major, minor) in itertools::iproduct!((1..=15).rev(), (0..=15).rev()) {
        let isa = format!("{major}.{minor}");
        let ptx = format!(".version {isa}\n.target {target}\n{PTX_BODY}");
        match gpu.load(ptx.as_bytes())? {
            Ok(module) => {
                run_and_check(gpu, module, "count")?;
                return isa.parse().map_err(|error| format!("{error}"));
            }
            Err(INVALID_PTX | UNSUPPORTED_PTX_VERSION) => {}
            Err(status) => return Err(format!("loading PTX returned {status}")),
        }
    }
    Err(format!("the driver loads no PTX for {target}"))
}

/// A cubin where NVRTC can make one, since that loads also when NVRTC is newer than the driver.
fn nvrtc_target(named: &[Target], device: Capability) -> Result<AnyTarget, String> {
    // An old NVRTC does not tell its targets.
    if named.is_empty() {
        return Ok(AnyTarget::Ptx(device.plain().ptx()));
    }
    let best_cubin = named.iter().copied().filter(|target| target.loads_on(device)).max();
    if let Some(cubin) = best_cubin {
        return Ok(AnyTarget::Cubin(cubin));
    }
    let best_ptx = named.iter().map(|target| target.ptx()).filter(|ptx| ptx.compiles_for(device)).max();
    best_ptx.map(AnyTarget::Ptx).ok_or_else(|| format!("it has no target for {}", device.plain()))
}

fn compile_and_run(
    gpu: &Gpu,
    library: ReportedLibrary,
    path: &Path,
    device: &GpuCapability,
) -> Result<AnyTarget, String> {
    let rtc = Rtc::open(RtcFlavour::of(library), path).map_err(|error| error.to_string())?;
    let target = match device {
        GpuCapability::Nvidia(device) => nvrtc_target(&rtc.targets(), *device)?,
        other => other.to_string().parse().map_err(|error| format!("{error}"))?,
    };
    let mut program = rtc.create(SOURCE.as_bytes(), "count.cu").map_err(|error| error.to_string())?;
    let (code, kernel) = compile_kernel(&mut program, &target).map_err(|error| {
        let log = program.log().unwrap_or_default();
        format!("compiling for {target}: {error} {log}")
    })?;
    let loaded = gpu.load(&code)?;
    let module = loaded.map_err(|status| format!("loading its code for {target} returned {status}"))?;
    run_and_check(gpu, module, &kernel)?;
    Ok(target)
}

/// The code, and the kernel's name in it.
fn compile_kernel(program: &mut RtcProgram, target: &AnyTarget) -> Result<(Vec<u8>, String), RtcError> {
    program.add_name_expression(INSTANCE)?;
    program.compile(target, &[])?;
    let code = program.code(target)?;
    let kernel = program.lowered_name(INSTANCE)?;
    Ok((code, kernel))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvrtc_is_asked_for_the_best_image_that_it_can_name() {
        let named = ["sm_75", "sm_80", "sm_86"].map(|target| target.parse().unwrap());
        let target =
            |named, device: &str| nvrtc_target(named, device.parse().unwrap()).map(|t| t.to_string());
        assert_eq!(target(&named, "8.0").unwrap(), "sm_80");
        assert_eq!(target(&named, "8.9").unwrap(), "sm_86");
        assert_eq!(target(&named, "9.0").unwrap(), "compute_86");
        assert_eq!(target(&[], "7.0").unwrap(), "compute_70");
        assert_eq!(target(&named, "7.0").unwrap_err(), "it has no target for sm_70");
    }
}
