//! What each command prints, so that a change of wording shows in review.
//!
//! The expected output is in `output/`. After a deliberate change, write it anew and read the difference:
//! `INSTA_UPDATE=always cargo test --workspace --test e2e -- snapshots::`.

mod agent;
mod check;
mod help;
mod import;
mod inspect;
mod nodes;
mod problems;
mod suggest;
mod tables;
mod targets;
mod terminal;
mod token;
