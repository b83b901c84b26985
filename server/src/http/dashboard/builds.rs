//! The answer: a card for each build, and what the plan leaves out or warns of.

use gpufleet_compat::{Build, Format, Plan, PlanQuery, Refusal, Runs, Vendor};
use maud::{Markup, html};

use super::controls;
use super::parts::{self, counted, or_unknown};
use super::state::State;
use super::visit::{Links, Visit};

/// A format, and where its value goes.
type Tab = (Format, &'static str);

const NVIDIA: [Tab; 13] = [
    (Format::Nvcc, "nvcc's flags, and NCCL's NVCC_GENCODE"),
    (Format::Cmake, "CMAKE_CUDA_ARCHITECTURES, or CUDAARCHS"),
    (Format::Torch, "TORCH_CUDA_ARCH_LIST"),
    (Format::Xla, "HERMETIC_CUDA_COMPUTE_CAPABILITIES"),
    (Format::Bazel, "archs of rules_cuda"),
    (Format::Paddle, "PaddlePaddle's CMake flags"),
    (Format::Cupy, "CUPY_NVCC_GENERATE_CODE"),
    (Format::Clang, "clang's flags; set LLVM under More options too"),
    (Format::Llc, "llc's flags, for one PTX"),
    (Format::Rustc, "rustc's flags, for one PTX"),
    (Format::Nvrtc, "NVRTC's option, for one PTX"),
    (Format::Spack, "Spack's variant"),
    (Format::Nix, "cudaCapabilities of Nixpkgs"),
];
const AMD: [Tab; 2] = [
    (Format::Hip, "GPU_TARGETS, CMAKE_HIP_ARCHITECTURES or PYTORCH_ROCM_ARCH"),
    (Format::Hipcc, "hipcc's flags"),
];
const OF_BOTH: [Tab; 3] = [
    (Format::Env, "Variables, quoted for a shell"),
    (Format::GithubEnv, "Variables, for $GITHUB_ENV"),
    (Format::GithubMatrix, "A GitHub Actions matrix, with a job for every build of the plan"),
];

pub(super) fn answer(visit: &Visit, plan: &Plan, query: &PlanQuery) -> Markup {
    let links = &visit.links;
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
        @for build in &plan.builds { (card(visit, plan, build, query)) }
        @if !plan.advice.is_empty() {
            section #advice .note {
                h2 { "What to do" }
                ul.findings {
                    @for step in &plan.advice { li { p { (parts::sentence(&step.message)) } (parts::node_set(links, &step.nodes)) } }
                }
            }
        }
        @if !warnings_come_first { (warnings) }
        @if !plan.builds.is_empty() {
            p.aside {
                @if let Some(ptx) = plan.portable_ptx { span { "One PTX for every NVIDIA node of this plan: " code { (ptx) } } " " }
                span { "Digest: " code { (plan.digest) } }
            }
        }
    }
}

fn card(visit: &Visit, plan: &Plan, build: &Build, query: &PlanQuery) -> Markup {
    let (parameter, own): (_, &[Tab]) =
        if build.vendor == Vendor::Amd { ("amd_format", &AMD) } else { ("format", &NVIDIA) };
    let format = visit.state.get(parameter).parse().or_else(|_| visit.state.get("format").parse()).ok();
    let tabs = || own.iter().chain(&OF_BOTH);
    let chosen = *tabs().find(|(listed, _)| Some(*listed) == format).unwrap_or(&own[0]);
    let (name, links) = (&build.name, &visit.links);
    html! {
        article.card.build id=(name) {
            h2 { (name) }
            (facts(build))
            div.tabs role="tablist" aria-label={ "Formats of " (name) } {
                @for (format, _) in tabs() {
                    a role="tab" id={ (name) "-" (format) } data-sets=(parameter) aria-controls={ (name) "-value" }
                        aria-selected=(*format == chosen.0) href=(links.overview(&visit.state.with(parameter, format))) { (format) }
                }
            }
            div role="tabpanel" id={ (name) "-value" } aria-labelledby={ (name) "-" (chosen.0) } {
                (value(visit, plan, build, query, chosen))
            }
            details id={ (name) "-groups" } {
                summary { "How each GPU runs it" }
                (groups(links, build))
            }
        }
    }
}

fn facts(build: &Build) -> Markup {
    html! {
        dl.facts.of-toolkit[build.toolkit.is_some()] {
            @if let Some((toolkit, range)) = build.toolkit.zip(build.toolkit_range) {
                div {
                    dt { "Toolkit" }
                    dd.big { "CUDA " (toolkit) }
                    @if range.min < range.max {
                        dd.muted {
                            "these nodes can use " a href={ "#why-" (build.name) } { (range.min) " to " (range.max) }
                            @if build.groups.iter().any(|group| group.driver_cuda.is_none()) { ", if the unknown drivers allow" }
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
                div { dt { "Host compiler" } dd { "gcc up to " (newest.max_gcc) } dd { "clang up to " (newest.max_clang) } }
            }
        }
    }
}

/// The value, and the request that gets exactly that value or refusal.
fn value(visit: &Visit, plan: &Plan, build: &Build, query: &PlanQuery, (format, use_of_it): Tab) -> Markup {
    let mut query = query.clone();
    // A line without the name also survives the day that the build moves to another CUDA major.
    let is_only_one = plan.builds.iter().filter(|other| other.vendor == build.vendor).count() == 1
        && (plan.builds.len() == 1 || !OF_BOTH.iter().any(|(shared, _)| *shared == format));
    query.build = (!is_only_one && format != Format::GithubMatrix).then(|| build.name.parse().ok()).flatten();
    let curl = html! {
        "curl -fsS "
        @if visit.has_tokens { "-H \"Authorization: Bearer $GPUFLEET_TOKEN\" " }
        "\"" (parts::server()) "/fleet/targets/" (format) (State::of(&query)) "\""
    };
    html! {
        @match plan.render(format, &query) {
            Ok(rendered) => {
                p.caption { (use_of_it) }
                div.value { (parts::copyable(&format!("the {format} value"), &parts::words(&rendered.text))) }
                @let is_new = |warning: &&_| !plan.warnings.contains(warning) && !plan.uncovered.contains(warning);
                @let own = Vec::from_iter(rendered.warnings.iter().filter(is_new));
                @if !plan.complete { p.note.bad { "The plan is not complete: some nodes may not run what this builds." } }
                @if !own.is_empty() { div.note.warn { (parts::findings(&visit.links, own)) } }
            }
            Err(refusal) => (refused(visit, build, &refusal)),
        }
        div.curl { (parts::copyable("the curl line", &curl)) }
    }
}

fn refused(visit: &Visit, build: &Build, refusal: &Refusal) -> Markup {
    let allowing = |name| html! { " " (controls::setting(visit, name, true, "Show it all the same")) };
    html! {
        p.note.refusal {
            @match refusal.code {
                // The page has already listed the causes.
                Refusal::INCOMPLETE => { "No value is given, because the plan is not complete." (allowing("allow_incomplete")) }
                Refusal::EXPIRED => { "No value is given, because the answer is too old." (allowing("allow_stale")) }
                "toolkit_required" => {
                    (parts::sentence(&refusal.detail))
                    @if let Some(toolkit) = build.toolkit {
                        " " (controls::setting(visit, "toolkit", toolkit, &format!("Use {toolkit}")))
                    }
                }
                _ => (parts::sentence(&refusal.detail)),
            }
            " " code.tag { (refusal.code) }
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
                td { span.badge.good[group.runs == Runs::Native].warn[group.runs != Runs::Native] { (group.runs) } }
                td { code { (group.image) } }
                td { (parts::node_set(links, &group.nodes)) }
            }
        }
    };
    let headings = ["Capability", "Driver's CUDA", "Runs", "Image", "Nodes"];
    let headings =
        Vec::from_iter(headings.into_iter().filter(|heading| is_nvidia || *heading != headings[1]));
    parts::table(&format!("Groups of {}", build.name), &headings, &rows)
}
