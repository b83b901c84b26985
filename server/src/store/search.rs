//! Searches what only whole reports hold: host names, and the UUIDs of GPUs.

use gpufleet_compat::NodeId;
use gpufleet_compat::internal::ReportMatches;
use itertools::Itertools;
use sqlx::types::Json;

use super::connection::Store;
use super::error::StoreResult;

impl Store {
    /// It leaves out nodes that have the word in their id, since the fleet in memory finds those.
    pub(crate) async fn search_reports(&self, words: &str) -> StoreResult<ReportMatches> {
        // No report has a NUL, and Postgres refuses it.
        let words = words.split_whitespace().filter(|word| !word.contains('\0')).unique().collect_vec();
        let mut matches = ReportMatches::new();
        if words.is_empty() {
            return Ok(matches);
        }
        // A UUID is random, so a short part such as `a100` would find some by chance. Reading every GPU is slow, so
        // only a word that looks like a UUID does it.
        let query = sqlx::query_as(
            "SELECT word, to_jsonb(node_id)
             FROM reports, (SELECT word, lower(word) AS part, word ~* '[0-9a-f]{8}|^gpu-' AS may_be_uuid
                            FROM unnest($1::text[]) AS word OFFSET 0) AS words
             WHERE (strpos(lower(report #>> '{host,hostname}'), part) > 0 AND strpos(lower(node_id), part) = 0)
                OR (may_be_uuid AND EXISTS (
                    SELECT FROM jsonb_array_elements(report -> 'devices') AS device, lower(device ->> 'uuid') AS uuid
                    WHERE uuid = part OR (strpos(uuid, part) > 0 AND part ~ '[0-9a-f]{8}')))",
        );
        let rows: Vec<(String, Json<NodeId>)> = query.bind(words).fetch_all(&self.pool()).await?;
        for (word, id) in rows.into_iter().map(|(word, Json(id))| (word, id)).sorted() {
            matches.entry(word).or_default().push(id);
        }
        Ok(matches)
    }
}
