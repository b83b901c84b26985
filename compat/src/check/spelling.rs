//! Describes a build not yet made, from its targets in a build tool's spelling.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Binary, BuiltImage, CheckError, Compression, Fatbin};
use crate::gpu::{AnyTarget, Suffix, Target, Toolkit, tables};
use crate::value::ParseError;

const EXPECTED: &str = "a target as nvcc (sm_90a, compute_90, -gencode …), CMake (90-real, 90-virtual, 90), \
    PyTorch (9.0, 9.0+PTX) or HIP (gfx942) spells it";
const MODES: &str = "a mode of compression: default, size, speed, balance or none";

#[derive(Default)]
struct TargetList {
    targets: BTreeSet<AnyTarget>,
    compression: Option<Compression>,
}

impl TargetList {
    fn add(&mut self, source: Option<Target>, targets: Vec<AnyTarget>) {
        self.targets.extend(targets.into_iter().map(|target| compiled_from(source, target)));
    }
}

/// What the targets that follow in a list belong to.
#[derive(Clone, Copy)]
enum Section {
    /// nvcc's `-code`.
    Code,
    /// Anything else; after `arch=`, with what they are compiled from.
    Targets { source: Option<Target> },
}

/// The images that one entry of a list asks for.
fn entry(word: &str) -> Result<Vec<AnyTarget>, ParseError> {
    let cubin = AnyTarget::Cubin;
    let ptx = |target: Target| AnyTarget::Ptx(target.ptx());
    let both = |target| vec![cubin(target), ptx(target)];
    let lower = word.to_ascii_lowercase();
    let is_number = lower.starts_with(|c: char| c.is_ascii_digit());
    if !is_number && !["sm", "compute_", "gfx"].iter().any(|prefix| lower.starts_with(prefix)) {
        return Err(ParseError::new(word, EXPECTED));
    }
    Ok(match lower.rsplit_once(['-', '+']) {
        Some((name, "real")) => vec![cubin(name.parse()?)],
        Some((name, "virtual")) => vec![ptx(name.parse()?)],
        Some((name, "ptx")) => both(name.parse()?),
        // CMake's bare 90 is both; PyTorch's 9.0 is the cubin alone.
        _ if is_number && !word.contains('.') => both(word.parse()?),
        _ => vec![word.parse()?],
    })
}

/// What nvcc compiles from family PTX is a family cubin, whatever it is called.
fn compiled_from(source: Option<Target>, target: AnyTarget) -> AnyTarget {
    match (source, target) {
        (Some(source), AnyTarget::Cubin(cubin))
            if source.suffix == Suffix::Family && source.loads_on(cubin.capability) =>
        {
            AnyTarget::Cubin(Target { suffix: cubin.suffix.max(Suffix::Family), ..cubin })
        }
        (_, other) => other,
    }
}

fn read(text: &str) -> Result<TargetList, ParseError> {
    let mut words =
        text.split(|c: char| c.is_whitespace() || ",;=[]\"'\\".contains(c)).filter(|w| !w.is_empty());
    let mut list = TargetList::default();
    // nvcc's last -arch goes with every -code, before or after it.
    let mut arch = None;
    let mut codes = Vec::new();
    let mut section = Section::Targets { source: None };
    while let Some(word) = words.next() {
        let mut value =
            || words.next().ok_or_else(|| ParseError::new(word, "complete: a value must follow it"));
        match word {
            "-gencode" | "--generate-code" | "--offload-arch" => section = Section::Targets { source: None },
            "-arch" | "--gpu-architecture" => arch = Some(value()?),
            "-code" | "--gpu-code" => section = Section::Code,
            "-compress-mode" | "--compress-mode" => {
                list.compression = match value()? {
                    "size" | "balance" => Some(Compression::Zstd),
                    "default" | "speed" | "none" => None,
                    other => return Err(ParseError::new(other, MODES)),
                };
            }
            "arch" => {
                section = Section::Targets { source: Some(value()?.parse()?) };
                if value() != Ok("code") {
                    return Err(ParseError::new(text, "complete: each arch= needs a code= after it"));
                }
            }
            _ => match section {
                Section::Code => codes.extend(entry(word)?),
                Section::Targets { source } => list.add(source, entry(word)?),
            },
        }
    }
    let source: Option<Target> = arch.map(str::parse).transpose()?;
    if let Some((word, target)) = arch.zip(source).filter(|_| codes.is_empty()) {
        list.targets.extend(entry(word)?);
        list.targets.insert(AnyTarget::Ptx(target.ptx()));
        list.targets.insert(AnyTarget::Ptx(target.capability.plain().ptx()));
    }
    list.add(source, codes);
    if list.targets.is_empty() { Err(ParseError::new(text, EXPECTED)) } else { Ok(list) }
}

fn nvidia_image(name: &AnyTarget, target: Target, toolkit: Option<Toolkit>) -> Result<BuiltImage, String> {
    let toolkit = toolkit.ok_or("give the toolkit too, since it decides which drivers can run the build")?;
    let is_known = tables().knows_level(toolkit.level());
    match tables().target(target) {
        Some(row) if !row.in_toolkit(toolkit) => {
            let last = row.last_toolkit.map_or_else(|| "or later".to_owned(), |last| format!("to {last}"));
            return Err(format!(
                "CUDA {toolkit} cannot build {name}, which needs {} {last}",
                row.first_toolkit
            ));
        }
        None if is_known => return Err(format!("CUDA {toolkit} has no target {name}")),
        _ => {}
    }
    let is_ptx = matches!(name, AnyTarget::Ptx(_));
    Ok(BuiltImage {
        isa: tables().highest_isa(toolkit.level(), None).filter(|_| is_ptx && is_known),
        toolkit: (!is_ptx).then_some(toolkit),
        ..BuiltImage::default()
    })
}

pub(super) fn planned_binary(text: &str, toolkit: Option<Toolkit>) -> Result<Binary, CheckError> {
    let refuse = |reason: String| CheckError(format!("targets: {reason}"));
    let TargetList { targets, compression } = read(text).map_err(|error| refuse(error.to_string()))?;
    let mut nvidia = Fatbin::default();
    let mut amd = Fatbin::default();
    for name in &targets {
        let (fatbin, image) = match *name {
            AnyTarget::Cubin(target) => (&mut nvidia, nvidia_image(name, target, toolkit)),
            AnyTarget::Ptx(target) => (&mut nvidia, nvidia_image(name, target.0, toolkit)),
            _ => (&mut amd, Ok(BuiltImage::default())),
        };
        let image = image.map_err(refuse)?;
        fatbin.images.push(BuiltImage { target: Some(name.clone()), compression, ..image });
    }
    Ok(Binary { toolkit, fatbins: vec![nvidia, amd], ..Binary::new(&targets.iter().join(",")) })
}
