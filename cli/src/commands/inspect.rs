//! `gpufleet inspect`: the GPU code that built files hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::{BufWriter, Write as _};

use gpufleet_compat::internal::counted;
use gpufleet_compat::{AnyTarget, Binary, BuiltImage, ContainerImage, Fatbin, FatbinRole};
use gpufleet_scan::Depth;
use itertools::Itertools;

use crate::args::BuiltFileArgs;
use crate::description::Description;
use crate::output::{self, or_unknown, printable};
use crate::registry::RegistrySettings;

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("files", |files| files.required(true)))]
pub(super) struct InspectArgs {
    #[command(flatten)]
    files: BuiltFileArgs,
    /// List targets from the headers alone, as cuobjdump does: no toolkits, and no fatbins among the program's data
    #[arg(long)]
    quick: bool,
    /// Print JSON, which check and POST /fleet/check take as it is
    #[arg(long)]
    json: bool,
    /// List every file, folder and link that a container of the image sees
    #[arg(long, help_heading = "Container images", conflicts_with_all = ["json", "quick"])]
    list_files: bool,
}

pub(super) fn run(args: &InspectArgs, network: &RegistrySettings) -> anyhow::Result<()> {
    let inputs = args.files.open(network)?;
    if args.list_files {
        let mut lines = BufWriter::new(std::io::stdout());
        // The depth of a check, whose cache then serves both. A reader that has had enough is no error.
        return inputs.list_files(Depth::Fatbins, |entry| _ = writeln!(lines, "{}", printable(entry)));
    }
    let depth = if args.quick { Depth::Headers } else { Depth::Images };
    let description = inputs.read(depth, |_| true)?;
    if args.json {
        return output::print_json(&description);
    }
    // An image has thousands of files that have nothing to do with GPUs.
    let is_shown = |binary: &&Binary| {
        binary.has_gpu_code() || !binary.needs.is_empty() || description.path_in_image(&binary.name).is_none()
    };
    let mut paragraphs: Vec<_> =
        description.images.iter().map(|image| describe_image(image, &description)).collect();
    for binary in description.binaries.iter().filter(is_shown) {
        paragraphs.push(describe(binary, args.quick)?);
    }
    output::print(&paragraphs.join("\n"))
}

fn describe_image(image: &ContainerImage, description: &Description) -> String {
    let digest = image.digest.as_ref().map(|digest| format!(", {digest}")).unwrap_or_default();
    let mut lines = vec![format!("{}: {}{digest}", image.name, if image.is_sif { "SIF" } else { "image" })];
    for platform in &image.platforms {
        if platform.root.is_none() {
            lines.push(format!("  {}: not read", platform.host_arch));
            continue;
        }
        let own =
            description.binaries.iter().filter(|binary| platform.path_of(binary.name.as_str()).is_some());
        let with_code = own.clone().filter(|binary| binary.has_gpu_code()).count();
        let built = counted(own.count() as u64, "built file");
        lines.push(format!("  {}: {built}, {with_code} with GPU code", platform.host_arch));
        lines.extend(platform.variables.iter().map(|(name, value)| format!("    {name}={value}")));
        let libcuda = platform.libcuda.as_ref().and_then(|libcuda| platform.path_of(libcuda.binary.as_str()));
        let unread = description
            .unread
            .iter()
            .filter_map(|file| Some((platform.path_of(file.name.as_str())?, &file.reason)));
        lines.extend(unread.map(|(path, reason)| format!("    not read: {path} is {reason}")));
        lines.extend(libcuda.map(|path| format!("    its own libcuda: {path}")));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn describe(binary: &Binary, is_quick: bool) -> anyhow::Result<String> {
    let mut text = format!("{}: {}\n", printable(&binary.name), printable(summary(binary)));
    if !binary.needs.is_empty() {
        writeln!(text, "  needs {}", printable(binary.needs.iter().join(" ")))?;
    }
    let rows = target_rows(binary, is_quick);
    if !rows.is_empty() {
        let heading = ["  TARGET", "IMAGES", "SIZE", "VERSION", "PACKED", ""];
        text.push_str(&output::table_with_heading(heading, rows)?);
    }
    Ok(text)
}

/// `shared library, x86_64, CUDA 12.8`
fn summary(binary: &Binary) -> String {
    let mut facts = Vec::new();
    if let Some(kind) = &binary.kind {
        facts.push(kind.as_str().replace('_', " "));
    }
    if let Some(arch) = &binary.host_arch {
        facts.push(arch.to_string());
    }
    if let Some(toolkit) = binary.toolkit {
        // Without a cubin to tell it, the toolkit is only the least that the runtime's soname allows.
        let mut images = binary.fatbins.iter().flat_map(|fatbin| &fatbin.images);
        let is_exact = images.any(|image| image.toolkit == Some(toolkit));
        let bound = if is_exact { "" } else { " or later" };
        facts.push(format!("CUDA {toolkit}{bound}"));
    }
    facts.extend(binary.package.as_ref().map(|package| format!("of {package}")));
    if !binary.has_gpu_code() {
        facts.push("no GPU code".to_owned());
    }
    facts.join(", ")
}

fn target_rows(binary: &Binary, is_quick: bool) -> Vec<[String; 6]> {
    let mut by_target = BTreeMap::<_, TargetTotals>::new();
    for fatbin in &binary.fatbins {
        for image in &fatbin.images {
            let key = (remark(fatbin), &image.form, &image.target);
            by_target.entry(key).or_default().add(image, fatbin.count, is_quick);
        }
    }
    by_target.into_iter().map(|((remark, ..), totals)| totals.row(remark)).collect()
}

fn remark(fatbin: &Fatbin) -> &'static str {
    match fatbin.role {
        _ if !fatbin.has_kernels => "without kernels",
        FatbinRole::Relocatable => "relocatable",
        FatbinRole::OnDemand => "loaded on demand",
        _ => "",
    }
}

/// What the images of one target add up to.
#[derive(Default)]
struct TargetTotals {
    labels: BTreeSet<String>,
    count: u64,
    bytes: u64,
    versions: BTreeSet<String>,
    compressions: BTreeSet<String>,
}

impl TargetTotals {
    fn add(&mut self, image: &BuiltImage, count: u32, is_quick: bool) {
        self.labels.insert(image.label());
        self.count += u64::from(count);
        self.bytes = self.bytes.saturating_add(image.bytes);
        self.versions.extend(version(image, is_quick));
        let compression = image.compression.map_or_else(|| "no".to_owned(), |method| method.to_string());
        self.compressions.insert(compression);
    }

    fn row(&self, remark: &str) -> [String; 6] {
        [
            format!("  {}", self.labels.iter().join(", ")),
            self.count.to_string(),
            output::size(self.bytes),
            self.versions.iter().join(", "),
            self.compressions.iter().join(", "),
            remark.to_owned(),
        ]
    }
}

fn version(image: &BuiltImage, is_quick: bool) -> Option<String> {
    match image.target {
        Some(AnyTarget::Cubin(_)) if !is_quick => Some(format!("CUDA {}", or_unknown(image.toolkit))),
        _ => image.isa.map(|isa| format!("ISA {isa}")),
    }
}
