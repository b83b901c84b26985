//! Reads the tables of prebuilt packages in `data/`.

use std::cmp::Reverse;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::LazyLock;

use itertools::Itertools;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::variant::{Contents, DependencyLimit, HostBuild, Prebuilt, Variant, Wheel};
use crate::gpu::{AnyTarget, Image, LibraryVersion, Ptx, Toolkit, rows, tables};
use crate::value::{HostArch, ParseError};

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Basis {
    Measured,
    Read,
}

#[derive(Deserialize)]
struct WheelRow {
    package: Prebuilt,
    version: LibraryVersion,
    variant: String,
    #[serde(deserialize_with = "words")]
    pins: Vec<String>,
    host_arch: HostArch,
    on_pypi: bool,
    python: Option<LibraryVersion>,
    newest_python: Option<LibraryVersion>,
    toolkit: Toolkit,
    #[serde(deserialize_with = "words")]
    targets: Vec<AnyTarget>,
    #[serde(deserialize_with = "limits")]
    limits: Vec<DependencyLimit>,
    basis: Basis,
    date: String,
    source: String,
}

#[derive(Deserialize)]
struct ImageRow {
    version: LibraryVersion,
    toolkit: Toolkit,
    tag: String,
    host_arch: HostArch,
    #[serde(deserialize_with = "words")]
    exempt_branches: Vec<u32>,
    date: String,
    source: String,
}

fn words<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(cell: D) -> Result<Vec<T>, D::Error> {
    String::deserialize(cell)?.split_whitespace().map(|word| word.parse().map_err(D::Error::custom)).collect()
}

/// As in `nccl: 5.0 5.2; triton: 12.0@13.0`.
fn limits<'de, D: Deserializer<'de>>(cell: D) -> Result<Vec<DependencyLimit>, D::Error> {
    let mut limits = Vec::new();
    for entry in String::deserialize(cell)?.split_terminator(';') {
        let (dependency, gpus) =
            entry.split_once(':').ok_or_else(|| D::Error::custom("a limit has no colon"))?;
        for gpu in gpus.split_whitespace() {
            limits.push(limit(dependency.trim(), gpu).map_err(D::Error::custom)?);
        }
    }
    Ok(limits)
}

fn limit(dependency: &str, gpu: &str) -> Result<DependencyLimit, ParseError> {
    let (device, ends_at) = match gpu.split_once('@') {
        Some((device, level)) => (device, Some(level.parse()?)),
        None => (gpu, None),
    };
    Ok(DependencyLimit { dependency: dependency.to_owned(), device: device.parse()?, ends_at })
}

impl From<WheelRow> for Variant {
    fn from(row: WheelRow) -> Self {
        let isa = tables().highest_isa(row.toolkit.level(), None);
        let image = |target: &AnyTarget| match *target {
            AnyTarget::Cubin(target) => Some(Image::Cubin(target)),
            AnyTarget::Ptx(target) => Some(Image::Ptx(Ptx { target, isa })),
            _ => None,
        };
        let wheel = Wheel {
            is_on_pypi: row.on_pypi,
            pythons: row.python.zip(row.newest_python).map(|(oldest, newest)| oldest..=newest),
            images: row.targets.iter().filter_map(image).collect(),
            limits: row.limits,
        };
        let build = HostBuild {
            host_arch: row.host_arch,
            contents: Contents::Wheel(wheel),
            is_measured: row.basis == Basis::Measured,
            date: row.date,
            source: row.source,
        };
        Self {
            package: row.package,
            version: row.version,
            name: row.variant,
            pins: row.pins,
            toolkit: row.toolkit,
            builds: vec![build],
        }
    }
}

impl From<ImageRow> for Variant {
    fn from(row: ImageRow) -> Self {
        let build = HostBuild {
            host_arch: row.host_arch,
            contents: Contents::Image { exempt_branches: row.exempt_branches },
            is_measured: false,
            date: row.date,
            source: row.source,
        };
        Self {
            package: Prebuilt::CudaImage,
            version: row.version,
            name: row.tag,
            pins: Vec::new(),
            toolkit: row.toolkit,
            builds: vec![build],
        }
    }
}

fn all_variants() -> Vec<Variant> {
    let wheels = rows::<WheelRow>(include_str!("../../data/prebuilt-wheels.csv"));
    let images = rows::<ImageRow>(include_str!("../../data/cuda-images.csv"));
    let of_rows = wheels.into_iter().map(Variant::from).chain(images.into_iter().map(Variant::from));
    let mut variants = Vec::<Variant>::new();
    for mut row in of_rows {
        let is_same = |known: &&mut Variant| {
            (known.package, &known.version, &known.name, &known.pins)
                == (row.package, &row.version, &row.name, &row.pins)
        };
        match variants.iter_mut().find(is_same) {
            Some(known) => known.builds.append(&mut row.builds),
            None => variants.push(row),
        }
    }
    let preference = |variant: &Variant| {
        let is_on_pypi = variant.builds.iter().filter_map(HostBuild::wheel).any(|wheel| wheel.is_on_pypi);
        let newest_first = Reverse((variant.version.clone(), is_on_pypi, variant.toolkit));
        (variant.package, newest_first, variant.pins.len())
    };
    variants.into_iter().sorted_by_key(preference).collect()
}

impl Prebuilt {
    /// The best first: the newest release; in a release, the variant on PyPI, then the newest CUDA, then the fewest pins.
    pub(crate) fn variants(self) -> &'static [Variant] {
        static ALL: LazyLock<Vec<Variant>> = LazyLock::new(all_variants);
        let mut by_package = ALL.chunk_by(|a, b| a.package == b.package);
        by_package.find(|variants| variants[0].package == self).unwrap_or_default()
    }
}
