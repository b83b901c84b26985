//! Reads the inventories that people already have, for `import` and `--inventory`.
//!
//! For each `input`, `detect` tells the form, and one of the `readers` lists what the file states. `resolve` then
//! fills in what the tables and the flags add, and `join` makes one inventory of several files.

mod args;
mod detect;
mod device;
mod file;
mod form;
mod host_names;
mod in_parts;
mod input;
mod join;
mod made_up_ids;
mod merge;
mod node_list;
mod one_host;
mod parse;
mod readers;
mod report_ext;
mod resolve;
mod warnings;

pub(crate) use self::args::InventoryArgs;
pub(crate) use self::file::InventoryFiles;
pub(crate) use self::form::Form;
pub(crate) use self::host_names::host_names;
pub(crate) use self::input::InventoryInput;
pub(crate) use self::join::{InventoryJoiner, JoinedInventory};
