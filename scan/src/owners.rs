//! Which package owns each file, from the manifests that were met.

use std::cmp::Reverse;
use std::collections::HashMap;

use gpufleet_compat::internal::{file_name, folder_of, normalized_path};
use gpufleet_compat::{Binary, Package, Text};

use crate::manifest::{CondaPackage, Manifest, ManifestContent};

#[derive(Default)]
pub(crate) struct FileOwners {
    packages: Vec<Package>,
    /// Indices into `packages`, by `normalized_path`.
    owners: HashMap<String, usize>,
    /// The environments and names of the packages that were built from a local folder.
    local: Vec<Package>,
    /// By the name under which a file was read.
    other_names: HashMap<String, Vec<String>>,
    /// The first that is no symbolic link, by the name under which a file was read.
    real_names: HashMap<String, String>,
    /// What each environment's torch is built for.
    torch_builds: HashMap<Text, Text>,
}

impl FileOwners {
    pub(crate) fn read(&mut self, manifest: Manifest, name: &str, data: &[u8]) -> anyhow::Result<()> {
        if let Some(content) = manifest.parse(data)? {
            self.add_manifest(name, &content);
        }
        Ok(())
    }

    pub(crate) fn add_manifest(&mut self, name: &str, content: &ManifestContent) {
        let top = folder_of(folder_of(name));
        match content {
            ManifestContent::Record(paths) => self.add(wheel(name), top, paths),
            ManifestContent::LocalSource(_) => self.local.push(wheel(name)),
            ManifestContent::CondaRecord(record) => {
                let mut package = conda(record, top);
                package.is_installed = true;
                self.add(package, top, &record.files);
            }
            ManifestContent::CondaIndex(index) => self.packages.push(conda(index, top)),
            ManifestContent::TorchBuild(build) => {
                self.torch_builds.insert(Text::lossy(environment_of(top)), Text::lossy(build));
            }
        }
    }

    /// `paths` are below `top`.
    pub(crate) fn add(&mut self, package: Package, top: &str, paths: &[String]) {
        let index = self.packages.len();
        for path in paths {
            let owner = self.owners.entry(normalized_path(&format!("{top}/{path}"))).or_insert(index);
            // conda installs a wheel's metadata too, and conda is what can change the package.
            if package.is_conda {
                *owner = index;
            }
        }
        self.packages.push(package);
    }

    pub(crate) fn add_other_name(&mut self, name: &str, other: &str) {
        self.other_names.entry(name.to_owned()).or_default().push(other.to_owned());
    }

    pub(crate) fn add_real_name(&mut self, name: &str, real: &str) {
        self.real_names.entry(name.to_owned()).or_insert_with(|| real.to_owned());
    }

    /// The name by which a package has a file that was read under a name which no package has.
    fn owned_name(&self, name: &str) -> Option<&String> {
        let others = self.other_names.get(name).filter(|_| self.owner(name).is_none())?;
        others.iter().find(|other| self.owner(other).is_some())
    }

    /// The package that has this file installed, or in its archive.
    pub(crate) fn owner(&self, name: &str) -> Option<&Package> {
        self.owners.get(&normalized_path(name)).map(|index| &self.packages[*index])
    }

    /// Gives each binary its owner and environment, and returns the packages.
    pub(crate) fn finish(mut self, binaries: &mut [Binary]) -> Vec<Package> {
        let mut roots: HashMap<&str, &Package> = HashMap::new();
        for package in &self.packages {
            roots.entry(package.environment.as_str()).or_insert(package);
        }
        for binary in binaries {
            if let Some(owned) = self.owned_name(binary.name.as_str()) {
                binary.name = Text::lossy(owned);
            }
            let name = binary.name.as_str();
            let around = name.rmatch_indices('/').find_map(|(end, _)| roots.get(&name[..end]).copied());
            // All that is in a conda package's archive is that package's.
            // conda's `libcublas-dev` owns only a link to the file of `libcublas`.
            let of_real_file = self.real_names.get(name).and_then(|real| self.owner(real));
            let owner = of_real_file
                .or(self.owner(name))
                .or(around.filter(|package| package.is_conda && !package.is_installed));
            binary.package = owner.map(|package| package.name.clone());
            binary.environment = owner.or(around).map(|package| package.environment.clone());
        }
        for package in &mut self.packages {
            package.is_local = self.local.iter().any(|local| is_same(local, package)) && !package.is_conda;
            if ["torch", "pytorch"].contains(&package.name.as_str()) {
                package.built_for = self.torch_builds.get(&package.environment).cloned();
            }
        }
        // An upgrade may leave the older release's metadata behind.
        self.packages.sort_by_cached_key(|package| {
            let numbers = package.version.as_str().split('.').map_while(|part| part.parse().ok());
            let newest_first: Reverse<Vec<u64>> = Reverse(numbers.collect());
            (package.environment.clone(), package.name.clone(), !package.is_conda, newest_first)
        });
        self.packages.dedup_by(|later, earlier| is_same(later, earlier));
        self.packages
    }
}

fn is_same(a: &Package, b: &Package) -> bool {
    a.name == b.name && a.environment == b.environment
}

/// Of any file in `NAME-VERSION.dist-info`.
fn wheel(manifest: &str) -> Package {
    let folder = folder_of(manifest);
    let stem = file_name(folder).trim_end_matches(".dist-info");
    let (name, version) = stem.rsplit_once('-').unwrap_or((stem, "0"));
    let top = folder_of(folder);
    let mut package = Package::new(name, version, environment_of(top));
    package.is_installed = !top.ends_with(".whl");
    package
}

fn conda(record: &CondaPackage, top: &str) -> Package {
    let mut package = Package::new(&record.name, &record.version, top);
    package.is_conda = true;
    package
}

/// `.venv`, of `.venv/lib/python3.12/site-packages`. Any other folder of packages is an environment by itself.
pub(crate) fn environment_of(packages: &str) -> &str {
    let python = folder_of(packages);
    let lib = folder_of(python);
    let is_usual = file_name(packages).ends_with("-packages")
        && file_name(python).starts_with("py")
        && file_name(lib).starts_with("lib");
    if is_usual { folder_of(lib) } else { packages }
}
