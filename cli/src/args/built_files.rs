//! The built files, environments and images that commands read.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use gpufleet_compat::{ContainerImage, HostArch};
use gpufleet_scan::{Depth, Globs, Image, Scan, ScanOptions, scan_paths};
use itertools::Itertools;

use super::images::ImageArgs;
use crate::description::Description;
use crate::files;
use crate::output::{self, printable};
use crate::progress::{self, LayerBars};
use crate::registry::RegistrySettings;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct BuiltFileArgs {
    /// Environments and other folders, images (docker://NAME, or saved), wheels, conda packages, tar archives, built files, or a saved `inspect --json`
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Skip the files and folders that match, such as CMakeFiles or '*_test'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Treat this folder as / for the absolute links in it, as an unpacked image needs
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    #[command(flatten)]
    images: ImageArgs,
}

/// The inputs, told apart. Of an image, only the manifests have been read.
pub(crate) struct Inputs<'a> {
    args: &'a BuiltFileArgs,
    exclude: Globs,
    paths: Vec<&'a Path>,
    saved: Vec<&'a Path>,
    images: Vec<Image>,
}

impl BuiltFileArgs {
    pub(crate) fn open(&self, network: &RegistrySettings) -> anyhow::Result<Inputs<'_>> {
        let exclude = Globs::new(&self.exclude)?;
        let mut inputs =
            Inputs { args: self, exclude, paths: Vec::new(), saved: Vec::new(), images: Vec::new() };
        for path in self.files.iter().map(PathBuf::as_path).unique() {
            if is_json(path) {
                inputs.saved.push(path);
            } else if let Some(image) = self.images.open(path, network)? {
                inputs.images.push(image);
            } else {
                inputs.paths.push(path);
            }
        }
        ensure!(
            !inputs.images.is_empty() || !self.images.has_flags(),
            "--env and --platform apply only to an image that is read now; for a saved scan, give them to inspect"
        );
        Ok(inputs)
    }
}

impl Inputs<'_> {
    /// With no platform read yet.
    pub(crate) fn image_outlines(&self) -> Vec<ContainerImage> {
        self.images.iter().map(Image::outline).collect()
    }

    /// Of each image, it reads the platforms that `is_needed`.
    pub(crate) fn read(
        &self,
        depth: Depth,
        is_needed: impl Fn(&HostArch) -> bool,
    ) -> anyhow::Result<Description> {
        let mut description = Description::default();
        description.add_scan(self.scan_paths(depth)?)?;
        let (cache, bars) = (self.args.images.cache(), LayerBars::new()?);
        let options = self.args.images.options(depth, &self.exclude, cache.as_ref(), &bars);
        for image in &self.images {
            let mut outline = image.outline();
            let name = outline.name.clone();
            for platform in &mut outline.platforms {
                let arch = &platform.host_arch;
                if is_needed(arch)
                    && self.args.images.wants(arch)
                    && let Some(read) = image.read(arch, options).with_context(|| name.to_string())?
                {
                    *platform = read.platform;
                    description.add_scan(read.scan)?;
                }
            }
            description.images.push(outline);
        }
        for path in &self.saved {
            description.add_saved(path, &self.exclude)?;
        }
        Ok(description)
    }

    /// Gives each entry of each image to `write`.
    pub(crate) fn list_files(&self, depth: Depth, mut write: impl FnMut(&str)) -> anyhow::Result<()> {
        ensure!(self.paths.is_empty() && self.saved.is_empty(), "--list-files takes only images");
        let (cache, bars) = (self.args.images.cache(), LayerBars::new()?);
        let options = self.args.images.options(depth, &self.exclude, cache.as_ref(), &bars);
        for image in &self.images {
            let ContainerImage { name, platforms, .. } = image.outline();
            for platform in platforms.iter().filter(|platform| self.args.images.wants(&platform.host_arch)) {
                image.list(&platform.host_arch, options, &mut write).with_context(|| name.to_string())?;
            }
        }
        Ok(())
    }

    fn scan_paths(&self, depth: Depth) -> anyhow::Result<Scan> {
        let progress = progress::of_files()?;
        let on_file = |name: &str, size| {
            progress.set_message(printable(name));
            progress.inc(size);
        };
        let options =
            ScanOptions { depth, exclude: &self.exclude, root: self.args.root.as_deref(), on_file: &on_file };
        let scan = scan_paths(&self.paths, options);
        drop(progress);
        let scan = scan?;
        note_what_was_passed(&scan);
        if let Some(path) = self.paths.iter().find(|path| depth == Depth::Fatbins && is_within_packages(path))
        {
            output::note(format!(
                "{} is judged as your own build; for its package's rules, check the whole environment",
                path.display()
            ));
        }
        Ok(scan)
    }
}

fn is_within_packages(path: &Path) -> bool {
    path.ancestors()
        .skip(1)
        .any(|folder| folder.ends_with("site-packages") || folder.ends_with("dist-packages"))
}

/// No built file or archive starts with a brace.
fn is_json(path: &Path) -> bool {
    if files::is_stdin(path) {
        return true;
    }
    let mut head = Vec::new();
    let is_read = path.is_file()
        && std::fs::File::open(path).and_then(|file| file.take(64).read_to_end(&mut head)).is_ok();
    is_read && encoding_rs::UTF_8.decode(&head).0.trim_start().starts_with('{')
}

fn note_what_was_passed(scan: &Scan) {
    for file in &scan.skipped {
        output::note(format!("skipped: {file}"));
    }
    // Every virtual environment links to its Python, which is neither GPU code nor a GPU library.
    let relevant = scan.binaries.iter().filter(|binary| binary.has_gpu_code() || binary.soname.is_some());
    let mut outside = relevant.filter_map(|binary| Some((&binary.name, binary.read_outside.as_ref()?)));
    if let Some((name, target)) = outside.next() {
        let more = match outside.count() {
            0 => String::new(),
            count => format!(", and so were {count} more"),
        };
        output::note(format!("{name} was read through a link out of the given paths, as {target}{more}"));
    }
}
