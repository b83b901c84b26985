//! One environment: its packages and files, and what they are built for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::rules::framework_row;
use crate::check::paths::file_name;
use crate::check::soname::Soname;
use crate::check::{Binary, Package};
use crate::gpu::{LibraryVersion, ReportedLibrary, Vendor};
use crate::value::{HostArch, Text};

pub(in crate::check) struct Environment<'a> {
    /// Its folder. `None` for all that is not installed: archives, and files with no packages around them.
    pub(in crate::check) folder: Option<&'a Text>,
    pub(in crate::check) packages: Vec<&'a Package>,
    /// Each with its owner.
    pub(in crate::check) files: Vec<(&'a Binary, Option<&'a Package>)>,
}

impl<'a> Environment<'a> {
    pub(in crate::check) fn empty(folder: Option<&'a Text>) -> Self {
        Self { folder, packages: Vec::new(), files: Vec::new() }
    }

    pub(in crate::check) fn all_of(
        binaries: impl Iterator<Item = &'a Binary>,
        packages: &[&'a Package],
    ) -> Vec<Self> {
        let installed = installed_folders(packages);
        // Files that are given beside one environment run with it.
        let only_installed = installed.iter().copied().exactly_one().ok();
        let folder_of =
            |own: Option<&'a Text>| own.or(only_installed).filter(|folder| installed.contains(folder));
        Self::grouped(binaries, packages, folder_of).into_values().collect()
    }

    /// What is in no installed environment goes to `root`.
    pub(in crate::check) fn by_own_folder(
        binaries: &[&'a Binary],
        packages: &[&'a Package],
        root: &'a Text,
    ) -> BTreeMap<&'a Text, Self> {
        let installed = installed_folders(packages);
        let folder_of =
            |own: Option<&'a Text>| own.filter(|folder| installed.contains(folder)).or(Some(root));
        let environments = Self::grouped(binaries.iter().copied(), packages, folder_of);
        environments.into_iter().filter_map(|(folder, environment)| Some((folder?, environment))).collect()
    }

    /// All of them as one that is not installed.
    pub(in crate::check) fn of_archives(binaries: &[&'a Binary], packages: &[&'a Package]) -> Self {
        Self::grouped(binaries.iter().copied(), packages, |_| None).remove(&None).unwrap_or(Self::empty(None))
    }

    /// `folder_of` is given the `environment` of each package and binary.
    fn grouped(
        binaries: impl Iterator<Item = &'a Binary>,
        packages: &[&'a Package],
        folder_of: impl Fn(Option<&'a Text>) -> Option<&'a Text>,
    ) -> BTreeMap<Option<&'a Text>, Self> {
        let mut environments = BTreeMap::new();
        let mut owners = HashMap::new();
        for &package in packages {
            let folder = folder_of(Some(&package.environment));
            environments.entry(folder).or_insert_with(|| Self::empty(folder)).packages.push(package);
            owners.insert((&package.environment, &package.name), package);
        }
        for binary in binaries {
            let key = binary.environment.as_ref().zip(binary.package.as_ref());
            let owner = key.and_then(|key| owners.get(&key).copied());
            let folder = folder_of(binary.environment.as_ref());
            environments.entry(folder).or_insert_with(|| Self::empty(folder)).files.push((binary, owner));
        }
        environments
    }

    /// The frameworks that are built for a GPU, each with its vendor.
    pub(in crate::check) fn frameworks(&self) -> impl Iterator<Item = (&'a Package, Vendor)> {
        self.packages.iter().filter_map(|package| {
            let stated = || match build_of(package)? {
                ("cuda", _) => Some(Vendor::Nvidia),
                ("rocm", _) => Some(Vendor::Amd),
                _ => None,
            };
            Some((*package, framework_row(package)?.vendor.or_else(stated)?))
        })
    }

    /// `None` unless a framework decides them.
    pub(in crate::check) fn vendors(&self) -> Option<BTreeSet<Vendor>> {
        let vendors: BTreeSet<_> = self.frameworks().map(|(_, vendor)| vendor).collect();
        (!vendors.is_empty()).then_some(vendors)
    }

    /// PyTorch, with `cuda`, `rocm` or `cpu`, and the version of that.
    pub(in crate::check) fn torch(&self) -> Option<(&'a Package, &'a str, Option<LibraryVersion>)> {
        self.packages.iter().find_map(|package| {
            let (platform, version) = build_of(package)?;
            Some((*package, platform, version))
        })
    }

    /// Whether its only framework is a PyTorch for no GPU.
    pub(in crate::check) fn is_for_cpu(&self) -> bool {
        self.vendors().is_none() && self.torch().is_some_and(|(_, platform, _)| platform == "cpu")
    }

    /// That of most of its files, since packages carry tools for other hosts too. `None` unless it is installed.
    pub(in crate::check) fn host_arch(&self) -> Option<&'a HostArch> {
        self.folder?;
        let own = self.files.iter().filter(|(_, owner)| owner.is_some());
        let counts = own.filter_map(|(binary, _)| binary.host_arch.as_ref()).counts();
        counts.into_iter().max_by_key(|(arch, count)| (*count, *arch)).map(|(arch, _)| arch)
    }
}

fn installed_folders<'a>(packages: &[&'a Package]) -> BTreeSet<&'a Text> {
    packages.iter().filter(|package| package.is_installed).map(|package| &package.environment).collect()
}

/// `cuda`, `rocm` or `cpu`, and the version of that.
pub(in crate::check) fn build_of(package: &Package) -> Option<(&str, Option<LibraryVersion>)> {
    let build = package.built_for.as_ref()?.as_str();
    let (platform, version) = build.split_once(' ').unwrap_or((build, ""));
    let major_and_minor = version.split('.').take(2).join(".");
    Some((platform, major_and_minor.parse().ok()))
}

/// A vendor's package has its library's version. A copy within another package may have it in its file's name.
pub(in crate::check) fn library_version(
    binary: &Binary,
    owner: Option<&Package>,
) -> Option<(ReportedLibrary, LibraryVersion)> {
    let library = Soname::of(binary.soname.as_ref()?.as_str()).reported_library()?;
    let word_in_name = match library {
        ReportedLibrary::Cudart => ["cudart", "cuda-runtime"],
        ReportedLibrary::Cublaslt => ["cublas"; 2],
        _ => [library.name(); 2],
    };
    let is_its_package =
        |package: &&Package| word_in_name.iter().any(|word| package.name.as_str().contains(word));
    let of_file = || {
        let (_, numbers) = file_name(binary.name.as_str()).split_once(".so.")?;
        (numbers.split('.').count() >= 3).then(|| numbers.parse().ok())?
    };
    Some((library, owner.filter(is_its_package).and_then(Package::release).or_else(of_file)?))
}
