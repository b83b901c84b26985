//! The answer: a card for each build, and what the plan leaves out or warns of.

use gpufleet_compat::internal::Code;
use gpufleet_compat::{Build, Finding, Format, Plan, PlanQuery, Refusal, Rendered, Runs, Vendor};
use maud::{Markup, html};

use super::page_query::PageQuery;
use super::parts::{self, counted, or_unknown};
use super::visit::{Links, Visit};
use super::{controls, what_if};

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
    (Format::Clang, "clang's flags; set LLVM under More options too"),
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

fn card(visit: &Visit, plan: &Plan, build: &Build, query: &PlanQuery) -> Markup {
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
                (value(visit, plan, build, query, (chosen, use_of_it)))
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

/// The value, and the request that gets exactly that value or refusal.
fn value(
    visit: &Visit,
    plan: &Plan,
    build: &Build,
    query: &PlanQuery,
    (format, use_of_it): FormatTab,
) -> Markup {
    let mut query = query.clone();
    query.build = if needs_build_name(plan, build, format) { build.name.parse().ok() } else { None };
    let curl = html! {
        "curl -fsS "
        @if visit.has_tokens { "-H \"Authorization: Bearer $GPUFLEET_TOKEN\" " }
        @if let Some(body) = body_of_what_if(visit) { "--data " (body) " " }
        "\"" (parts::server()) "/fleet/targets/" (format) (PageQuery::of(&query)) "\""
    };
    html! {
        @match plan.render(format, &query) {
            Ok(rendered) => {
                p.caption { (use_of_it) }
                div.value { (parts::copyable(&format!("the {format} value"), &parts::words(&rendered.text))) }
                @if !plan.complete {
                    p.note.bad { "The plan is not complete: some nodes may not run what this builds." }
                }
                @let warnings = warnings_of_format(plan, &rendered);
                @if !warnings.is_empty() { div.note.warn { (parts::findings(&visit.links, warnings)) } }
            }
            Err(refusal) => (refused(visit, build, &refusal)),
        }
        div.curl { (parts::copyable("the curl line", &curl)) }
    }
}

/// As one word of a shell line.
fn body_of_what_if(visit: &Visit) -> Option<String> {
    let json = serde_json::to_string(&what_if::read(&visit.params).ok()??).ok()?;
    shlex::try_quote(&json).ok().map(String::from)
}

/// A line without the name also survives the day that the build moves to another CUDA major.
fn needs_build_name(plan: &Plan, build: &Build, format: Format) -> bool {
    if format == Format::GithubMatrix {
        return false;
    }
    let suits_both_vendors = OF_BOTH.iter().any(|(shared, _)| *shared == format);
    let candidates = plan.builds.iter().filter(|other| suits_both_vendors || other.vendor == build.vendor);
    candidates.count() > 1
}

/// Those that the page does not list already.
fn warnings_of_format<'a>(plan: &Plan, rendered: &'a Rendered) -> Vec<&'a Finding> {
    let is_listed = |warning: &Finding| plan.warnings.contains(warning) || plan.uncovered.contains(warning);
    rendered.warnings.iter().filter(|warning| !is_listed(warning)).collect()
}

fn refused(visit: &Visit, build: &Build, refusal: &Refusal) -> Markup {
    let allowing = |name| html! { " " (controls::setting(visit, name, true, "Show it all the same")) };
    html! {
        p.note.refusal {
            @match Code::parse(refusal.code) {
                // The page has already listed the causes.
                Some(Code::PlanIncomplete) => {
                    "No value is given, because the plan is not complete."
                    (allowing("allow_incomplete"))
                }
                Some(Code::SnapshotExpired) => {
                    "No value is given, because the answer is too old."
                    (allowing("allow_stale"))
                }
                Some(Code::ToolkitRequired) => {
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
