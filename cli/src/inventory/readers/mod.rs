//! A reader for each form. It lists what the file states, and adds nothing from the tables or the flags.

pub(super) mod dcgm;
pub(super) mod gathered;
pub(super) mod kubernetes;
pub(super) mod other_lines;
pub(super) mod probe;
mod remarks;
pub(super) mod rocminfo;
pub(super) mod sheet;
pub(super) mod slurm;
pub(super) mod smi;
