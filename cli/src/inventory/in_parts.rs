//! Reads a large inventory on every core, a few megabytes at a time.
//!
//! Where to cut it is a guess: a comma, and then something that reads as a node. The part before a wrong cut is not a
//! whole number of nodes, and so fails. After any failure the caller reads the file whole, which can name the cause.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::mpsc;

use gpufleet_compat::internal::{NodeReader, ReadNode};
use gpufleet_compat::{Fleet, Inventory, Timestamp, from_json};
use itertools::Itertools;

pub(super) const PART_BYTES: u64 = 4 << 20;
/// How far a cut is sought.
const WINDOW_BYTES: u64 = 64 << 10;
/// Stands for the nodes while the text around their list is read.
const STAND_IN: &str = r#"{"id": "stand-in", "devices": []}"#;
const JSON_SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// The nodes of one part, and the text after them; that is the end of the file in the last part, and else empty.
type Part = (Vec<ReadNode>, String);

pub(super) struct LargeFile {
    pub(super) file: File,
    pub(super) size: u64,
}

impl LargeFile {
    pub(super) fn head(&self) -> Option<Vec<u8>> {
        self.window(0)
    }

    /// The fleet, and when it was exported.
    pub(super) fn fleet(&self) -> Option<(Fleet, Option<Timestamp>)> {
        let mut around = self.head()?;
        around.truncate(around.iter().position(|byte| *byte == b'[')? + 1);
        let guesses =
            (PART_BYTES..self.size).step_by(PART_BYTES as usize).filter_map(|from| self.cut_after(from));
        let cuts = [around.len() as u64].into_iter().chain(guesses).chain([self.size]);
        let ranges = cuts.tuple_windows().map(|(start, end)| start..end).collect_vec();
        let (fleet, tail) = self.read_parts(&ranges)?;

        around.extend([STAND_IN, &tail].concat().bytes());
        let inventory: Inventory = from_json(&around).ok()?;
        let is_list_of_nodes = inventory.nodes == [from_json(STAND_IN.as_bytes()).ok()?];
        is_list_of_nodes.then_some((fleet, inventory.exported_at))
    }

    fn read_parts(&self, ranges: &[Range<u64>]) -> Option<(Fleet, String)> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| {
            let (sender, parts) = mpsc::sync_channel(cores);
            for core in 0..cores {
                let sender = sender.clone();
                scope.spawn(move || {
                    let (mut reader, mut buffer) = (NodeReader::default(), Vec::new());
                    let mut own = ranges.iter().skip(core).step_by(cores);
                    own.try_for_each(|range| {
                        sender.send(self.read_part(range, &mut reader, &mut buffer)).ok()
                    })
                });
            }
            drop(sender);
            let (mut fleet, mut tail) = (Fleet::default(), String::new());
            for part in parts {
                let (nodes, rest) = part?;
                nodes.into_iter().all(|node| node.add_to(&mut fleet)).then_some(())?;
                tail += &rest;
            }
            Some((fleet, tail))
        })
    }

    fn read_part(&self, range: &Range<u64>, reader: &mut NodeReader, buffer: &mut Vec<u8>) -> Option<Part> {
        buffer.resize((range.end - range.start) as usize, 0);
        self.file.read_exact_at(buffer, range.start).ok()?;
        let mut rest = str::from_utf8(buffer).ok()?;
        let is_last = range.end == self.size;
        let mut nodes = Vec::new();
        loop {
            let (node, after) = reader.read(rest)?;
            nodes.push(node);
            let after = after.trim_start_matches(JSON_SPACE);
            if is_last && after.starts_with(']') {
                return Some((nodes, after.to_owned()));
            }
            rest = after.strip_prefix(',')?;
            if !is_last && rest.is_empty() {
                return Some((nodes, String::new()));
            }
        }
    }

    /// The place just after the first comma from `from` on that a node follows.
    fn cut_after(&self, from: u64) -> Option<u64> {
        let window = self.window(from)?;
        // The window may end within a character, but not just after a brace.
        let end = window.iter().rposition(|byte| *byte == b'}').map_or(0, |brace| brace + 1);
        let is_before_node = |after: &usize| {
            let text =
                window.get(*after..end).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default();
            NodeReader::default().read(text).is_some()
        };
        let after_commas = window.iter().positions(|byte| *byte == b',').map(|comma| comma + 1);
        let mut before_objects =
            after_commas.filter(|after| window[*after..].trim_ascii_start().starts_with(b"{"));
        before_objects.find(is_before_node).map(|after| from + after as u64)
    }

    fn window(&self, from: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; WINDOW_BYTES.min(self.size - from) as usize];
        self.file.read_exact_at(&mut bytes, from).ok()?;
        Some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use gpufleet_compat::PlanQuery;
    use serde_json::{Value, json};

    use super::*;

    fn read(text: &str) -> Option<(Fleet, Option<Timestamp>)> {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(text.as_bytes(), 0).unwrap();
        assert!(text.len() as u64 > PART_BYTES);
        LargeFile { file, size: text.len() as u64 }.fleet()
    }

    fn inventory() -> Value {
        let node = |number: usize| {
            let problems = vec![json!({"code": "gpu_lost", "message": "é".repeat(3000)}); number % 2];
            json!({
                "id": format!("n{number}"), "labels": {"pool": format!("p{}", number % 3)}, "problems": problems,
                "driver": {"version": "570.124.06"}, "devices": [{"capability": "7.0"}, {"capability": format!("8.{}", number % 2 * 6)}],
                "libraries": [{"name": "cudnn", "version": format!("9.{}", 9 + number % 5)}, {"name": "nccl", "path": "x".repeat(4000)}],
            })
        };
        json!({"exported_at": "2026-12-31T00:00:00Z", "nodes": (0..700).map(node).collect::<Value>(), "other": [1]})
    }

    #[test]
    fn the_parts_give_the_fleet_of_the_whole() {
        let inventory = inventory();
        let whole = Fleet::from(&serde_json::from_value::<Inventory>(inventory.clone()).unwrap());
        let answers = |fleet: &Fleet| fleet.overview(&PlanQuery::default(), None, Timestamp::default());
        for text in [inventory.to_string(), format!("\u{feff}{inventory:#}\r\n")] {
            let (fleet, exported_at) = read(&text).unwrap();
            assert_eq!(answers(&fleet), answers(&whole));
            assert_eq!(exported_at.unwrap().to_string(), "2026-12-31T00:00:00Z");
        }
    }

    #[test]
    fn what_is_wrong_or_unusual_is_left_to_the_reader_of_the_whole() {
        let text = inventory().to_string();
        for (right, other) in [
            (r#""n699""#, r#""n0""#),
            (r#""9.13""#, "9.13"),
            (r#""libraries":"#, r#""libraries":[],"libraries":"#),
            (r#"],"other":[1]}"#, r#",],"other":[1]}"#),
            (r#""other":[1]}"#, r#""other":[1]"#),
            (r#""nodes":["#, r#""nodes":null,"spares":["#),
        ] {
            assert!(text.contains(right) && read(&text.replacen(right, other, 1)).is_none(), "{other}");
        }
        // Every cut falls among things that look like nodes, and are none.
        let spares = text.replacen(r#""nodes":["#, r#""nodes":[{"id":"real","devices":[],"spares":["#, 1);
        assert!(read(&spares.replace(r#"],"other""#, r#"]}],"other""#)).is_none());
    }
}
