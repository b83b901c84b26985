//! What every format's reader is given, beside the bytes.

use super::binary_builder::BinaryBuilder;
use super::unpack::Unpacker;
use crate::budget::UnpackBudget;

/// How far to look. A cubin's toolkit is only inside it, and unpacking takes most of the time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// The headers of fatbins, in the sections that are meant for them.
    Headers,
    /// Also the program's data, and one cubin of each ABI in a fatbin, while its toolkit could change a verdict.
    Fatbins,
    /// Every cubin.
    Images,
}

pub(crate) struct FormatContext<'a> {
    pub(crate) depth: Depth,
    pub(crate) unpacker: &'a mut Unpacker,
    pub(crate) budget: &'a mut UnpackBudget,
    /// The description that the reader adds to.
    pub(crate) binary: &'a mut BinaryBuilder,
}
