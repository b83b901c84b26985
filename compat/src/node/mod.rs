//! What is known about one node.

mod inventory;
mod labels;
mod merge;
mod names;
mod profile;
mod report;

pub use inventory::{Inventory, Node};
pub use labels::{LabelKey, LabelValue, Labels};
pub use names::{HostArch, NodeId, Text};
pub use profile::Profile;
pub use report::{Device, Driver, Host, Library, Problem, Report};
