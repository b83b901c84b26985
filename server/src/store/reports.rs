//! Stores agents' reports, many in one transaction.

use std::collections::HashSet;
use std::time::SystemTime;

use gpufleet_compat::NodeId;
use itertools::Itertools;
use sqlx::PgConnection;

use super::claimants::{id_for_refused_hosts, is_for_refused_hosts, report_of_refused_hosts};
use super::columns::texts;
use super::connection::Store;
use super::error::{StoreError, StoreResult};
use super::node_changes::NodeEvent;
use super::placement::{Claim, IncomingReport, Placement};
use super::records::{NodeRecord, read_records};
use super::rows::{NodeRows, ReportOrigin, RowId};
use crate::caller::CredentialId;

impl Store {
    /// A result for each report, in order.
    pub(crate) async fn put_reports(
        &self,
        reports: Vec<IncomingReport>,
    ) -> StoreResult<Vec<StoreResult<()>>> {
        let mut transaction = self.lock_nodes(&ids(&reports)).await?;
        let mut results = Vec::new();
        for round in rounds(reports) {
            results.extend(write_round(&mut transaction, round).await?);
        }
        transaction.commit().await?;
        Ok(results)
    }
}

fn ids(reports: &[IncomingReport]) -> Vec<NodeId> {
    reports.iter().map(|incoming| incoming.id.clone()).collect()
}

/// A key that was good when its request came may have been retired with its node since. One that holds a node in
/// the fleet has not, which spares most batches the question.
async fn revoked_keys(
    connection: &mut PgConnection,
    reports: &[IncomingReport],
    records: &[NodeRecord],
) -> sqlx::Result<Vec<CredentialId>> {
    let in_use: HashSet<_> =
        records.iter().filter(|record| !record.retired).filter_map(|record| record.claim).collect();
    let keys = reports.iter().filter_map(|incoming| incoming.key).filter(|key| !in_use.contains(key));
    let keys = keys.map(|CredentialId(id)| id).collect_vec();
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let query =
        sqlx::query_scalar("SELECT id FROM credentials WHERE id = ANY($1) AND revoked_at IS NOT NULL");
    let ids: Vec<i64> = query.bind(keys).fetch_all(connection).await?;
    Ok(ids.into_iter().map(CredentialId).collect())
}

/// Cuts the reports into runs of distinct ids, since a second report of one node must see the first.
fn rounds(reports: Vec<IncomingReport>) -> Vec<Vec<IncomingReport>> {
    let mut rounds = Vec::new();
    let mut round = Vec::new();
    let mut ids_in_round = HashSet::new();
    for incoming in reports {
        let id = incoming.id.claimed_part();
        if ids_in_round.contains(id) {
            rounds.push(std::mem::take(&mut round));
            ids_in_round.clear();
        }
        ids_in_round.insert(id.to_owned());
        round.push(incoming);
    }
    rounds.push(round);
    rounds
}

async fn write_round(
    connection: &mut PgConnection,
    reports: Vec<IncomingReport>,
) -> sqlx::Result<Vec<StoreResult<()>>> {
    let records = read_records(connection, &ids(&reports)).await?;
    let revoked = revoked_keys(connection, &reports, &records).await?;
    let mut by_claimed_id =
        records.into_iter().into_group_map_by(|record| record.id.claimed_part().to_owned());
    let mut writes = RoundWrites::default();
    let mut results = Vec::new();
    for incoming in reports {
        if incoming.key.is_some_and(|key| revoked.contains(&key)) {
            results.push(Err(StoreError::KeyRevoked));
            continue;
        }
        let records = by_claimed_id.remove(incoming.id.claimed_part()).unwrap_or_default();
        let result = writes.add(incoming, records);
        results.push(result);
    }
    writes.rows.write(connection).await?;
    if !writes.superseded.is_empty() {
        let retire = sqlx::query("UPDATE nodes SET retired_at = now() WHERE id = ANY($1)");
        retire.bind(texts(&writes.superseded)).execute(connection).await?;
    }
    Ok(results)
}

/// What the reports of one round change.
#[derive(Default)]
struct RoundWrites {
    rows: NodeRows,
    /// Nodes whose host is stored under another id from now on.
    superseded: Vec<NodeId>,
}

impl RoundWrites {
    /// `records` has the node of the report's id and those displaced from it, retired or not.
    fn add(&mut self, incoming: IncomingReport, records: Vec<NodeRecord>) -> StoreResult<()> {
        let id = incoming.id.clone();
        let own_row = RowId { id: id.clone(), claimed_id: None };
        let (mut claimants, retired): (Vec<_>, Vec<_>) =
            records.into_iter().partition(|record| !record.retired);
        let claim = Claim { incoming: &incoming, claimants: &claimants, now: SystemTime::now().into() };
        match claim.place() {
            Placement::Over(own) => {
                let ghosts = claim.ghosts(own);
                let mut own = claimants.swap_remove(own);
                ghosts.iter().for_each(|ghost| own.labels.inherit_setting_aside(&ghost.labels));
                let row_id = RowId { id: own.id.clone(), claimed_id: own.claimed_id.clone() };
                self.put(row_id, incoming, Some(own))?;
                for NodeRecord { id: ghost, .. } in ghosts {
                    self.note_claim(&id, format!("the host that was kept as {ghost} is the same one"));
                    self.superseded.push(ghost);
                }
            }
            Placement::Vacant => {
                let previous = retired.into_iter().find(|record| record.id == id);
                self.put(own_row, incoming, previous)?;
            }
            Placement::Regained(own) => {
                let own = claimants.swap_remove(own);
                let kept_as = own.id.clone();
                self.put(own_row, incoming, Some(own))?;
                self.note_claim(&id, format!("the host that was kept as {kept_as} has this id again"));
                self.superseded.push(kept_as);
            }
            Placement::Displacing(holder, aside) => {
                let holder = claimants.swap_remove(holder);
                self.put(own_row, incoming, Some(only_labels(&holder)))?;
                self.note_claim(&aside, format!("displaced from {id} by another host"));
                self.note_claim(
                    &id,
                    format!("another host took this id; the earlier one is kept as {aside}"),
                );
                self.rows.displace(holder, aside);
            }
            Placement::Aside(aside) => {
                let holder = claimants.iter().find(|record| record.id == id);
                let row_id = RowId { id: aside.clone(), claimed_id: Some(id.clone()) };
                self.put(row_id, incoming, holder.map(only_labels))?;
                self.note_claim(&id, format!("an earlier host still claims this id, and is kept as {aside}"));
            }
            Placement::Nowhere => return self.refuse(incoming, claimants),
        }
        Ok(())
    }

    /// The stand-in has the labels of the id and of the report, so that a plan for the host's pool has it too.
    fn refuse(&mut self, incoming: IncomingReport, mut claimants: Vec<NodeRecord>) -> StoreResult<()> {
        let id = incoming.id;
        let position = claimants.iter().position(|record| is_for_refused_hosts(&record.id));
        let stand_in = position.map(|position| claimants.swap_remove(position));
        let previous = stand_in.or_else(|| claimants.iter().find(|record| record.id == id).map(only_labels));
        if let Some(stand_in) = id_for_refused_hosts(&id) {
            let mut report = report_of_refused_hosts(&id);
            report.labels = incoming.report.labels;
            let origin = ReportOrigin::Agent { digest: String::new(), claim: None, sequence: None };
            self.rows.put(RowId { id: stand_in, claimed_id: Some(id.clone()) }, report, origin, previous)?;
        }
        Err(StoreError::TooManyClaimants { id, count: claimants.len() })
    }

    fn put(
        &mut self,
        row_id: RowId,
        incoming: IncomingReport,
        previous: Option<NodeRecord>,
    ) -> StoreResult<()> {
        let IncomingReport { id, key, report, digest, sequence } = incoming;
        if let Some(sequence) = &sequence
            && let Some(stored) = previous
                .as_ref()
                .filter(|record| record.is_report_recent)
                .and_then(|record| record.sequence.as_ref())
            && sequence.precedes(stored)
        {
            return Err(StoreError::ReportOutdated(id));
        }
        self.rows.put(row_id, report, ReportOrigin::Agent { digest, claim: key, sequence }, previous)
    }

    fn note_claim(&mut self, id: &NodeId, message: String) {
        self.rows.events.add(id, [NodeEvent { kind: "claimed", message }]);
    }
}

/// What one host takes from another that holds the same id. Of a retired record only the labels count.
fn only_labels(holder: &NodeRecord) -> NodeRecord {
    NodeRecord { retired: true, sequence: None, labels: holder.labels.of_the_id(), ..holder.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report_of(id: &str) -> IncomingReport {
        let report = gpufleet_compat::from_json(br#"{"devices": []}"#).unwrap();
        IncomingReport { id: id.parse().unwrap(), key: None, report, digest: String::new(), sequence: None }
    }

    #[test]
    fn a_second_report_of_a_claimed_id_begins_a_new_round() {
        let reports = ["a", "b", "a", "b", "b:claimant-2", "c"].map(report_of);
        let rounds = rounds(reports.into());
        let ids = rounds.iter().map(|round| ids(round).iter().join(" ")).collect_vec();
        assert_eq!(ids, ["a b", "a b", "b:claimant-2 c"]);
    }
}
