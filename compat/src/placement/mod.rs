//! Steers a job to the nodes that can run it. docs/placement.md states the rules.

mod affinity;
mod answer;
mod candidates;
mod kubernetes;
mod labelled;
mod placer;
mod slurm;

pub use self::answer::{PlaceFormat, PlaceOptions, Placement};
pub use self::placer::place;
