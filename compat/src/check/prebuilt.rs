//! Words a judgement for a package that others build: with a driver, another build or a version as its fix.

use super::device_load::CheckedDevice;
use super::environment::FileUse;
use super::judge::fails;
use super::judgement::Judgement;
use super::{Binary, Verdict};
use crate::code::Code;
use crate::finding::Fix;
use crate::gpu::{Capability, GpuCapability, Toolkit, Vendor};
use crate::libraries::{lacks_target, toolkits_with};
use crate::toolchain::{DriverUpgrade, NvidiaHost};

pub(super) fn needs_newer_driver(toolkit: Toolkit) -> String {
    format!("It is built with CUDA {}, which the nodes' driver is too old for", toolkit.major)
}

/// `may_be_own` keeps the compiler's flag as a last fix.
pub(super) fn for_prebuilt(
    judgement: Judgement,
    file: &FileUse<'_>,
    device: &CheckedDevice,
    may_be_own: bool,
) -> Judgement {
    let is_of_build = |fix: &&Fix| matches!(fix, Fix::Build(_) | Fix::Rebuild(..) | Fix::CompressForSpeed);
    let own_fix = judgement.fixes.iter().find(is_of_build).filter(|_| may_be_own).cloned();
    let mut judgement = match judgement.verdict {
        Verdict::Fails => failure(judgement, file, device),
        Verdict::Jit => judgement
            .fixes([])
            .summarized("The driver compiles some of its kernels from PTX, which slows the first start"),
        Verdict::Unknown => doubt(judgement),
        _ => judgement,
    };
    if let Some(fix) = own_fix.filter(|_| judgement.verdict != Verdict::Unknown) {
        judgement.fixes.add_alternatives(vec![Fix::IfOwnWheel(Box::new(fix))]);
    }
    judgement
}

fn doubt(judgement: Judgement) -> Judgement {
    let is_of_fleet =
        |fix: &&Fix| matches!(fix, Fix::ReportDriver | Fix::ReportAmdFeatures | Fix::UpgradeGpufleet);
    let fixes: Vec<_> = judgement.fixes.iter().filter(is_of_fleet).cloned().collect();
    match judgement.code {
        Some(Code::DriverUnknown) => {
            judgement.fixes(fixes).summarized("Whether it loads depends on the driver, which is unknown")
        }
        _ => judgement.fixes(fixes),
    }
}

fn failure(judgement: Judgement, file: &FileUse<'_>, device: &CheckedDevice) -> Judgement {
    let toolkit = newest_toolkit(file.binary);
    let capability = &device.capability;
    let Some((upgrade, toolkit)) = capability
        .nvidia()
        .zip(toolkit.or(Toolkit::newest_known()))
        .and_then(|(own, toolkit)| Some((least_driver(file, own, toolkit, device)?, toolkit)))
    else {
        return without_code(judgement, capability, toolkit);
    };
    let upgrade = Fix::UpgradeDriver(upgrade);
    let older_major =
        device.driver.as_ref().map(|driver| driver.level.major).filter(|major| *major < toolkit.major);
    match judgement.code {
        Some(Code::PtxTooNew) => {
            let summary = format!(
                "It has kernels with only PTX for compute capability {capability}, of a newer CUDA than the driver reads: CUDA error 222"
            );
            judgement.fixes([upgrade, Fix::InstallBuildWith(capability.clone(), None)]).summarized(summary)
        }
        Some(Code::CompressionUnsupported) => judgement
            .fixes([upgrade])
            .summarized("Its kernels are packed with zstd, which the nodes' driver cannot unpack"),
        _ => {
            let fixes = [upgrade].into_iter().chain(older_major.map(Fix::InstallBuildForCuda));
            Judgement { code: Some(Code::DriverTooOld), ..judgement }
                .fixes(fixes)
                .summarized(needs_newer_driver(toolkit))
        }
    }
}

fn newest_toolkit(binary: &Binary) -> Option<Toolkit> {
    let images = binary.code_for(Vendor::Nvidia).flat_map(|fatbin| &fatbin.images);
    images.filter_map(|image| image.toolkit).chain(binary.toolkit).max()
}

/// The oldest driver under which the whole file runs.
fn least_driver(
    file: &FileUse<'_>,
    capability: Capability,
    toolkit: Toolkit,
    device: &CheckedDevice,
) -> Option<DriverUpgrade> {
    let host = NvidiaHost {
        devices: &[capability],
        driver: device.driver.as_ref(),
        is_tegra: capability.is_tegra(),
    };
    DriverUpgrade::least(host, toolkit, |devices, driver| {
        let upgraded = |own: &Capability| {
            CheckedDevice::new(GpuCapability::Nvidia(*own), Some(driver.clone()), device.features)
        };
        devices.iter().all(|own| !fails(file.binary, file.loading(), &upgraded(own)))
    })
}

/// Whatever stops the file first under today's driver, no driver gives it code for the device.
fn without_code(judgement: Judgement, capability: &GpuCapability, toolkit: Option<Toolkit>) -> Judgement {
    let beyond_toolkit =
        capability.nvidia().zip(toolkit).filter(|(own, toolkit)| lacks_target(*toolkit, *own));
    let toolkits = beyond_toolkit.map(|(own, toolkit)| toolkits_with(own, toolkit));
    let summary = match capability {
        GpuCapability::Nvidia(own) => format!("It has kernels with no code for compute capability {own}"),
        other => format!("It has kernels with no code for {other}"),
    };
    let message =
        if judgement.code == Some(Code::NoKernelImage) { judgement.message } else { summary.clone() };
    Judgement::fails(Code::NoKernelImage, message)
        .fix(Fix::NoDriverHelps(capability.clone(), toolkits))
        .summarized(summary)
}
