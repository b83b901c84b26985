//! The picture of why: each group of nodes as a bar across the toolkits, and the nodes at each end of what they share.

use std::ops::{Range, RangeInclusive};

use gpufleet_compat::{Bar, Build, Chart, Fit, Plan, Toolkit, ToolkitRange};
use itertools::Itertools;
use maud::{Markup, html};

use super::parts;
use super::visit::Visit;

/// Toolkits shown beyond those that matter, so that a bar is seen to end.
const MARGIN: usize = 2;
/// Few enough for a phone.
const COLUMNS: RangeInclusive<usize> = 12..=20;

const FITS: [(Fit, &str, &str); 4] = [
    (Fit::Full, "full", "Can use it"),
    (Fit::CubinsOnly, "cubins", "Older drivers load only its cubins"),
    (Fit::DriverUnknown, "unknown", "The driver is unknown"),
    (Fit::Fallback, "fallback", "Only a cubin for an older GPU, or JIT"),
];

/// The bars of one build, or of none, over the part of the toolkits that is shown.
struct Picture<'a> {
    visit: &'a Visit,
    build: Option<&'a Build>,
    bars: Vec<&'a Bar>,
    toolkits: &'a [Toolkit],
    shown: Range<usize>,
    shared: Option<ToolkitRange>,
    chosen: Option<Toolkit>,
}

pub(super) fn section(visit: &Visit, plan: &Plan, chart: &Chart, given: Option<Toolkit>) -> Markup {
    let builds = plan.builds.iter().map(Some).chain([None]);
    let pictures = builds.filter_map(|build| Picture::new(visit, chart, build, given)).collect_vec();
    let content = html! {
        @if pictures.is_empty() {
            p.card.quiet { "The plan has no NVIDIA GPU of known capability, so there is no toolkit to choose." }
        } @else {
            ul.legend {
                @for (fit, class, meaning) in FITS {
                    @if pictures.iter().any(|picture| picture.shows(fit)) { li { i.(class) {} (meaning) } }
                }
                li { i.shared {} "Shared" }
                li { i.chosen {} "Chosen" }
                @if pictures.iter().any(Picture::shows_a_stop) { li { i.stop {} "Limits the range" } }
            }
        }
        @for picture in &pictures { (picture.draw()) }
    };
    let lead = "Each bar shows the CUDA toolkits that one group of nodes can use. A build needs a toolkit that all its groups can use.";
    parts::section("why", "Why this toolkit", lead, &content)
}

/// The indices of the toolkits to show.
fn shown_columns(
    toolkits: &[Toolkit],
    bars: &[&Bar],
    shared: Option<ToolkitRange>,
    chosen: Option<Toolkit>,
) -> Range<usize> {
    let column = |toolkit| toolkits.partition_point(|other| *other < toolkit);
    // Pipelines are held back from above, so these are always shown. A lower end can run off the left.
    let upper_ends = bars.iter().filter_map(|bar| bar.range).map(|range| range.max);
    let needed = upper_ends.chain(chosen).map(column);
    let (oldest, newest) = needed.minmax().into_option().unwrap_or((toolkits.len(), toolkits.len()));

    let end = (newest + 1 + MARGIN).min(toolkits.len());
    let widest_start = end.saturating_sub(*COLUMNS.end());
    let narrowest_start = end.saturating_sub(*COLUMNS.start());
    let lower_end = shared.map_or(oldest, |range| column(range.min));
    let start = lower_end.saturating_sub(MARGIN).clamp(widest_start, narrowest_start);
    start.min(oldest.saturating_sub(1))..end
}

impl<'a> Picture<'a> {
    /// `None` if there is no bar to draw.
    fn new(
        visit: &'a Visit,
        chart: &'a Chart,
        build: Option<&'a Build>,
        given: Option<Toolkit>,
    ) -> Option<Self> {
        let name = build.map(|build| &build.name);
        let bars = chart.bars.iter().filter(|bar| bar.build.as_ref() == name).collect_vec();
        if bars.is_empty() {
            return None;
        }
        let shared = build.and_then(|build| build.toolkit_range);
        let chosen = build.map_or(given, |build| build.toolkit);
        let shown = shown_columns(&chart.toolkits, &bars, shared, chosen);
        Some(Self { visit, build, bars, toolkits: &chart.toolkits, shown, shared, chosen })
    }

    fn shown_toolkits(&self) -> &[Toolkit] {
        &self.toolkits[self.shown.clone()]
    }

    fn shows(&self, fit: Fit) -> bool {
        self.bars.iter().any(|bar| bar.fits[self.shown.clone()].contains(&Some(fit)))
    }

    fn shows_a_stop(&self) -> bool {
        let mut stops = self.bars.iter().flat_map(|bar| self.stops(bar)).flatten();
        stops.any(|stop| self.shown_toolkits().contains(&stop))
    }

    fn draw(&self) -> Markup {
        html! {
            div.card.picture id={ "why-" (self.build.map_or("uncovered", |build| &build.name)) } {
                @match self.build {
                    Some(build) => h3 { code { (build.name) } },
                    None => h3 { "Not covered" },
                }
                div.chart {
                    div.row.axis aria-hidden="true" {
                        div.who { "Capability and GPU" }
                        div.track { (self.axis()) }
                        div.span { "Toolkits" }
                    }
                    ul { @for bar in &self.bars { (self.row(bar)) } }
                }
                @if let Some(build) = self.build { (limits(self.visit, build)) }
            }
        }
    }

    fn is_shared(&self, toolkit: Toolkit) -> bool {
        self.shared.is_some_and(|range| (range.min..=range.max).contains(&toolkit))
    }

    /// Majors above minors, which fits a phone. The form has the same choice for the keyboard.
    fn axis(&self) -> Markup {
        let Visit { links, params, .. } = self.visit;
        let names = self.shown_toolkits().iter().map(|toolkit| (*toolkit, toolkit.to_string())).collect_vec();
        let major = |name: &str| name.split('.').next().map(str::to_owned);
        html! {
            @for run in names.chunk_by(|(_, a), (_, b)| major(a) == major(b)) {
                @for (index, (toolkit, name)) in run.iter().enumerate() {
                    @let (major, minor) = name.split_once('.').unwrap_or_default();
                    @let address = links.overview(&params.with("toolkit", name));
                    a.cell.major[index == 0].shared[self.is_shared(*toolkit)].chosen[self.chosen == Some(*toolkit)]
                        tabindex="-1" data-sets="toolkit" title={ "Plan for CUDA " (name) } href=(address) {
                        @if index == 0 { b { (major) } }
                        span { (minor) }
                    }
                }
            }
        }
    }

    /// The ends of the shared range that are this bar's too. The ends of the tables bound nothing.
    fn stops(&self, bar: &Bar) -> [Option<Toolkit>; 2] {
        let Some((own, shared)) = bar.range.zip(self.shared) else { return [None; 2] };
        let stop = |own: Toolkit, shared: Toolkit, end_of_tables: Option<&Toolkit>| {
            (own == shared && end_of_tables != Some(&shared)).then_some(shared)
        };
        [stop(own.min, shared.min, self.toolkits.first()), stop(own.max, shared.max, self.toolkits.last())]
    }

    fn row(&self, bar: &Bar) -> Markup {
        let [lower, upper] = self.stops(bar);
        html! {
            li.row {
                (self.who(bar))
                div.track aria-hidden="true" { @for index in self.shown.clone() { (self.cell(bar, index)) } }
                p.span {
                    @match bar.range {
                        Some(range) => {
                            span.unseen { "can use CUDA " }
                            @if range.min < range.max { span.end[lower.is_some()] { (range.min) } " to " }
                            span.end[upper.is_some()] { (range.max) }
                        }
                        None => "no toolkit",
                    }
                }
            }
        }
    }

    /// The bar's GPUs, nodes and drivers.
    fn who(&self, bar: &Bar) -> Markup {
        let models = parts::models(&bar.models);
        html! {
            div.who {
                p.gpus title=(models) { b { (bar.capabilities.iter().join(" + ")) } " " (models) }
                p.muted {
                    (parts::node_count(&self.visit.links, &bar.nodes)) " · driver "
                    @match &bar.drivers {
                        Some(levels) if levels.start() == levels.end() => { "CUDA " (levels.start()) }
                        Some(levels) => { "CUDA " (levels.start()) " to " (levels.end()) }
                        None => "unknown",
                    }
                    @if bar.drivers_may_be_newer { " or later" }
                }
            }
        }
    }

    fn cell(&self, bar: &Bar, index: usize) -> Markup {
        let toolkit = self.toolkits[index];
        let style = FITS.iter().find(|(fit, ..)| Some(*fit) == bar.fits[index]);
        let class = style.map_or("", |(_, class, _)| class);
        let is_empty_at = |index: usize| bar.fits.get(index) == Some(&None);
        let is_first = index.checked_sub(1).is_some_and(is_empty_at);
        let is_last = is_empty_at(index + 1);
        let [lower, upper] = self.stops(bar);
        html! {
            span.cell.(class).first[is_first].last[is_last]
                .shared[self.is_shared(toolkit)].chosen[self.chosen == Some(toolkit)] {
                @for (end, stop) in [("lower", lower), ("upper", upper)] {
                    @if stop == Some(toolkit) {
                        a.stop.(end) tabindex="-1" href=[self.visit.links.nodes(&bar.nodes)]
                            title={ "These nodes limit the range to " (toolkit) } {}
                    }
                }
            }
        }
    }
}

fn limits(Visit { links, .. }: &Visit, build: &Build) -> Markup {
    let Some((toolkit, range)) = build.toolkit.zip(build.toolkit_range) else { return Markup::default() };
    let questions = [
        ("min", format!("Why not before {}", range.min)),
        ("toolkit", format!("Why {toolkit}")),
        ("max", format!("Why not after {}", range.max)),
    ];
    html! {
        div.limits {
            @for (bound, question) in questions {
                @let limits = build.limits.iter().filter(|limit| limit.bound == bound);
                @let causes = limits.map(|limit| &limit.finding).collect_vec();
                @if !causes.is_empty() {
                    div data-bound=(bound) { h4 { (question) } (parts::findings(links, causes)) }
                }
            }
        }
    }
}
