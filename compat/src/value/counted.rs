//! A count with its noun, for messages.

/// `1 node`, `2 nodes`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
