//! Turns kinds of NVIDIA nodes into builds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::admission::{Admitted, Kind, Platform, Toolkits, split};
use super::compiler::Compiler;
use super::findings::Cohorts;
use super::{Build, Draft, Group, HostCompilers, PtxChoice, ToolkitRange, common_ptx, explain, limits};
use crate::load::{Image, load};
use crate::tables::tables;
use crate::target::{AnyTarget, GpuCapability, Target, Vendor};
use crate::version::Toolkit;

/// The builds, and the members of each.
pub(super) fn builds<'a>(
    kinds: &'a BTreeMap<Kind, Cohorts>,
    toolkits: &Toolkits,
    draft: &mut Draft,
) -> (Vec<Build>, Vec<Vec<Admitted<'a>>>) {
    let mut platforms: BTreeMap<&Platform, Vec<_>> = BTreeMap::new();
    for (kind, cohorts) in kinds {
        platforms.entry(&kind.platform).or_default().extend(admit(kind, cohorts, toolkits, draft));
    }
    let (mut builds, mut member_lists) = (Vec::new(), Vec::new());
    for (platform, members) in platforms {
        for (range, members) in split(members) {
            builds.push((platform, build(platform, &range, &members, toolkits, draft)));
            member_lists.push(members);
        }
    }
    (name(builds), member_lists)
}

/// A device that cannot be served makes its node uncovered, but the node's other devices keep their targets.
fn admit<'a>(
    kind: &Kind,
    cohorts: &'a Cohorts,
    toolkits: &Toolkits,
    draft: &mut Draft,
) -> Option<Admitted<'a>> {
    let (devices, unserved): (Vec<_>, Vec<_>) = kind.devices.iter().partition(|device| {
        toolkits.candidates().iter().any(|compiler| compiler.serve(**device, kind.driver.as_ref()).is_ok())
    });
    for device in unserved {
        draft.uncovered.add(explain::unserved(kind, device, toolkits), cohorts);
    }
    let kind = Kind { devices, ..kind.clone() };
    let Some((bar, range)) = toolkits.range(&kind, toolkits.given) else {
        if !kind.devices.is_empty() {
            draft.uncovered.add(explain::no_common_toolkit(&kind), cohorts);
        }
        return None;
    };
    Some(Admitted { kind, cohorts, bar, range })
}

fn images(members: &[Admitted], compiler: &Compiler, toolkits: &Toolkits) -> Vec<Image> {
    let mut best = BTreeSet::new();
    for Admitted { kind, .. } in members {
        for device in &kind.devices {
            best.extend(compiler.serve(*device, kind.driver.as_ref()).map(|loaded| (*device, loaded.image)));
        }
    }
    // Devices ascend, so the first cubin of a major is the one that reaches furthest.
    let mut cubins = BTreeSet::<Target>::new();
    let mut ptx = BTreeSet::new();
    for (device, image) in best {
        match image {
            Image::Cubin(_) if toolkits.query.is_minimal() && cubins.iter().any(|c| c.loads_on(device)) => {
                false
            }
            Image::Cubin(target) => cubins.insert(target),
            Image::Ptx(needed) => ptx.insert(needed),
        };
    }
    let for_later_gpus = match toolkits.query.ptx() {
        PtxChoice::Highest => cubins.last(),
        PtxChoice::Lowest => cubins.first(),
        PtxChoice::None => None,
    };
    ptx.extend(for_later_gpus.map(|target| compiler.ptx(*target)));
    cubins.into_iter().map(Image::Cubin).chain(ptx.into_iter().map(Image::Ptx)).collect()
}

fn build(
    platform: &Platform,
    range: &RangeInclusive<usize>,
    members: &[Admitted],
    toolkits: &Toolkits,
    draft: &mut Draft,
) -> Build {
    let chosen = toolkits.choose(range, members);
    let compiler = &toolkits.all[chosen];
    let images = images(members, compiler, toolkits);

    let mut groups: BTreeMap<_, Cohorts> = BTreeMap::new();
    for Admitted { kind, cohorts, .. } in members {
        let driver = kind.driver.as_ref();
        for &device in &kind.devices {
            // The finished build goes through the load rule again, so a group says what the driver will do.
            match load(&images, Some(compiler.toolkit), device, driver) {
                Ok(loaded) => {
                    let key = (device, driver.map(|driver| driver.level), loaded.runs, loaded.image);
                    groups.entry(key).or_default().extend(*cohorts);
                }
                Err(error) => draft.uncovered.add(explain::does_not_load(device, error), *cohorts),
            }
        }
        for note in explain::compromises(kind, compiler) {
            draft.warnings.add(note, *cohorts);
        }
    }

    let query = toolkits.query;
    let groups = groups.into_iter().map(|((device, driver_cuda, runs, image), cohorts)| Group {
        capability: GpuCapability::Nvidia(device),
        driver_cuda,
        runs,
        image: image.into(),
        jit_ptx: common_ptx(&[(device, driver_cuda)], query.toolkit, query.llvm, query.features()),
        nodes: draft.census.nodes(&cohorts),
    });
    let (targets, ptx) = images.into_iter().partition_map(|image| match image {
        Image::Cubin(target) => itertools::Either::Left(AnyTarget::Cubin(target)),
        Image::Ptx(ptx) => itertools::Either::Right(ptx),
    });
    Build {
        name: String::new(),
        vendor: Vendor::Nvidia,
        host_arch: platform.arch.clone(),
        toolkit: Some(compiler.toolkit),
        toolkit_range: Some(ToolkitRange {
            min: toolkits.all[*range.start()].toolkit,
            max: toolkits.all[*range.end()].toolkit,
        }),
        host_compilers: host_compilers(compiler.toolkit),
        targets,
        ptx,
        groups: groups.collect(),
        limits: limits::of_build(range, chosen, members, toolkits, draft.census),
    }
}

fn host_compilers(toolkit: Toolkit) -> Option<HostCompilers> {
    let row = tables().toolkit(toolkit)?;
    Some(HostCompilers { max_gcc: row.max_gcc.clone()?, max_clang: row.max_clang.clone()? })
}

/// Gives each build the shortest of its names that no other build could have.
fn name(builds: Vec<(&Platform, Build)>) -> Vec<Build> {
    let names = |(platform, build): &(&Platform, Build)| {
        let (major, minor) = build.toolkit.map_or((0, 0), |toolkit| (toolkit.major, toolkit.minor));
        let short = if platform.tegra { "tegra".to_owned() } else { platform.arch.to_string() };
        let full = if platform.tegra { format!("tegra-{}", platform.arch) } else { short.clone() };
        [
            format!("nvidia-{short}-cuda{major}"),
            format!("nvidia-{short}-cuda{major}.{minor}"),
            format!("nvidia-{full}-cuda{major}.{minor}"),
        ]
    };
    let candidates: Vec<_> = builds.iter().map(names).collect();
    let is_unique = |name: &&String| candidates.iter().filter(|names| names.contains(name)).count() == 1;
    let chosen = candidates.iter().map(|names| names.iter().find(is_unique).unwrap_or(&names[2]).clone());
    builds.into_iter().zip(chosen).map(|((_, build), name)| Build { name, ..build }).collect()
}
