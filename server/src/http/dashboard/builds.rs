//! The answer: a card for each build, and what the plan leaves out or warns of.

use gpufleet_compat::{Build, Format, Runs, Vendor};
use maud::{Markup, html};

use super::parts::{self, counted, or_unknown};
use super::value::{self, Answer};
use super::visit::{Links, Visit};

/// A format, and where its value goes.
type FormatTab = (Format, &'static str);

const NVIDIA: [FormatTab; 13] = [
    (Format::Nvcc, "nvcc's flags, and NCCL's NVCC_GENCODE"),
    (Format::Cmake, "CMAKE_CUDA_ARCHITECTURES, or CUDAARCHS"),
    (Format::Torch, "TORCH_CUDA_ARCH_LIST"),
    (Format::Xla, "HERMETIC_CUDA_COMPUTE_CAPABILITIES"),
    (Format::Bazel, "archs of rules_cuda"),
    (Format::Paddle, "PaddlePaddle's CMake flags"),
    (Format::Cupy, "CUPY_NVCC_GENERATE_CODE"),
    (Format::Clang, "clang's flags. Also set your LLVM version, under More options"),
    (Format::Llc, "llc's flags, for one PTX"),
    (Format::Rustc, "rustc's flags, for one PTX"),
    (Format::Nvrtc, "NVRTC's option, for one PTX"),
    (Format::Spack, "Spack's variant"),
    (Format::Nix, "cudaCapabilities of Nixpkgs"),
];
const AMD: [FormatTab; 2] = [
    (Format::Hip, "GPU_TARGETS, CMAKE_HIP_ARCHITECTURES or PYTORCH_ROCM_ARCH"),
    (Format::Hipcc, "hipcc's flags"),
];
const OF_BOTH: [FormatTab; 3] = [
    (Format::Env, "Variables, quoted for a shell"),
    (Format::GithubEnv, "Variables, for $GITHUB_ENV"),
    (Format::GithubMatrix, "A GitHub Actions matrix, with a job for every build of the plan"),
];

pub(super) fn cards(visit: &Visit, answer: &Answer) -> Markup {
    let (links, plan) = (&visit.links, answer.plan);
    // Where no node is uncovered, a warning is what keeps the plan from being complete.
    let warnings_come_first = !plan.complete && plan.uncovered.is_empty();
    let warnings = html! {
        @if !plan.warnings.is_empty() {
            section #warnings .note.warn {
                h2 { (counted(plan.warnings.len(), "warning")) }
                (parts::findings(links, &plan.warnings))
            }
        }
    };
    html! {
        @if !plan.uncovered.is_empty() {
            section #uncovered .note.bad { h2 { "Not covered" } (parts::findings(links, &plan.uncovered)) }
        }
        @if warnings_come_first { (warnings) }
        @for build in &plan.builds { (card(visit, answer, build)) }
        @if !plan.advice.is_empty() {
            section #advice .note {
                h2 { "What to do" }
                ul.findings {
                    @for step in &plan.advice {
                        li {
                            p { (parts::sentence(&step.message)) }
                            (parts::node_set(links, &step.nodes))
                        }
                    }
                }
            }
        }
        @if !warnings_come_first { (warnings) }
        @if !plan.builds.is_empty() {
            p.aside {
                @if let Some(ptx) = plan.portable_ptx {
                    span { "One PTX for every NVIDIA node of this plan: " code { (ptx) } } " "
                }
                span { "Digest: " code { (plan.digest) } }
            }
        }
    }
}

fn card(visit: &Visit, answer: &Answer, build: &Build) -> Markup {
    let Visit { links, params, .. } = visit;
    let name = &build.name;
    let (parameter, own): (_, &[FormatTab]) =
        if build.vendor == Vendor::Amd { ("amd_format", &AMD) } else { ("format", &NVIDIA) };
    let tabs = [own, &OF_BOTH].concat();
    let format_in = |parameter| params.get(parameter).parse::<Format>().ok();
    let wanted = format_in(parameter).or_else(|| format_in("format"));
    let (chosen, use_of_it) = *tabs.iter().find(|(format, _)| Some(*format) == wanted).unwrap_or(&own[0]);
    html! {
        article.card.build id=(name) {
            h2 { (name) }
            (facts(build))
            div.tabs role="tablist" aria-label={ "Formats of " (name) } {
                @for (format, _) in &tabs {
                    @let address = links.overview(&params.with(parameter, format));
                    a role="tab" id={ (name) "-" (format) } data-sets=(parameter) aria-controls={ (name) "-value" }
                        aria-selected=(*format == chosen) href=(address) { (format) }
                }
            }
            div role="tabpanel" id={ (name) "-value" } aria-labelledby={ (name) "-" (chosen) } {
                (value::panel(visit, answer, build, chosen, use_of_it))
            }
            details id={ (name) "-groups" } {
                summary { "How each GPU runs it" }
                (groups(links, build))
            }
        }
    }
}

fn facts(build: &Build) -> Markup {
    let has_unknown_drivers = build.groups.iter().any(|group| group.driver_cuda.is_none());
    html! {
        dl.facts.of-toolkit[build.toolkit.is_some()] {
            @if let Some((toolkit, range)) = build.toolkit.zip(build.toolkit_range) {
                div {
                    dt { "Toolkit" }
                    dd.big { "CUDA " (toolkit) }
                    @if range.min < range.max {
                        dd.muted {
                            "these nodes can use " a href={ "#why-" (build.name) } { (range.min) " to " (range.max) }
                            @if has_unknown_drivers { ", if the unknown drivers allow" }
                        }
                    }
                }
            }
            div.wide {
                dt { "Targets" }
                dd.chips {
                    @for target in &build.targets { code.chip { (target) } " " }
                    @if build.targets.is_empty() { span.muted { "none" } }
                }
            }
            @if build.vendor == Vendor::Nvidia {
                div {
                    dt { "Embedded PTX" }
                    dd.chips {
                        @for ptx in &build.ptx { code.chip.ptx { (ptx) } " " }
                        @if build.ptx.is_empty() { span.muted { "none" } }
                    }
                }
            }
            @if let Some(newest) = &build.host_compilers {
                div {
                    dt { "Host compiler" }
                    dd { "gcc up to " (newest.max_gcc) }
                    dd { "clang up to " (newest.max_clang) }
                }
            }
        }
    }
}

fn groups(links: &Links, build: &Build) -> Markup {
    let is_nvidia = build.vendor == Vendor::Nvidia;
    let rows = html! {
        @for group in &build.groups {
            tr {
                th scope="row" { (group.capability) }
                @if is_nvidia { td { (or_unknown(group.driver_cuda)) } }
                @let is_native = group.runs == Runs::Native;
                td { span.badge.good[is_native].warn[!is_native] { (group.runs) } }
                td { code { (group.image) } }
                td { (parts::node_set(links, &group.nodes)) }
            }
        }
    };
    let headings: &[&str] = if is_nvidia {
        &["Capability", "Driver's CUDA", "Runs", "Image", "Nodes"]
    } else {
        &["Capability", "Runs", "Image", "Nodes"]
    };
    parts::table(&format!("Groups of {}", build.name), headings, &rows)
}
