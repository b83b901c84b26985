//! The stages of a suggestion, in their order.

use itertools::Itertools;

use super::choice::Choice;
use super::hosts::Hosts;
use super::limits::why_uncovered;
use super::{SuggestQuery, SuggestedBuild, Suggestion};
use crate::catalog::{Prebuilt, fewest_variants};
use crate::finding::Note;
use crate::fleet::{Census, Fleet, Grouping};
use crate::value::{Timestamp, counted};
use crate::what_if::{WhatIf, WhatIfError};

impl Fleet {
    /// Which build of `package` to install for the nodes that `query` chooses. `now` decides which agents are silent.
    pub fn suggest(&self, package: Prebuilt, query: &SuggestQuery, now: Timestamp) -> Suggestion {
        let census = Census::take(self, Grouping::ByClass, query.selector.as_ref(), query.seen_within, now);
        suggest(self, &census, package, query)
    }
}

impl WhatIf {
    /// Makes these changes to `fleet`, which should be a copy, and suggests a build of `package` for it.
    pub fn suggest(
        &self,
        fleet: &mut Fleet,
        package: Prebuilt,
        query: &SuggestQuery,
        now: Timestamp,
    ) -> Result<Suggestion, WhatIfError> {
        let now = self.apply(fleet, now)?;
        Ok(fleet.suggest(package, query, now))
    }
}

/// The census has applied the query's selector.
pub(crate) fn suggest(fleet: &Fleet, census: &Census, package: Prebuilt, query: &SuggestQuery) -> Suggestion {
    let Hosts { node_count, kinds, mut left_out, mut uncovered, mut warnings } = Hosts::sort(census, query);
    if node_count == 0 {
        warnings.add(Note::of_no_nodes(fleet, query.selector.as_ref()), []);
    }

    let variants = fewest_variants(package, &kinds.keys().collect_vec());
    let mut choices = variants.into_iter().map(|variant| Choice { variant, hosts: Vec::new() }).collect_vec();
    for (host, groups) in &kinds {
        match choices.iter_mut().find(|choice| choice.variant.runs_on(host)) {
            Some(choice) => choice.hosts.push((host, groups)),
            None => {
                left_out.extend(groups);
                uncovered.add(why_uncovered(package, host), groups);
            }
        }
    }
    for choice in &choices {
        choice.add_warnings(&mut warnings);
    }

    let builds = choices.iter().map(|choice| choice.answer(census)).collect_vec();
    let is_a_guess = kinds.keys().any(|host| host.driver.is_none());
    Suggestion {
        package: package.to_string(),
        complete: node_count > 0 && left_out.is_empty() && !is_a_guess,
        message: conclusion(package, &builds, node_count, census.count(&left_out), is_a_guess),
        node_count,
        builds,
        uncovered: uncovered.finish(census),
        warnings: warnings.finish(census),
    }
}

fn conclusion(
    package: Prebuilt,
    builds: &[SuggestedBuild],
    node_count: u64,
    left_out: u64,
    is_a_guess: bool,
) -> String {
    let nodes = counted(node_count, "node");
    let titles = builds.iter().map(|build| &build.title).join(" and ");
    let advice = match builds.len() {
        _ if node_count == 0 => return format!("There is no node to suggest a build of {package} for"),
        0 => return format!("No build of {package} is known for the {nodes}"),
        1 if left_out == 0 => format!("Use {titles} on {nodes}"),
        1 => format!("Use {titles}"),
        _ => format!("No one build runs on all {nodes}. Use {titles}"),
    };
    let guess = is_a_guess.then(|| "This is a GUESS, because a driver is unknown".to_owned());
    let gap = (left_out > 0).then(|| format!("GPUs on {left_out} of {nodes} are NOT covered"));
    [advice].into_iter().chain(guess).chain(gap).join(". ")
}
