//! The real binaries, against real Postgres, on loopback.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod access;
mod agent;
mod artifacts;
mod bad_input;
mod check;
mod claims;
mod cli;
mod dashboard;
mod durability;
mod environments;
mod faults;
mod harness;
mod history;
mod import;
mod inspect;
mod layers;
mod link;
mod load;
mod manual;
mod migrations;
mod missing_labels;
mod newer_server;
mod nodes;
mod openapi;
mod pci_ids;
mod place;
mod postgres;
mod prune;
mod release;
mod replicas;
mod retirement;
mod retries;
mod simulator;
mod snapshots;
mod targets;
mod transport;
