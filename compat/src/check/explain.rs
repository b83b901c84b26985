//! Says how a file fares on a device.

use std::fmt::Display;

use itertools::Itertools;

use super::device_load::{CheckedDevice, Doubt, LoadFailure, LoadedImage};
use super::fixes::FixSearch;
use super::judgement::Judgement;
use super::{Binary, BuiltImage, Fatbin, FatbinRole, Verdict};
use crate::code::Code;
use crate::finding::{Fix, Note, RequestFix};
use crate::gpu::{AnyTarget, Capability, CudaDriver, GpuCapability, LoadError, Runs, Vendor};

const MAX_LISTED: usize = 24;

/// The warning for an Orin that takes a lower minor's cubin of `binary`.
pub(super) fn orin_warning(binary: &Binary, device: &CheckedDevice) -> Option<Note> {
    let orin = device.capability.nvidia().filter(|capability| *capability == Capability::ORIN)?;
    let is_lower_minor =
        |used: &AnyTarget| matches!(used, AnyTarget::Cubin(target) if target.is_lower_minor_for_orin(orin));
    let fatbin =
        binary.code_for(Vendor::Nvidia).find(|fatbin| device.uses(fatbin).iter().any(is_lower_minor))?;
    let message =
        "From CUDA 13.2 on an Orin is reported to load a lower minor's cubin, but NVIDIA does not promise it";
    let fixes = FixSearch { binary, device, fatbin }.rebuild(Runs::Native);
    Some(Note::new(Code::OrinUnconfirmed, message).fixes(fixes))
}

pub(super) struct FatbinOnDevice<'a> {
    pub(super) binary: &'a Binary,
    pub(super) device: &'a CheckedDevice,
    pub(super) fatbin: &'a Fatbin,
    /// The file's fatbins that are judged.
    pub(super) total: u64,
    pub(super) fixes: FixesWanted,
}

/// The search for a build or a driver that would do is most of what a failure costs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FixesWanted {
    All,
    /// Only those that need no search.
    Obvious,
}

fn cuda_error(number: u32, text: impl Display) -> String {
    format!("CUDA error {number}, \"{text}\"")
}

impl FatbinOnDevice<'_> {
    pub(super) fn success(&self, LoadedImage { runs, target }: &LoadedImage) -> Judgement {
        let device = self.device();
        let message = match (runs, target) {
            (Runs::Jit, AnyTarget::Ptx(_)) => {
                format!("The driver compiles {target} for {device} at start-up")
            }
            (Runs::Jit, _) => format!("The driver links {target} for {device} at start-up"),
            _ => format!("{target} loads on {device}"),
        };
        let fixes = if *runs == Runs::Jit { self.rebuild(Runs::Compatible) } else { Vec::new() };
        Judgement::new(Verdict::from(*runs), message, Some(target.clone())).fixes(fixes)
    }

    /// `are_for_other_gpus`: each fatbin that does not load has only `a` and `f` targets.
    pub(super) fn partial(&self, image: &LoadedImage, unloaded: u64, are_for_other_gpus: bool) -> Judgement {
        let why = if are_for_other_gpus {
            "the others use instructions that only other GPUs have"
        } else {
            "the program chooses among its kernels at run time"
        };
        let how = if image.runs == Runs::Jit { ", some through PTX" } else { "" };
        let message = format!(
            "{} of {} fatbins load on {}{how}; {why}",
            self.total.saturating_sub(unloaded),
            self.total,
            self.device()
        );
        let summary = "Some kernels are only for other GPUs, as is usual where a package chooses among them at run time";
        Judgement::new(Verdict::Partial, message, Some(image.target.clone())).summarized(summary)
    }

    /// `alike` fatbins have this cause.
    pub(super) fn refusal(&self, cause: LoadFailure, alike: u64, others_load: bool) -> Judgement {
        let place = self.place(alike);
        let device = self.device();
        let driver = self.driver();
        let search = self.fix_search();
        let upgrade_or_rebuild = || self.upgrade().into_iter().chain(self.rebuild(Runs::Jit));
        let accept = others_load.then_some(Fix::Request(RequestFix::AllowPartial));
        let rebuild_or_accept = || self.rebuild(Runs::Jit).into_iter().chain(accept);
        match cause {
            LoadFailure::RuntimeTooNew(toolkit) => {
                let error = cuda_error(35, LoadError::DriverTooOld);
                let message = format!("The runtime of CUDA {toolkit} does not start on {driver}: {error}");
                Judgement::fails(Code::DriverTooOld, message).fixes(upgrade_or_rebuild())
            }
            LoadFailure::CubinTooNew(toolkit) => {
                let message = format!("A cubin of CUDA {toolkit} does not load on {driver}{place}");
                Judgement::fails(Code::DriverTooOld, message).fixes(upgrade_or_rebuild())
            }
            LoadFailure::Compression => {
                let error = cuda_error(200, "device kernel image is invalid");
                let message = format!("Images packed with zstd do not load on {driver}{place}: {error}");
                let mut fixes = vec![Fix::CompressForSpeed];
                fixes.extend(self.upgrade());
                Judgement::fails(Code::CompressionUnsupported, message).fixes(fixes)
            }
            LoadFailure::PtxTooNew(ptx) => {
                let error = cuda_error(222, LoadError::PtxTooNew);
                let driver = self.device.driver.as_ref().map_or(driver, CudaDriver::as_ptx_reader);
                let message = format!(
                    "There is no cubin for {device}, and {ptx} is too new for {driver}{place}: {error}"
                );
                let is_lone_ptx = self.binary.is_a(Binary::PTX);
                let mut fixes =
                    if is_lone_ptx { Vec::from_iter(search.lower_isa()) } else { self.rebuild(Runs::Jit) };
                fixes.extend(search.repair_jit().or_else(|| self.upgrade()));
                Judgement::fails(Code::PtxTooNew, message).fixes(fixes)
            }
            LoadFailure::LacksFeatures(image) => {
                let image = AnyTarget::from(image);
                let features = self.device.features;
                let message = format!(
                    "On {device} the driver takes {image}, which lacks the {features} features{place}"
                );
                Judgement::fails(Code::NoKernelImage, message).fixes(rebuild_or_accept())
            }
            LoadFailure::NoImage => {
                let error = self.no_image_error();
                let images = self.images();
                let message = if alike < self.total {
                    let member = self.place(self.total);
                    let have = if alike == 1 { "has" } else { "have" };
                    format!(
                        "{alike} of its {} fatbins {have} no code for {device}; one has only {images}{member}: {error}",
                        self.total
                    )
                } else {
                    format!("Nothing among {images} is for {device}{place}: {error}")
                };
                Judgement::fails(Code::NoKernelImage, message).fixes(rebuild_or_accept())
            }
            LoadFailure::Unknown(doubt) => self.doubt(doubt, &place),
        }
    }

    fn doubt(&self, doubt: Doubt, place: &str) -> Judgement {
        let device = self.device();
        let images = self.images();
        match doubt {
            Doubt::Driver => {
                let message = format!("There is an image for {device}, but the driver is unknown");
                Judgement::unknown(Code::DriverUnknown, message).fix(Fix::ReportDriver)
            }
            Doubt::Toolkit => {
                let message =
                    format!("There is a cubin for {device}, but the toolkit that built it is unknown{place}");
                Judgement::unknown(Code::ToolkitUnknown, message).fix(RequestFix::CheckByTargets)
            }
            Doubt::Form => {
                let forms =
                    self.fatbin.images.iter().filter_map(|image| image.form.as_ref()).unique().join(" and ");
                let message = format!(
                    "There is no machine code or PTX for {device}{place}, and gpufleet does not read the file's \
                     intermediate code ({forms})"
                );
                Judgement::unknown(Code::ImageUnknown, message).fix(RequestFix::CheckLinkedFile)
            }
            Doubt::AmdFeature => {
                let message = format!(
                    "Whether {device} loads any of {images} depends on a feature that the node does not state"
                );
                Judgement::unknown(Code::DeviceUnknown, message)
                    .fixes([Fix::ReportAmdFeatures, Fix::BuildWithoutAmdFeatures])
            }
            Doubt::Orin => {
                let driver = self.driver();
                let message = format!(
                    "Reports disagree on whether an Orin loads a lower minor's cubin under {driver}{place}"
                );
                Judgement::unknown(Code::OrinUnconfirmed, message).fixes(self.rebuild(Runs::Native))
            }
            Doubt::Tables => {
                let driver = self.driver();
                let message =
                    format!("The tables do not say whether {device} loads any of {images} under {driver}");
                Judgement::unknown(Code::TablesOutdated, message).fixes([Fix::AddCubin, Fix::UpgradeGpufleet])
            }
        }
    }

    fn rebuild(&self, worst: Runs) -> Vec<Fix> {
        if self.fixes == FixesWanted::All { self.fix_search().rebuild(worst) } else { Vec::new() }
    }

    fn upgrade(&self) -> Option<Fix> {
        if self.fixes == FixesWanted::All { self.fix_search().upgrade() } else { None }
    }

    fn fix_search(&self) -> FixSearch<'_> {
        FixSearch { binary: self.binary, device: self.device, fatbin: self.fatbin }
    }

    fn device(&self) -> String {
        match &self.device.capability {
            GpuCapability::Nvidia(capability) => format!("compute capability {capability}"),
            other => other.to_string(),
        }
    }

    fn driver(&self) -> String {
        match &self.device.driver {
            Some(driver) => format!("a driver that provides CUDA {}", driver.level),
            None => "the driver".to_owned(),
        }
    }

    fn images(&self) -> String {
        let mut labels = self.fatbin.images.iter().map(BuiltImage::label).dedup();
        let listed = labels.by_ref().take(MAX_LISTED).join(", ");
        if labels.next().is_some() { listed + ", …" } else { listed }
    }

    /// Where in the file `alike` fatbins are, in brackets; empty if that needs no saying.
    fn place(&self, alike: u64) -> String {
        let share = (alike < self.total).then(|| format!("in {alike} of {} fatbins", self.total));
        let member = self.fatbin.member.as_ref().map(|member| format!("see {member}"));
        let place = share.into_iter().chain(member).join("; ");
        if place.is_empty() { place } else { format!(" ({place})") }
    }

    fn no_image_error(&self) -> String {
        match self.device.capability {
            GpuCapability::Amd(_) => "hipErrorNoBinaryForGpu".to_owned(),
            _ if self.binary.is_a(Binary::PTX) => self.lone_ptx_error(),
            // As a separately compiled program failed on an H200.
            _ if self.fatbin.role == FatbinRole::Linked => cuda_error(500, "named symbol not found"),
            _ => cuda_error(209, LoadError::NoKernelImage),
        }
    }

    /// The driver reads a lone file's ISA before its target.
    fn lone_ptx_error(&self) -> String {
        let isa = self.fatbin.images.first().and_then(|image| image.isa);
        match self.device.driver.as_ref().map(|driver| driver.reads(isa, None)) {
            Some(Err(error @ LoadError::PtxTooNew)) => cuda_error(222, error),
            _ => cuda_error(218, "a PTX JIT compilation failed"),
        }
    }
}
