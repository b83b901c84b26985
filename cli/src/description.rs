//! What `inspect --json` prints, and `check` sends.

use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use gpufleet_compat::internal::without_code;
use gpufleet_compat::{Binary, ContainerImage, Package, Text, UnreadFile};
use gpufleet_scan::{Globs, Scan};
use serde::{Deserialize, Serialize};

use crate::{files, messages};

#[derive(Default, Serialize, Deserialize)]
#[serde(expecting = "what gpufleet inspect --json prints: an object with `binaries`")]
pub(crate) struct Description {
    pub(crate) binaries: Vec<Binary>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) packages: Vec<Package>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unread: Vec<UnreadFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) images: Vec<ContainerImage>,
}

impl Description {
    /// Names every file that cannot be read, and then gives no answer about the others.
    pub(crate) fn add_scan(&mut self, mut scan: Scan) -> anyhow::Result<()> {
        // The last one is printed as the command's own error.
        if let Some((last, earlier)) = scan.unreadable.split_last() {
            for file in earlier {
                messages::error(&anyhow!("{file}"));
            }
            bail!("{last}");
        }
        self.unread.extend(scan.skipped.iter().filter_map(|file| file.to_unread()));
        self.binaries.append(&mut scan.binaries);
        self.packages.append(&mut scan.packages);
        Ok(())
    }

    pub(crate) fn add_saved(&mut self, path: &Path, exclude: &Globs) -> anyhow::Result<()> {
        let saved: Self = files::read_json(path)?;
        ensure!(
            !saved.binaries.is_empty() || !saved.images.is_empty(),
            "{}: it describes no file",
            files::name(path)
        );
        let is_known =
            |package: &&Package| self.packages.iter().any(|known| known.environment == package.environment);
        if let Some(package) = saved.packages.iter().find(is_known) {
            bail!(
                "{}: another input has an environment {} too; check them one by one",
                files::name(path),
                package.environment
            );
        }
        let is_wanted = |name: &Text| {
            let path_in_image = saved.path_in_image(name);
            !exclude.matches(name.as_str()) && !path_in_image.is_some_and(|path| exclude.matches(path))
        };
        for binary in &saved.binaries {
            if is_wanted(&binary.name) {
                self.binaries.push(binary.clone());
            } else if saved.path_in_image(&binary.name).is_some() {
                self.binaries.extend(without_code(binary));
            }
        }
        self.unread.extend(saved.unread.iter().filter(|file| is_wanted(&file.name)).cloned());
        self.packages
            .extend(saved.packages.iter().filter(|package| is_wanted(&package.environment)).cloned());
        self.images.extend(saved.images);
        Ok(())
    }

    pub(crate) fn path_in_image<'n>(&self, name: &'n Text) -> Option<&'n str> {
        self.images
            .iter()
            .flat_map(|image| &image.platforms)
            .find_map(|platform| platform.path_of(name.as_str()))
    }
}
