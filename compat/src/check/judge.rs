//! A file's verdict on one device, from those of its fatbins.

use std::cmp::Reverse;

use itertools::Itertools;

use super::device_load::{CheckedDevice, Doubt, LoadFailure, LoadedImage};
use super::explain::{FatbinOnDevice, FixesWanted};
use super::judgement::Judgement;
use super::{Binary, Fatbin, FatbinRole, Loading, Verdict};
use crate::gpu::{Runs, Suffix};

#[derive(Clone)]
struct LoadedFatbin<'a> {
    fatbin: &'a Fatbin,
    image: LoadedImage,
}

#[derive(Clone, Copy)]
struct FailedFatbin<'a> {
    fatbin: &'a Fatbin,
    cause: LoadFailure,
}

type LoadResult<'a> = Result<LoadedFatbin<'a>, FailedFatbin<'a>>;

/// Which fatbins of a file may fail to load.
#[derive(Clone, Copy)]
struct Leeway {
    allows_partial: bool,
    /// The device linker's output is not needed.
    spares_linked: bool,
    /// If the file is loaded `per_gpu`: how many GPUs its general fatbins name.
    general_breadth: Option<usize>,
}

impl FailedFatbin<'_> {
    /// A fatbin of `a` and `f` targets is for other devices, unless one of them is for this one and still fails.
    fn is_optional(&self, leeway: Leeway) -> bool {
        let is_general = leeway.general_breadth.map(|general| self.fatbin.breadth() == general);
        if is_general == Some(true) {
            return false;
        }
        let is_for_chosen_gpus = is_general == Some(false) || self.fatbin.least_suffix() > Suffix::Plain;
        let is_spared = leeway.spares_linked && self.fatbin.role == FatbinRole::Linked;
        let is_for_others = self.cause == LoadFailure::NoImage && (is_for_chosen_gpus || is_spared);
        leeway.allows_partial || self.fatbin.role == FatbinRole::OnDemand || is_for_others
    }

    /// The most telling first.
    fn rank(&self) -> (LoadFailure, Reverse<u32>) {
        (self.cause, Reverse(self.fatbin.count))
    }

    fn is_certain(&self) -> bool {
        !matches!(self.cause, LoadFailure::Unknown(_))
    }
}

/// How each of a file's judged fatbins fares on one device.
struct Loads<'a> {
    loaded: Vec<LoadedFatbin<'a>>,
    failed: Vec<FailedFatbin<'a>>,
    /// The failure that decides the file's verdict, if one does.
    obstacle: Option<FailedFatbin<'a>>,
    total: u64,
}

/// Whether `judge` would give `fails`, without the cost of saying why.
pub(super) fn fails(binary: &Binary, loading: Loading, device: &CheckedDevice) -> bool {
    load_all(binary, loading, device).obstacle.is_some_and(|obstacle| obstacle.is_certain())
}

fn load_all<'a>(binary: &'a Binary, loading: Loading, device: &CheckedDevice) -> Loads<'a> {
    let code = binary.code_for(device.capability.vendor()).collect_vec();
    let breadths = code.iter().filter(|_| loading == Loading::PerGpu).map(|fatbin| fatbin.breadth());
    let leeway = Leeway {
        allows_partial: binary.allow_partial,
        spares_linked: loading == Loading::OptionalRdc,
        general_breadth: breadths.max(),
    };
    let is_linked = code.iter().any(|fatbin| fatbin.role == FatbinRole::Linked);
    let (reserve, judged): (Vec<_>, Vec<_>) =
        code.into_iter().partition(|fatbin| is_linked && fatbin.role == FatbinRole::Relocatable);
    let total = count(judged.iter().copied());

    let relinked = relink(&reserve, binary, device);
    let load_or_relink = |fatbin| match (load(fatbin, binary, device), &relinked) {
        (Err(failed), Some(relinked))
            if failed.cause == LoadFailure::NoImage && fatbin.role == FatbinRole::Linked =>
        {
            relinked.clone()
        }
        (result, _) => result,
    };
    let (loaded, failed): (Vec<_>, Vec<_>) = judged.into_iter().map(load_or_relink).partition_result();
    Loads { obstacle: obstacle(&failed, leeway, !loaded.is_empty()), loaded, failed, total }
}

pub(super) fn judge(
    binary: &Binary,
    loading: Loading,
    device: &CheckedDevice,
    fixes: FixesWanted,
) -> Judgement {
    let Loads { loaded, failed, obstacle, total } = load_all(binary, loading, device);
    let explain = |fatbin| FatbinOnDevice { binary, device, fatbin, total, fixes };
    if let Some(obstacle) = obstacle {
        let alike = failed.iter().filter(|other| other.cause == obstacle.cause);
        let alike = count(alike.map(|other| other.fatbin));
        return explain(obstacle.fatbin).refusal(obstacle.cause, alike, !loaded.is_empty());
    }
    let Some(worst) = loaded.iter().max_by_key(|loaded| (loaded.image.runs, loaded.fatbin.count)) else {
        return Judgement::new(Verdict::Unknown, "There is no GPU code for this device's vendor", None);
    };
    if failed.is_empty() {
        return explain(worst.fatbin).success(&worst.image);
    }
    let unloaded = count(failed.iter().map(|failed| failed.fatbin));
    let are_for_other_gpus = failed.iter().all(|failed| failed.fatbin.least_suffix() > Suffix::Plain);
    explain(worst.fatbin).partial(&worst.image, unloaded, are_for_other_gpus)
}

/// The fatbins that these entries stand for.
fn count<'a>(fatbins: impl Iterator<Item = &'a Fatbin>) -> u64 {
    fatbins.map(|fatbin| u64::from(fatbin.count)).sum()
}

fn load<'a>(fatbin: &'a Fatbin, binary: &Binary, device: &CheckedDevice) -> LoadResult<'a> {
    match device.load(fatbin, binary.toolkit) {
        Ok(image) => Ok(LoadedFatbin { fatbin, image }),
        Err(cause) => Err(FailedFatbin { fatbin, cause }),
    }
}

fn obstacle<'a>(failed: &[FailedFatbin<'a>], leeway: Leeway, others_load: bool) -> Option<FailedFatbin<'a>> {
    let required = failed.iter().copied().filter(|failed| !failed.is_optional(leeway));
    let of_required = required.min_by_key(FailedFatbin::rank);
    if of_required.is_some() || others_load {
        return of_required;
    }
    // With nothing loaded, one optional fatbin that may load keeps the file from failing.
    failed.iter().copied().min_by_key(|failed| (failed.is_certain(), failed.rank()))
}

/// Where the device linker's output has no image, the driver links the separate parts itself, if each has one.
/// It does not compile LTO code for that.
fn relink<'a>(parts: &[&'a Fatbin], binary: &Binary, device: &CheckedDevice) -> Option<LoadResult<'a>> {
    let (loaded, failed): (Vec<_>, Vec<_>) =
        parts.iter().map(|part| load(part, binary, device)).partition_result();
    let lacks_image = |cause| matches!(cause, LoadFailure::NoImage | LoadFailure::Unknown(Doubt::Form));
    if failed.iter().any(|failed| lacks_image(failed.cause)) {
        return None;
    }
    if let Some(most_telling) = failed.into_iter().min_by_key(|failed| failed.cause) {
        return Some(Err(most_telling));
    }
    let mut worst = loaded.into_iter().max_by_key(|loaded| loaded.image.runs)?;
    worst.image.runs = Runs::Jit;
    Some(Ok(worst))
}
