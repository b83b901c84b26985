//! Tells the server: the report if it is new, and a heartbeat if not. It enrols when the server asks for a key.

use std::path::Path;
use std::time::Duration;

use gpufleet_api::{Client, ClientError, NodeKey, ProblemDocument, Receipt, Sequence};
use gpufleet_compat::internal::Code;
use gpufleet_compat::{NodeId, Report};
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::state::StateFile;
use crate::table;

/// The last report that the server acknowledged.
#[derive(Serialize, Deserialize)]
struct AcknowledgedReport {
    /// As this agent computes it. A server of another release may name the same report differently.
    report_digest: String,
    receipt: Receipt,
}

pub(crate) struct Reporter {
    /// With the token that the agent was given.
    client: Client,
    id: NodeId,
    key: Option<NodeKey>,
    key_file: StateFile,
    acknowledged: Option<AcknowledgedReport>,
    receipt_file: StateFile,
}

impl Reporter {
    pub(crate) fn new(client: Client, id: NodeId, state_dir: Option<&Path>) -> Self {
        let key_file = StateFile::new(state_dir, "key.json");
        let key = key_file.read().filter(|key: &NodeKey| key.id == id);
        let receipt_file = StateFile::new(state_dir, "receipt.json");
        let acknowledged = receipt_file.read();
        Self { client, id, key, key_file, acknowledged, receipt_file }
    }

    pub(crate) fn send(&mut self, report: &Report) -> Result<(), ClientError> {
        match self.send_with_current_key(report) {
            Err(ClientError::Refused(problem)) if needs_new_key(&problem, self.key.is_some()) => {
                self.enrol()?;
                self.send_with_current_key(report)
            }
            result => result,
        }
    }

    fn enrol(&mut self) -> Result<(), ClientError> {
        let key = self.client.enrol(&self.id)?;
        self.key_file.write(&key);
        self.key = Some(key);
        tracing::info!("enrolled {}", self.id);
        Ok(())
    }

    fn send_with_current_key(&mut self, report: &Report) -> Result<(), ClientError> {
        let client = match &self.key {
            Some(key) => self.client.with_token(&key.key),
            None => self.client.clone(),
        };
        let report_digest = report.digest();
        if let Some(last) = &self.acknowledged
            && last.report_digest == report_digest
        {
            let server_has_it = client.heartbeat(&self.id, &last.receipt)?;
            if server_has_it {
                return Ok(());
            }
        }
        // If no answer comes, the server may hold either report.
        self.acknowledged = None;
        let receipt = match sequence() {
            Some(sequence) => client.report_in_sequence(&self.id, report, &sequence)?,
            None => client.report(&self.id, report)?,
        };
        tracing::info!("reported {} with {} GPUs", self.id, report.devices.len());
        for problem in &report.problems {
            tracing::warn!("{}", table::sentence(problem));
        }
        let acknowledged = AcknowledgedReport { report_digest, receipt };
        self.receipt_file.write(&acknowledged);
        self.acknowledged = Some(acknowledged);
        Ok(())
    }
}

/// A key is revoked if the node was retired, and unknown if the database was restored from before it. That goes by
/// the status, since a newer server may give each cause a code of its own.
fn needs_new_key(refusal: &ProblemDocument, has_key: bool) -> bool {
    let key_is_refused = has_key && refusal.status == 401;
    key_is_refused || refusal.code == Code::EnrolmentNeeded.as_str()
}

/// The time since this boot. Unlike a counter it holds across runs of the agent, and unlike the clock it is never set
/// back.
fn sequence() -> Option<Sequence> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let since_boot = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
    format!("{}/{}", boot.trim(), since_boot.as_micros()).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(status: u16, code: &str) -> ProblemDocument {
        let mut problem = ProblemDocument::default();
        problem.status = status;
        problem.code = code.into();
        problem
    }

    #[test]
    fn a_refused_key_is_replaced_whatever_the_code() {
        for code in ["unauthorized", "a_code_of_a_newer_server"] {
            assert!(needs_new_key(&refusal(401, code), true));
            assert!(!needs_new_key(&refusal(401, code), false));
        }
        assert!(needs_new_key(&refusal(403, "enrolment_needed"), false));
        assert!(!needs_new_key(&refusal(403, "forbidden"), true));
        assert!(!needs_new_key(&refusal(403, "a_code_of_a_newer_server"), true));
    }
}
