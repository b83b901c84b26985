//! Keeps the host's report current, probing only when it may have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use gpufleet_compat::internal::Code;
use gpufleet_compat::{LabelKey, LabelValue, Report};
use serde::{Deserialize, Serialize};

use super::state::StateFile;
use crate::probe::Prober;
use crate::problems;
use crate::selftest::{self, SelfTester};
use crate::survey::HostSurvey;

/// Faults that can end while no file changes, as when the fabric manager starts.
const TRANSIENT_FAULTS: [Code; 8] = [
    Code::CudaInitFailed,
    Code::CudaUnreadable,
    Code::GpuLost,
    Code::GpuNotListed,
    Code::LibraryProbeFailed,
    Code::ProbeCrashed,
    Code::ProbeHung,
    Code::SelftestFailed,
];

/// What `probe.json` holds.
#[derive(Serialize, Deserialize)]
struct StoredProbe {
    fingerprint: u64,
    /// Of the report before any self-test joined it.
    digest: String,
    report: Report,
    at: SystemTime,
    /// Since when the report has been this one.
    since: SystemTime,
}

impl StoredProbe {
    /// After a fault the wait is as long as the fault is old, so it doubles with each probe that finds it again.
    fn is_due(&self, longest_wait: Duration) -> bool {
        let wait = if problems::include_any(&self.report.problems, &TRANSIENT_FAULTS) {
            let fault_age = self.at.duration_since(self.since).unwrap_or_default();
            fault_age.min(longest_wait)
        } else {
            longest_wait
        };
        match self.at.elapsed() {
            Ok(age) => age >= wait,
            // The clock was set back.
            Err(_) => true,
        }
    }
}

pub(crate) struct WatchSettings {
    pub(crate) labels: Vec<(LabelKey, LabelValue)>,
    pub(crate) with_selftest: bool,
    pub(crate) reprobe_after: Duration,
}

pub(crate) struct Watcher {
    prober: Prober,
    settings: WatchSettings,
    file: StateFile,
    last: Option<StoredProbe>,
}

impl Watcher {
    pub(crate) fn new(prober: Prober, settings: WatchSettings, state_dir: Option<&Path>) -> Self {
        let file = StateFile::new(state_dir, "probe.json");
        let last = file.read();
        Self { prober, settings, file, last }
    }

    pub(crate) fn report(&mut self) -> Report {
        let began = Instant::now();
        let survey = self.prober.survey();
        let fingerprint = self.fingerprint(&survey);
        let last = self.last.take().filter(|last| last.fingerprint == fingerprint);
        let current = match last {
            Some(last) if !last.is_due(self.settings.reprobe_after) => last,
            last => {
                let new = self.probe(&survey, began, fingerprint, last);
                self.file.write(&new);
                new
            }
        };
        let mut report = current.report.clone();
        report.labels.extend(self.settings.labels.iter().cloned());
        self.last = Some(current);
        report
    }

    fn probe(
        &self,
        survey: &HostSurvey,
        began: Instant,
        fingerprint: u64,
        last: Option<StoredProbe>,
    ) -> StoredProbe {
        let mut report = self.prober.report(survey, began);
        let digest = report.digest();
        let at = SystemTime::now();
        let unchanged = last.filter(|last| last.digest == digest);
        let since = unchanged.as_ref().map_or(at, |last| last.since);
        if let Some(last) = unchanged
            && !selftest::may_change(&last.report)
        {
            // It has the self-test's results, which would be the same again.
            report = last.report;
        } else if self.settings.with_selftest {
            let environments = survey.environments.iter().collect();
            let tester = SelfTester { prober: &self.prober, survey, environments };
            tester.test(&mut report);
        }
        StoredProbe { fingerprint, digest, report, at, since }
    }

    /// Of all that a report depends on, the agent's own binary included: a stored one may be another release's.
    fn fingerprint(&self, survey: &HostSurvey) -> u64 {
        let binary = std::fs::metadata("/proc/self/exe").ok().map(|file| (file.size(), file.mtime()));
        let hostname = nix::unistd::gethostname().ok();
        let mut hasher = DefaultHasher::new();
        (survey, binary, hostname, self.settings.with_selftest).hash(&mut hasher);
        hasher.finish()
    }
}
