//! The files that describe a package: wheels' RECORD, and conda's metadata. No code of a package is run.

use anyhow::{Context, ensure};
use gpufleet_compat::internal::{file_name, folder_of};
use serde::{Deserialize, Serialize};

use crate::elsewhere::editable_folder;
use crate::wanted::has_text_name;

const MAX_MANIFEST_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manifest {
    /// A wheel's list of its files.
    Record,
    /// Where pip took a package from, if not from an index.
    DirectUrl,
    /// A package that conda has installed.
    CondaRecord,
    /// A conda package in its archive.
    CondaIndex,
    TorchVersion,
}

/// What a manifest says, without the files that cannot hold code.
#[derive(Serialize, Deserialize)]
pub(crate) enum ManifestContent {
    Record(Vec<String>),
    /// The package was built from a local folder, and is still read from this one if it is editable.
    LocalSource(Option<String>),
    CondaRecord(CondaPackage),
    CondaIndex(CondaPackage),
    /// Such as `cuda 12.8`.
    TorchBuild(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CondaPackage {
    pub(crate) name: String,
    pub(crate) version: String,
    #[serde(default)]
    pub(crate) files: Vec<String>,
}

impl Manifest {
    pub(crate) fn of(name: &str) -> Option<Self> {
        let folder = file_name(folder_of(name));
        match file_name(name) {
            "RECORD" if folder.ends_with(".dist-info") => Some(Self::Record),
            "direct_url.json" if folder.ends_with(".dist-info") => Some(Self::DirectUrl),
            "index.json" if folder == "info" => Some(Self::CondaIndex),
            "version.py" if folder == "torch" => Some(Self::TorchVersion),
            file if folder == "conda-meta" && file.ends_with(".json") => Some(Self::CondaRecord),
            _ => None,
        }
    }

    /// `None` if it says nothing of use.
    pub(crate) fn parse(self, data: &[u8]) -> anyhow::Result<Option<ManifestContent>> {
        ensure!(data.len() as u64 <= MAX_MANIFEST_BYTES, "it is over the limit of 256 MiB");
        Ok(match self {
            Self::Record => {
                let rows = String::from_utf8_lossy(data);
                // Each row ends in a hash and a size.
                let paths =
                    rows.lines().filter_map(|row| Some(row.rsplitn(3, ',').last()?.trim_matches('"')));
                Some(ManifestContent::Record(
                    paths.filter(|path| !has_text_name(path)).map(str::to_owned).collect(),
                ))
            }
            Self::DirectUrl => memchr::memmem::find(data, b"\"dir_info\"").map(|_| {
                ManifestContent::LocalSource(editable_folder(data).map(|folder| folder.display().to_string()))
            }),
            Self::CondaRecord => {
                let mut record: CondaPackage =
                    serde_json::from_slice(data).context("it is not a conda package record")?;
                record.files.retain(|path| !has_text_name(path));
                Some(ManifestContent::CondaRecord(record))
            }
            // Other programs have a file of this name too.
            Self::CondaIndex => serde_json::from_slice(data).ok().map(ManifestContent::CondaIndex),
            Self::TorchVersion => {
                torch_build(&String::from_utf8_lossy(data)).map(ManifestContent::TorchBuild)
            }
        })
    }
}

/// Of lines such as `cuda: Optional[str] = '12.8'` and `hip = None`.
fn torch_build(source: &str) -> Option<String> {
    let value = |variable: &str| {
        let assignments = source.lines().filter_map(|line| line.split_once('='));
        let mut own = assignments.filter(|(left, _)| left.split(':').next().map(str::trim) == Some(variable));
        own.next().map(|(_, value)| value.trim().trim_matches(['\'', '"']))
    };
    let is_set = |value: &&str| *value != "None";
    let cuda = value("cuda")?;
    let of_rocm = value("hip").filter(is_set).map(|version| format!("rocm {version}"));
    of_rocm.or(Some(cuda).filter(is_set).map(|version| format!("cuda {version}"))).or(Some("cpu".to_owned()))
}
