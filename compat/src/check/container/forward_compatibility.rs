//! What an image's own libcuda does on a node: nothing, a newer CUDA, or error 803 or 804.

use std::cmp::Ordering;

use super::description::{ImageLibcuda, LibcudaRoute};
use super::host::{ContainerHost, ContainerRuntime};
use crate::check::binary::CompatNote;
use crate::check::judgement::Judgement;
use crate::check::paths::folder_of;
use crate::code::Code;
use crate::finding::{ContainerFix, Fix, Note};
use crate::gpu::{Brand, CudaDriver, DriverVersion};

const ERROR_803: &str = "CUDA error 803, \"system has unsupported display driver / cuda driver combination\"";
const ERROR_804: &str = "CUDA error 804, \"forward compatibility was attempted on non supported HW\"";

/// The brands that every known note lists, by NVML's numbers.
const USUAL_BRANDS: [u32; 10] = [1, 2, 7, 8, 9, 10, 11, 12, 13, 14];

pub(super) struct OwnLibcuda<'a> {
    pub(super) libcuda: &'a ImageLibcuda,
    /// Within the image.
    pub(super) path: &'a str,
    pub(super) note: Option<&'a CompatNote>,
}

#[derive(Default)]
pub(super) struct LibcudaEffect {
    /// What programs get in place of the host's driver.
    pub(super) driver: Option<CudaDriver>,
    /// Why CUDA does not start, or may not.
    pub(super) obstacle: Option<Judgement>,
    pub(super) remark: Option<Note>,
}

impl LibcudaEffect {
    fn of_obstacle(obstacle: Judgement) -> Self {
        Self { obstacle: Some(obstacle), ..Self::default() }
    }
}

impl OwnLibcuda<'_> {
    /// `is_needed` tells whether something in the image fails under the host's own driver.
    pub(super) fn effect(&self, host: &ContainerHost, is_needed: impl FnOnce() -> bool) -> LibcudaEffect {
        if self.libcuda.route == LibcudaRoute::EntryPoint {
            return self.by_entry_point(host, is_needed).unwrap_or_default();
        }
        let is_hooked = self.libcuda.route == LibcudaRoute::RuntimeHook;
        // Apptainer has no such hook, and a Jetson's takes another folder.
        if is_hooked && (host.runtime == ContainerRuntime::Apptainer || host.is_tegra()) {
            return LibcudaEffect::default();
        }
        let Some(version) = &self.libcuda.version else {
            return LibcudaEffect::of_obstacle(self.without_version());
        };
        let own_driver = CudaDriver::new(Some(version), self.note.map(|note| note.cuda));
        let Some(host_version) = host.driver_version() else {
            let levels = host.driver.as_ref().zip(own_driver).map(|(host, own)| (host.level, own.level));
            let is_idle = is_hooked && levels.is_some_and(|(host, own)| host >= own);
            return LibcudaEffect {
                obstacle: (!is_idle).then(|| self.depends_on_version()),
                ..Default::default()
            };
        };
        let is_same_branch = host_version.branch() == version.branch();
        match host_version.cmp(version) {
            _ if is_same_branch && host_version.is_bare_branch() && !is_hooked => {
                LibcudaEffect::of_obstacle(self.depends_on_version())
            }
            Ordering::Greater if !is_hooked => LibcudaEffect::of_obstacle(self.outdated()),
            Ordering::Greater | Ordering::Equal => LibcudaEffect::default(),
            Ordering::Less if is_hooked && is_same_branch => self.within_branch(host, host_version),
            Ordering::Less => self.on_older_driver(host, host_version, own_driver, is_needed),
        }
    }

    /// The scripts are said to try it first, so it does no harm. Whether they run at all is up to the job.
    fn by_entry_point(
        &self,
        host: &ContainerHost,
        is_needed: impl FnOnce() -> bool,
    ) -> Option<LibcudaEffect> {
        let driver = CudaDriver::new(self.libcuda.version.as_ref(), self.note.map(|note| note.cuda))?;
        let branch = host.driver_version().map(DriverVersion::branch);
        let may_work = host.driver.as_ref()?.level < driver.level
            && self.note.zip(branch).is_none_or(|(note, branch)| note.branches.contains(&branch))
            && self.supports_gpus(host) != Some(false);
        (may_work && is_needed()).then(|| {
            let message =
                format!("It needs its {}, which only the image's start-up scripts turn on", self.title());
            let upgrade = self.libcuda.version.clone().map(ContainerFix::MatchLibcuda).map(Fix::from);
            let obstacle = Judgement::unknown(Code::CudaCompatUnknown, message).fixes(upgrade);
            LibcudaEffect { driver: Some(driver), obstacle: Some(obstacle), remark: None }
        })
    }

    fn title(&self) -> String {
        let version = self.libcuda.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        format!("cuda-compat{version}")
    }

    fn removal(&self) -> Fix {
        let folder = folder_of(self.path).to_owned();
        match self.libcuda.route {
            LibcudaRoute::LibraryPath => ContainerFix::TakeOffLibraryPath(folder).into(),
            LibcudaRoute::LoaderCache => ContainerFix::TakeOutOfLoaderCache(self.path.to_owned()).into(),
            _ => ContainerFix::RemoveLibcuda(folder).into(),
        }
    }

    /// In the loader's cache the host's libcuda may come first, and then nothing is wrong.
    fn harm(&self, code: Code, what: &str, error: &str) -> Judgement {
        let judgement = if self.libcuda.route == LibcudaRoute::LoaderCache {
            let message = format!("The loader's cache has {what}. If it comes before the host's: {error}");
            Judgement::unknown(code, message)
        } else {
            Judgement::fails(code, format!("LD_LIBRARY_PATH leads to {what}: {error}"))
        };
        judgement.fix(self.removal())
    }

    fn without_version(&self) -> Judgement {
        if folder_of(self.path).ends_with("/stubs") {
            let error = "CUDA error 34, \"CUDA driver is a stub library\"";
            return self.harm(Code::StubLibcuda, "the toolkit's stub of libcuda", error);
        }
        let message =
            format!("Programs may load the image's {} and not the host's; its version is unknown", self.path);
        Judgement::unknown(Code::CudaCompatUnknown, message).fix(self.removal())
    }

    fn depends_on_version(&self) -> Judgement {
        let message =
            format!("What its {} does depends on the driver's exact version, which is unknown", self.title());
        Judgement::unknown(Code::DriverUnknown, message).fix(Fix::ReportDriver)
    }

    fn outdated(&self) -> Judgement {
        let what = format!("{}, which is older than the nodes' driver", self.title());
        self.harm(Code::CudaCompatOutdated, &what, ERROR_803)
    }

    /// `None` if that depends on a brand which is unknown.
    fn supports_gpus(&self, host: &ContainerHost) -> Option<bool> {
        let listed = self.note.map_or(&USUAL_BRANDS[..], |note| &note.brands);
        let is_listed = |brand: &Brand| listed.contains(&brand.number());
        if host.gpus.iter().any(|gpu| !gpu.brands.iter().any(is_listed)) {
            return Some(false);
        }
        host.gpus.iter().all(|gpu| gpu.brands.iter().all(is_listed)).then_some(true)
    }

    fn upgrade_or_removal(&self) -> Vec<Fix> {
        let is_hooked = self.libcuda.route == LibcudaRoute::RuntimeHook;
        let upgrade = self.libcuda.version.clone().filter(|_| is_hooked).map(ContainerFix::MatchLibcuda);
        upgrade.map(Fix::from).into_iter().chain([self.removal()]).collect()
    }

    /// Only the toolkit from 1.20 on turns it on there, and it brings no newer CUDA.
    fn within_branch(&self, host: &ContainerHost, host_version: &DriverVersion) -> LibcudaEffect {
        let may_harm =
            self.note.is_some() && !host_version.is_bare_branch() && self.supports_gpus(host) == Some(false);
        let message = format!(
            "NVIDIA's container toolkit from 1.20 on turns the image's {} on, which does not support these GPUs: {ERROR_804}",
            self.title()
        );
        let remark =
            may_harm.then(|| Note::new(Code::CudaCompatUnknown, message).fixes(self.upgrade_or_removal()));
        LibcudaEffect { remark, ..LibcudaEffect::default() }
    }

    fn on_older_driver(
        &self,
        host: &ContainerHost,
        host_version: &DriverVersion,
        own_driver: Option<CudaDriver>,
        is_needed: impl FnOnce() -> bool,
    ) -> LibcudaEffect {
        let (title, branch) = (self.title(), host_version.branch());
        let lists_branch = self.note.map(|note| note.branches.contains(&branch));
        if lists_branch == Some(false) {
            return self.on_unlisted_branch(host, branch);
        }
        let dropped = host
            .capabilities()
            .into_iter()
            .find(|device| own_driver.as_ref().is_some_and(|driver| driver.dropped_after(*device).is_some()));
        let obstacle = match (self.supports_gpus(host), dropped) {
            (Some(false), _) => {
                let message = format!(
                    "Its {title} takes the place of the nodes' older driver, and does not support GPUs of their brand: {ERROR_804}"
                );
                Judgement::fails(Code::CudaCompatUnsupported, message).fixes(self.upgrade_or_removal())
            }
            (None, _) => {
                let message = format!(
                    "Its {title} takes the place of the nodes' older driver. Whether that gives CUDA error 804 depends on a GPU's brand, which is unknown"
                );
                Judgement::unknown(Code::BrandUnknown, message).fix(ContainerFix::ReportBrand)
            }
            (_, Some(device)) => {
                let message = format!(
                    "Its {title} takes the place of the nodes' driver, and is of a branch that dropped compute capability {device}"
                );
                let obstacle = Judgement::unknown(Code::CudaCompatUnknown, message).fix(self.removal());
                return LibcudaEffect::of_obstacle(obstacle);
            }
            _ if lists_branch.is_some() => return self.in_use(own_driver),
            _ if !is_needed() => return LibcudaEffect::default(),
            _ => {
                let message = format!(
                    "It needs its {title}, which does not say whether it supports driver branch {branch}"
                );
                Judgement::unknown(Code::CudaCompatUnknown, message)
                    .fixes(self.upgrade_or_removal().into_iter().take(1))
            }
        };
        // Without it, the files of a node that cannot use it must do with the host's driver.
        let is_refused = obstacle.code == Some(Code::CudaCompatUnsupported);
        LibcudaEffect { driver: own_driver.filter(|_| !is_refused), obstacle: Some(obstacle), remark: None }
    }

    fn in_use(&self, own_driver: Option<CudaDriver>) -> LibcudaEffect {
        let remark = own_driver.as_ref().map(|driver| {
            let message =
                format!("The image's {} gives CUDA {} on an older driver", self.title(), driver.level);
            Note::new(Code::CudaCompatUsed, message)
        });
        LibcudaEffect { driver: own_driver, obstacle: None, remark }
    }

    fn on_unlisted_branch(&self, host: &ContainerHost, branch: u32) -> LibcudaEffect {
        let what = format!("{}, which does not support driver branch {branch}", self.title());
        if self.libcuda.route != LibcudaRoute::RuntimeHook {
            return LibcudaEffect::of_obstacle(self.harm(Code::CudaCompatUnsupported, &what, ERROR_803));
        }
        let error = if self.supports_gpus(host) == Some(false) { ERROR_804 } else { ERROR_803 };
        let message = format!(
            "The image has {what}, so the host's driver is judged. NVIDIA's container toolkit before 1.20 turns it on anyway, which can give {error}"
        );
        let remark = Note::new(Code::CudaCompatUnknown, message).fixes(self.upgrade_or_removal());
        LibcudaEffect { remark: Some(remark), ..LibcudaEffect::default() }
    }
}
