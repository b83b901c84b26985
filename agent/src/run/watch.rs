//! Keeps the host's report current, probing only when it may have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant, SystemTime};

use gpufleet_compat::Report;
use serde::{Deserialize, Serialize};

use super::state::StateFile;
use crate::probe::Prober;
use crate::selftest::{self, Tester};
use crate::survey::Survey;

/// Faults that can mend while no file changes, as when the fabric manager starts.
const MAY_PASS: [&str; 8] = [
    "cuda_init_failed",
    "cuda_unreadable",
    "gpu_lost",
    "gpu_not_listed",
    "library_probe_failed",
    "probe_crashed",
    "probe_hung",
    "selftest_failed",
];

#[derive(Serialize, Deserialize)]
struct Probed {
    fingerprint: u64,
    /// Of the report before any self-test joined it.
    digest: String,
    report: Report,
    at: SystemTime,
    /// Since when the report has been this one.
    since: SystemTime,
}

impl Probed {
    /// After a fault the wait is as long as the fault is old, so it doubles with each probe that finds it again.
    fn is_due(&self, longest: Duration) -> bool {
        let may_pass = self.report.problems.iter().any(|problem| MAY_PASS.contains(&problem.code.as_str()));
        let wait = if may_pass { self.at.duration_since(self.since).unwrap_or_default() } else { longest };
        self.at.elapsed().ok().is_none_or(|age| age >= wait.min(longest))
    }
}

pub(super) struct Watcher {
    prober: Prober,
    with_selftest: bool,
    reprobe_after: Duration,
    file: StateFile,
    last: Option<Probed>,
}

impl Watcher {
    pub(super) fn new(prober: Prober, with_selftest: bool, reprobe_after: Duration, file: StateFile) -> Self {
        Self { prober, with_selftest, reprobe_after, last: file.read(), file }
    }

    pub(super) fn report(&mut self) -> Report {
        let began = Instant::now();
        let survey = self.prober.survey();
        let fingerprint = self.fingerprint(&survey);
        let last = self.last.take().filter(|last| last.fingerprint == fingerprint);
        let probed = match last {
            Some(last) if !last.is_due(self.reprobe_after) => last,
            last => {
                let probed = self.probe(&survey, began, fingerprint, last);
                self.file.write(&probed);
                probed
            }
        };
        self.last.insert(probed).report.clone()
    }

    fn probe(&self, survey: &Survey, began: Instant, fingerprint: u64, last: Option<Probed>) -> Probed {
        let mut report = self.prober.report(survey, began);
        let (digest, at) = (report.digest(), SystemTime::now());
        let last = last.filter(|last| last.digest == digest);
        let since = last.as_ref().map_or(at, |last| last.since);
        match last {
            Some(last) if !selftest::is_unsettled(&last.report) => report = last.report,
            _ if self.with_selftest => {
                let environments = survey.environments.iter().collect();
                Tester { prober: &self.prober, survey, environments }.test(&mut report);
            }
            _ => {}
        }
        Probed { fingerprint, digest, report, at, since }
    }

    /// Of all that a report depends on, the agent's own binary included: a stored one may be another release's.
    fn fingerprint(&self, survey: &Survey) -> u64 {
        let binary = std::fs::metadata("/proc/self/exe").ok().map(|file| (file.size(), file.mtime()));
        let mut hasher = DefaultHasher::new();
        (survey, binary, nix::unistd::gethostname().ok(), self.with_selftest).hash(&mut hasher);
        hasher.finish()
    }
}
