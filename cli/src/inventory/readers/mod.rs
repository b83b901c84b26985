//! A reader for each form. It lists what the file states, and adds nothing from the tables or the flags.

pub(super) mod gathered;
pub(super) mod kubernetes;
pub(super) mod probe;
pub(super) mod rocminfo;
pub(super) mod slurm;
pub(super) mod smi_csv;
mod smi_shapes;
pub(super) mod smi_xml;
pub(super) mod spreadsheet;
