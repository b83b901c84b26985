//! What the readers share: lines, cells, the columns of tables, and sets of hosts.

pub(super) mod cells;
pub(super) mod columns;
pub(super) mod header;
pub(super) mod hostlist;
pub(super) mod text;
