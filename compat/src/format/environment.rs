//! The formats that bundle several dialects: environment variables and a CI matrix.

use itertools::Itertools;
use serde_json::{Map, json};

use super::writer::Writer;
use super::{Format, Refusal};
use crate::code::Code;
use crate::gpu::{Toolkit, Vendor, tables};
use crate::plan::Build;

pub(super) fn lines(writer: &mut Writer, format: Format, build: &Build) -> Result<String, Refusal> {
    let mut variables =
        Vec::from_iter(build.toolkit.map(|toolkit| ("GPUFLEET_TOOLKIT", toolkit.to_string())));
    variables.push(("GPUFLEET_DIGEST", writer.plan.digest.clone()));
    let dialects: &[_] = match build.vendor {
        Vendor::Nvidia => &[
            ("CUDAARCHS", Format::Cmake),
            ("TORCH_CUDA_ARCH_LIST", Format::Torch),
            ("NVCC_GENCODE", Format::Nvcc),
            ("HERMETIC_CUDA_COMPUTE_CAPABILITIES", Format::Xla),
        ],
        Vendor::Amd => &[("GPU_TARGETS", Format::Hip), ("PYTORCH_ROCM_ARCH", Format::Hip)],
        Vendor::Unrecognized => &[],
    };
    for (name, dialect) in dialects {
        variables.push((name, writer.write(*dialect, build)?));
    }
    if let Some(toolkit) = build.toolkit {
        variables.extend(resolver_overrides(writer, build, toolkit));
    }
    let line = |(name, value): (&str, String)| match format {
        Format::Env => shlex::try_quote(&value)
            .map(|quoted| format!("{name}={quoted}"))
            .map_err(|error| Refusal::new(Code::TargetUnspellable, format!("{name}: {error}"))),
        _ => Ok(format!("{name}={value}")),
    };
    variables.into_iter().map(line).process_results(|mut lines| lines.join("\n"))
}

/// Makes uv and conda on a builder with no GPU resolve packages as the fleet would. Capped at the toolkit, or
/// V100s on driver 580 would get CUDA 13 packages.
fn resolver_overrides(writer: &mut Writer, build: &Build, toolkit: Toolkit) -> Vec<(&'static str, String)> {
    let level = build.groups.iter().filter_map(|group| group.driver_cuda).fold(toolkit.level(), Ord::min);
    let row = tables().toolkit_rows.iter().rfind(|row| row.toolkit.level() <= level);
    let driver = row.and_then(|row| row.driver.as_ref());
    if driver.is_none() {
        writer.warn(Code::VariableOmitted, format!("UV_CUDA_DRIVER_VERSION is unknown for CUDA {level}"));
    }
    let uv = driver.map(|driver| ("UV_CUDA_DRIVER_VERSION", driver.to_string()));
    uv.into_iter().chain([("CONDA_OVERRIDE_CUDA", level.to_string())]).collect()
}

pub(super) fn matrix(writer: &mut Writer, builds: &[&Build]) -> Result<String, Refusal> {
    let mut include = Vec::new();
    for build in builds {
        let mut entry = Map::new();
        entry.insert("name".into(), json!(build.name));
        entry.insert("vendor".into(), json!(build.vendor));
        entry.insert("host_arch".into(), json!(build.host_arch));
        entry.insert(
            "toolkit".into(),
            json!(build.toolkit.map(|toolkit| toolkit.to_string()).unwrap_or_default()),
        );
        let dialects: &[_] = match build.vendor {
            Vendor::Nvidia => &[Format::Nvcc, Format::Cmake, Format::Torch, Format::Xla],
            Vendor::Amd => &[Format::Hip],
            Vendor::Unrecognized => &[],
        };
        for dialect in dialects {
            entry.insert(dialect.to_string(), json!(writer.write(*dialect, build)?));
        }
        // Another crate's choice of serde_json's features must not change the text.
        entry.sort_keys();
        include.push(entry);
    }
    Ok(json!({ "include": include }).to_string())
}
