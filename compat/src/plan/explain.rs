//! Why a device is left out of a build, or served less than fully.

use itertools::Itertools;

use super::node_kinds::NodeKind;
use super::toolkit_ranges::Toolkits;
use crate::code::Code;
use crate::finding::{Fix, Note, RequestFix};
use crate::gpu::{AnyTarget, Capability, CudaDriver, LoadError, Runs};
use crate::toolchain::{DriverUpgrade, Obstacle, Toolchain};

/// What stands between `toolchain` and `device`.
pub(super) fn obstacle(
    obstacle: Obstacle,
    kind: &NodeKind,
    device: Capability,
    toolchain: &Toolchain,
) -> Note {
    let level = kind.driver_level().map(|level| level.to_string()).unwrap_or_default();
    let major = toolchain.toolkit.major;
    let is_of_older_major = kind.driver_level().is_some_and(|level| level.major < major);
    let no_cubin = format!("{toolchain} has no cubin for compute capability {device}");
    let (code, message) = match obstacle {
        Obstacle::DeviceDropped => {
            (Code::DeviceDropped, format!("{toolchain} cannot build for compute capability {device}"))
        }
        Obstacle::FeatureUnavailable => (
            Code::FeatureUnavailable,
            format!(
                "{toolchain} has no target with the features asked for that runs on compute capability {device}"
            ),
        ),
        Obstacle::NoCubin => (Code::NoKernelImage, format!("{no_cubin}, and the build has no PTX")),
        Obstacle::DriverTooOld if is_of_older_major => (
            Code::DriverTooOld,
            format!("A driver from before CUDA {major} cannot run what CUDA {major} builds"),
        ),
        Obstacle::DriverTooOld => (
            Code::DriverTooOld,
            format!("A driver that provides CUDA {level} cannot run what CUDA {} builds", toolchain.toolkit),
        ),
        Obstacle::PtxTooNew => {
            let measured = kind.driver.as_ref().filter(|driver| driver.measured_isa.is_some());
            let driver = measured.map_or_else(|| format!("a CUDA {level} driver"), CudaDriver::as_ptx_reader);
            (Code::PtxTooNew, format!("{no_cubin}, and its PTX is too new for {driver}"))
        }
        Obstacle::DriverUnknown => {
            (Code::DriverUnknown, format!("{no_cubin}, and an unknown driver may not be able to read PTX"))
        }
    };
    Note::new(code, message)
}

/// Why no toolkit that the plan may use serves `device`, with the fixes that would make one do so.
pub(super) fn unserved(kind: &NodeKind, device: Capability, toolkits: &Toolkits) -> Note {
    let candidates = toolkits.candidates();
    let failure =
        |toolchain| Toolchain::serve(toolchain, device, kind.driver.as_ref()).err().zip(Some(toolchain));
    let failures = candidates.iter().rev().filter_map(failure);
    // Of several toolkits, the one that fails on the driver alone came closest.
    let closest =
        failures.min_by_key(|(cause, _)| !matches!(cause, Obstacle::DriverTooOld | Obstacle::PtxTooNew));
    let Some((cause, toolchain)) = closest else { return no_common_toolkit(kind) };

    let mut fixes = Vec::new();
    match cause {
        Obstacle::NoCubin => fixes.push(RequestFix::AllowPtx.into()),
        Obstacle::DriverUnknown => fixes.push(Fix::ReportDriver),
        _ => {
            let upgrade = DriverUpgrade::least(kind.host(), toolchain.toolkit, |devices, driver| {
                candidates.iter().any(|candidate| candidate.serves_all(devices, Some(driver)))
            });
            fixes.extend(upgrade.map(Fix::UpgradeDriver));
        }
    }
    if let Some(range) = toolkits.recommended(kind) {
        let ends = toolkits.ends(&range);
        fixes.push(Fix::BuildApart(ends.min..=ends.max));
    }
    if fixes.is_empty() {
        fixes.push(Fix::SetNodesAside);
    }
    obstacle(cause, kind, device, toolchain).fixes(fixes)
}

pub(super) fn no_common_toolkit(kind: &NodeKind) -> Note {
    let devices = kind.devices.iter().join(" and ");
    let message = format!("No one toolkit serves compute capabilities {devices} in one node");
    Note::new(Code::NoCommonToolkit, message).fixes([Fix::SeparateGpus, Fix::SetNodesAside])
}

pub(super) fn does_not_load(device: Capability, error: LoadError) -> Note {
    Note::new(Code::NoKernelImage, format!("The build does not load on compute capability {device}: {error}"))
}

/// The ways in which `toolchain` serves a kind less than fully.
pub(super) fn compromises(kind: &NodeKind, toolchain: &Toolchain) -> Vec<Note> {
    let fallbacks = kind.devices.iter().filter_map(|device| fallback(kind, *device, toolchain));
    fallbacks.chain(cubins_only(kind, toolchain)).collect()
}

fn fallback(kind: &NodeKind, device: Capability, toolchain: &Toolchain) -> Option<Note> {
    let loaded = toolchain.serve(device, kind.driver.as_ref()).ok()?;
    let lacks = format!("{toolchain} has no target for compute capability {device}");
    let image = AnyTarget::from(loaded.image);
    match loaded.runs {
        Runs::Compatible => {
            Some(Note::new(Code::RunsCompatible, format!("{lacks}, which runs a lower minor's cubin")))
        }
        Runs::Jit => {
            Some(Note::new(Code::RunsJit, format!("{lacks}, whose driver compiles {image} at start-up")))
        }
        Runs::Native | Runs::Unrecognized => None,
    }
}

fn cubins_only(kind: &NodeKind, toolchain: &Toolchain) -> Option<Note> {
    let toolkit = toolchain.toolkit;
    let level = kind.driver_level().filter(|level| *level < toolkit.level())?;
    let message = format!(
        "A driver that provides CUDA {level} loads the cubins of CUDA {toolkit}, but no PTX of a newer ISA than its own"
    );
    let upgrade = DriverUpgrade::to_match(kind.host(), toolkit);
    Some(Note::new(Code::MinorVersionCompatibility, message).fixes(upgrade.map(Fix::UpgradeDriverForJit)))
}
