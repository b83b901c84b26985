//! What an imagined change of the fleet would do to stored checks.

use super::answer::{ArtifactImpact, Impact};
use super::change::{Comparison, nodes_of};
use super::standing::Standing;
use super::stored_check::StoredCheck;
use crate::check::{Cause, Outcome};
use crate::fleet::{Move, NodeSet};
use crate::value::{ArtifactName, NodeId, counted};
use crate::what_if::WhatIf;

impl StoredCheck {
    /// Both are standings of this check, and `change` is between them. The conclusion is left to `Impact::joined`.
    pub fn impact(&self, name: &ArtifactName, change: &WhatIf, today: &Standing, after: &Standing) -> Impact {
        let comparison = Comparison::new(self, today, after);
        let entry = |conclusion: &str, moves: &[&Move], causes: Vec<Cause>| ArtifactImpact {
            name: name.clone(),
            ok_today: today.ok,
            ok_after: after.ok,
            message: comparison.with_change(conclusion, moves),
            nodes: nodes_of(moves),
            causes,
        };
        let nodes = |moves: &[&Move]| counted(moves.iter().map(|own| own.nodes.count).sum(), "node");
        let is_unconcerned = !change.add.is_empty() && !comparison.has_added_nodes();
        let mut impact =
            Impact { artifact_count: 1, unconcerned_count: is_unconcerned.into(), ..Impact::default() };

        let failing = comparison.newly(Outcome::Fails);
        if !failing.is_empty() {
            let conclusion = format!("It would newly fail on {}", nodes(&failing));
            impact.newly_failing.push(entry(&conclusion, &failing, comparison.causes_after(&failing)));
        } else if today.ok && !after.ok {
            let moves = comparison.any_other();
            let conclusion = "No node would be left that is known to run it";
            impact.newly_failing.push(entry(conclusion, &moves, comparison.causes_after(&moves)));
        }

        let doubted = comparison.newly(Outcome::Unknown);
        if !doubted.is_empty() {
            let conclusion = format!("Whether it runs would be unknown on {}", nodes(&doubted));
            impact.newly_unknown.push(entry(&conclusion, &doubted, comparison.causes_after(&doubted)));
        }

        let mended =
            comparison.moves(|before, after| before == Some(Outcome::Fails) && after == Some(Outcome::Runs));
        if !today.ok && after.ok {
            let mut moves = comparison.moves(|before, _| before == Some(Outcome::Fails));
            if moves.is_empty() {
                moves = comparison.any_other();
            }
            impact.newly_passing.push(entry("It would pass", &moves, comparison.causes_before(&moves)));
        } else if !mended.is_empty() {
            let conclusion = format!("It would newly run on {}, and still fail its check", nodes(&mended));
            impact.newly_passing.push(entry(&conclusion, &mended, comparison.causes_before(&mended)));
        }
        impact
    }

    /// Every node of `set`, which is part of the `impact` between these two standings.
    pub fn nodes_of_impact(&self, today: &Standing, after: &Standing, set: &NodeSet) -> Vec<NodeId> {
        after.index.moved_nodes(&today.index, self.scope(), set)
    }
}

impl Impact {
    /// Those of single artifacts as one, with the conclusion.
    #[doc(hidden)]
    pub fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.artifact_count += part.artifact_count;
            all.unconcerned_count += part.unconcerned_count;
            all.newly_failing.extend(part.newly_failing);
            all.newly_unknown.extend(part.newly_unknown);
            all.newly_passing.extend(part.newly_passing);
        }
        all.ok = all.newly_failing.is_empty();
        all.message = all.conclusion();
        all
    }

    fn conclusion(&self) -> String {
        if self.artifact_count == 0 {
            return "No artifact is stored, so nothing was judged".to_owned();
        }
        let artifacts = counted(self.artifact_count, "artifact");
        let mut message = match self.newly_failing.len() {
            0 => format!("None of {artifacts} would newly fail"),
            count => format!("{count} of {artifacts} would newly FAIL"),
        };
        if !self.newly_unknown.is_empty() {
            message += &format!("; {} would be unknown on more nodes", self.newly_unknown.len());
        }
        let passing = self.newly_passing.iter().filter(|artifact| artifact.ok_after).count();
        if passing > 0 {
            message += &format!("; {passing} would newly pass");
        }
        if self.newly_passing.len() > passing {
            message += &format!("; {} would run on more nodes", self.newly_passing.len() - passing);
        }
        if self.unconcerned_count > 0 {
            message += &format!(
                ". For {}, the selector matches none of the added nodes; check their labels",
                self.unconcerned_count
            );
        }
        message
    }
}
