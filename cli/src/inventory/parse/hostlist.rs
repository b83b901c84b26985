//! Sets of hosts as Slurm, pdsh and clush write them: `node[08-10,15],login1`.

use anyhow::{Context, ensure};
use gpufleet_compat::NodeId;

use super::cells::{is_digits, quoted};

const MAX_IN_A_SET: usize = 100_000;
const MAX_MENTIONS: usize = 20_000_000;
const MAX_NAME_LENGTH: usize = 253;

/// Expands the sets of one file. A short line can name very many hosts, so it counts their mentions.
#[derive(Default)]
pub(crate) struct HostlistExpander {
    mentions: usize,
}

/// Splits at the commas that are outside brackets and parentheses.
pub(crate) fn split_outside_brackets(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_i64;
    list.split(move |c| {
        match c {
            '[' | '(' => depth += 1,
            ']' | ')' => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0
    })
}

impl HostlistExpander {
    pub(crate) fn expand(&mut self, set: &str) -> anyhow::Result<Vec<NodeId>> {
        let mut ids = Vec::new();
        for pattern in split_outside_brackets(set) {
            if pattern.contains('[') {
                let room = MAX_IN_A_SET.saturating_sub(ids.len());
                let names = expand_pattern(pattern, room)
                    .with_context(|| format!("the hosts {}", quoted(pattern)))?;
                for name in names {
                    ids.push(name.parse()?);
                }
            } else {
                ids.push(pattern.parse()?);
            }
        }
        self.count_mentions(ids.len())?;
        Ok(ids)
    }

    pub(crate) fn count_mentions(&mut self, hosts: usize) -> anyhow::Result<()> {
        self.mentions += hosts;
        ensure!(
            self.mentions <= MAX_MENTIONS,
            "it is over the limit of {MAX_MENTIONS} lines, counted for each host"
        );
        Ok(())
    }
}

fn expand_pattern(pattern: &str, room: usize) -> anyhow::Result<Vec<String>> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((text, after_text)) = rest.split_once('[') {
        let (ranges, after_ranges) = after_text.split_once(']').context("a bracket is not closed")?;
        names = append_numbers(&names, text, ranges, room)?;
        rest = after_ranges;
    }
    check_name_length(rest.len())?;
    Ok(names.into_iter().map(|name| name + rest).collect())
}

/// Each of `names`, followed by `text` and each number of `ranges`.
fn append_numbers(names: &[String], text: &str, ranges: &str, room: usize) -> anyhow::Result<Vec<String>> {
    let mut longer = Vec::new();
    for name in names {
        check_name_length(name.len() + text.len())?;
        for range in ranges.split(',').map(str::trim) {
            let (numbers, width) =
                parse_range(range).with_context(|| format!("{} is not a range", quoted(range)))?;
            for number in numbers {
                ensure!(longer.len() < room, "they are over the limit of {MAX_IN_A_SET} in a set");
                longer.push(format!("{name}{text}{number:0width$}"));
            }
        }
    }
    Ok(longer)
}

fn check_name_length(length: usize) -> anyhow::Result<()> {
    ensure!(length <= MAX_NAME_LENGTH, "a name is over the limit of {MAX_NAME_LENGTH} characters");
    Ok(())
}

/// The numbers of `08-12`, or of clush's `2-8/2`, and the width that they are padded to.
fn parse_range(range: &str) -> Option<(impl Iterator<Item = u32>, usize)> {
    let (range, step) = range.split_once('/').unwrap_or((range, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let width = first.len();
    let numbers = parse_number(first)?..=parse_number(last)?;
    let step = parse_number(step)?;
    if numbers.is_empty() || step == 0 {
        return None;
    }
    Some((numbers.step_by(step as usize), width))
}

fn parse_number(text: &str) -> Option<u32> {
    if is_digits(text) && text.len() <= 10 { text.parse().ok() } else { None }
}
