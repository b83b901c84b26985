//! Which files of an environment are loaded, and on which GPUs.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;

use super::facts::Environment;
use super::rules::{LibraryRow, PARTS, is_framework, is_vendors_library, library_row, limit_row};
use crate::check::judgement::Judgement;
use crate::check::paths::folder_of;
use crate::check::policy::{is_for_gpu, matches_path};
use crate::check::soname::Soname;
use crate::check::{Binary, Loading, Package, Part};
use crate::code::Code;
use crate::finding::Fix;
use crate::gpu::{GpuCapability, ReportedLibrary, Vendor};
use crate::libraries::toolkits_with;
use crate::value::HostArch;

/// The minors that a file's name may have, in the search for the nearest.
const MINORS: std::ops::Range<u32> = 0..20;

#[derive(Clone)]
pub(in crate::check) struct FileUse<'a> {
    pub(in crate::check) binary: &'a Binary,
    pub(in crate::check) package: Option<&'a Package>,
    pub(in crate::check) part: Option<&'a Part>,
    /// How its package comes by NVIDIA's libraries.
    pub(super) libraries: Option<&'static LibraryRow>,
    /// Why nothing loads it, on any node.
    pub(in crate::check) unloaded: Option<String>,
    /// It is one of the files of its package and part, of which the best for each GPU counts.
    pub(in crate::check) is_alternative: bool,
    /// It is a library that lacks the name by which the loader would look for it.
    pub(in crate::check) is_misnamed: bool,
}

/// A package that has no file for the version of the environment's PyTorch.
pub(in crate::check) struct MissingVariant<'a> {
    pub(in crate::check) package: &'a Package,
    pub(in crate::check) vendor: Vendor,
    /// Such as `CUDA 12.9`.
    pub(in crate::check) wanted: String,
}

impl FileUse<'_> {
    pub(in crate::check) fn is_for(&self, device: &GpuCapability) -> bool {
        self.part.is_none_or(|part| is_for_gpu(part.gpus.as_ref(), device))
    }

    pub(in crate::check) fn loading(&self) -> Loading {
        self.part.map_or(Loading::Required, Part::loading)
    }

    /// The failure, if it is known not to work on a GPU whatever code it has for it.
    pub(in crate::check) fn limit_on(&self, device: &GpuCapability) -> Option<Judgement> {
        let own = device.nvidia()?;
        let row = limit_row(self.package?, self.binary).filter(|row| !is_for_gpu(Some(&row.gpus), device))?;
        let toolkits = row.below_cuda.and(self.binary.toolkit).map(|toolkit| toolkits_with(own, toolkit));
        let fix = Fix::NoDriverHelps(device.clone(), toolkits);
        Some(Judgement::fails(Code::NoKernelImage, row.reason.as_str()).fix(fix))
    }

    /// Whether it is one of the vendors' libraries that the loader can take, and not the toolkit's stub of one.
    pub(in crate::check) fn is_real_library(&self) -> bool {
        self.binary.soname.is_some()
            && !self.is_misnamed
            && !folder_of(self.binary.name.as_str()).ends_with("/stubs")
    }

    pub(in crate::check) fn reported_library(&self) -> Option<ReportedLibrary> {
        Soname::of(self.binary.soname.as_ref()?.as_str()).reported_library()
    }

    /// Tells sets of alternatives apart.
    pub(in crate::check) fn choice(&self) -> (Option<*const Package>, Option<*const Part>) {
        (self.package.map(std::ptr::from_ref), self.part.map(std::ptr::from_ref))
    }
}

impl<'a> Environment<'a> {
    /// `own_parts` are the policy's.
    pub(in crate::check) fn file_uses(
        &self,
        own_parts: &'a [Part],
    ) -> (Vec<FileUse<'a>>, Vec<MissingVariant<'a>>) {
        let (vendors, arch) = (self.vendors(), self.host_arch());
        let file_use = |&(binary, package): &(&'a Binary, Option<&'a Package>)| {
            // Most files of an environment have nothing to do with GPUs, and there are many rules.
            let is_of_gpus = binary.has_gpu_code() || !binary.needs.is_empty();
            let mut parts = own_parts.iter().chain(PARTS.iter()).filter(|_| is_of_gpus);
            let part = parts.find(|part| part.matches(package, binary.name.as_str()));
            let libraries =
                package.filter(|_| is_of_gpus).and_then(|own| library_row(own, binary, &self.packages));
            let mut file = FileUse {
                binary,
                package,
                part,
                libraries,
                unloaded: None,
                is_alternative: false,
                is_misnamed: false,
            };
            file.unloaded = why_unloaded(&file, vendors.as_ref(), arch);
            file.is_alternative = part.is_some_and(|part| part.loading() == Loading::OneOf);
            file
        };
        let mut files = self.files.iter().map(file_use).collect_vec();
        let missing = self.choose_by_version(&mut files);
        self.leave_out_other_majors(&mut files);
        (files, missing)
    }

    fn choose_by_version(&self, files: &mut [FileUse<'a>]) -> Vec<MissingVariant<'a>> {
        let mut choices = BTreeMap::<_, Vec<&mut FileUse<'a>>>::new();
        for file in files.iter_mut().filter(|file| file.part.is_some_and(Part::is_by_version)) {
            choices.entry(file.choice()).or_default().push(file);
        }
        choices.into_values().filter_map(|variants| self.choose_variant(variants)).collect()
    }

    fn choose_variant(&self, mut variants: Vec<&mut FileUse<'a>>) -> Option<MissingVariant<'a>> {
        let (part, package) = (variants.first()?.part?, variants.first()?.package);
        let Some((torch, platform, version)) = self.torch() else {
            variants.iter_mut().for_each(|file| file.is_alternative = true);
            return None;
        };
        let placeholder = format!("{{{platform}}}");
        let version = version.filter(|_| part.files.as_str().contains(&placeholder));
        let mut patterns = version.iter().flat_map(|version| {
            let minors = minors_to_try(version.minor(), part.loading());
            minors.map(|minor| {
                part.files.as_str().replace(&placeholder, &format!("{}{minor}", version.major()))
            })
        });
        let matches = |pattern: &str, file: &FileUse<'_>| matches_path(pattern, file.binary.name.as_str());
        let chosen = patterns.find(|pattern| variants.iter().any(|file| matches(pattern, file)));
        let build = torch.built_for.as_ref()?;
        for file in &mut variants {
            if chosen.as_ref().is_some_and(|pattern| matches(pattern, file)) {
                file.is_alternative = true;
            } else {
                file.unloaded = Some(format!("{}, and {} is built for {build}", part.reason, torch.title()));
            }
        }
        let (vendor, name) =
            if platform == "rocm" { (Vendor::Amd, "ROCm") } else { (Vendor::Nvidia, "CUDA") };
        let wanted = format!("{name} {}", version.filter(|_| chosen.is_none())?);
        Some(MissingVariant { package: package?, vendor, wanted })
    }

    /// pip leaves NVIDIA's wheels of one CUDA major behind when a framework is replaced by a build for another.
    fn leave_out_other_majors(&self, files: &mut [FileUse<'a>]) {
        if self.folder.is_none() || !self.packages.iter().any(|package| is_framework(package)) {
            return;
        }
        let is_library = |file: &FileUse<'_>| file.package.is_some_and(is_vendors_library);
        let users = || files.iter().filter(|file| file.unloaded.is_none() && !is_library(file));
        let mut majors: BTreeSet<u8> = users().filter_map(|file| Some(file.binary.toolkit?.major)).collect();
        majors.extend(
            self.packages
                .iter()
                .filter(|package| is_framework(package))
                .filter_map(|package| cuda_major_in_name(package)),
        );
        let needed: HashSet<_> = users().flat_map(|file| &file.binary.needs).collect();
        let is_needed =
            |file: &&FileUse<'_>| file.binary.soname.as_ref().is_some_and(|soname| needed.contains(soname));
        let libraries = files
            .iter()
            .filter(|file| is_library(file))
            .into_group_map_by(|file| file.package.map(|package| &package.name));
        let is_left_over = |own: &[&FileUse<'_>]| {
            let major = own.iter().filter_map(|file| Some(file.binary.toolkit?.major)).max();
            let is_library_package = own.iter().any(|file| file.binary.soname.is_some());
            is_library_package
                && major.is_some_and(|major| {
                    (self.is_for_cpu() || !majors.is_empty()) && !majors.contains(&major)
                })
                && !own.iter().any(is_needed)
        };
        let left_over: HashSet<_> =
            libraries.into_iter().filter(|(_, own)| is_left_over(own)).map(|(name, _)| name).collect();
        for file in
            files.iter_mut().filter(|file| left_over.contains(&file.package.map(|package| &package.name)))
        {
            file.unloaded =
                Some("no other package of the environment is built for its CUDA major".to_owned());
        }
    }
}

/// 12, of `cupy-cuda12x` and `jax-cuda12-plugin`.
pub(in crate::check) fn cuda_major_in_name(package: &Package) -> Option<u8> {
    let (_, rest) = package.name.as_str().split_once("-cuda")?;
    rest.get(..2)?.parse().ok()
}

fn minors_to_try(own: u32, loading: Loading) -> impl Iterator<Item = u32> {
    let others =
        MINORS.rev().filter(move |minor| *minor < own).chain(MINORS.filter(move |minor| *minor > own));
    [own].into_iter().chain(others.filter(move |_| loading == Loading::ByNearestVersion))
}

fn why_unloaded(
    file: &FileUse<'_>,
    vendors: Option<&BTreeSet<Vendor>>,
    arch: Option<&HostArch>,
) -> Option<String> {
    let binary = file.binary;
    if let Some(part) = file.part.filter(|part| part.loading() == Loading::Never) {
        return Some(part.reason.to_string());
    }
    // Files that are given beside an archive have nothing to do with it.
    let is_within = binary.environment.is_some();
    if is_within
        && binary.has_gpu_code()
        && vendors.is_some_and(|vendors| !vendors.iter().any(|vendor| binary.has_code_for(*vendor)))
    {
        return Some("it is for another vendor's GPUs than the environment's framework".to_owned());
    }
    if !file.package.is_some_and(|package| package.is_installed) {
        return None;
    }
    if binary.is_a("archive") || binary.is_a("object") {
        return Some("it is only for linking into other programs".to_owned());
    }
    let is_for_other_host = binary.host_arch.as_ref().zip(arch).is_some_and(|(own, usual)| own != usual);
    is_for_other_host
        .then(|| "it is for another host architecture than the rest of the environment".to_owned())
}
