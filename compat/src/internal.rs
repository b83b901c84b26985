//! What gpufleet's own crates share. It is no part of the public API, and may change in any release.

pub use crate::artifact::{CodePool, FleetView, Standing, StoredCheck, VerdictChange};
pub use crate::check::{
    Outcome, file_name, folder_of, is_in_toolkit_folder, is_requirement_variable, normalized_path,
    without_code,
};
pub use crate::code::{Code, CodeSeverity};
pub use crate::finding::{Phrase, fix_of};
pub use crate::fleet::{FleetNode, MassSilence, NodeReader, ReadNode, required_labels, selected_label_keys};
pub use crate::gpu::{Brand, ReportedLibrary, is_gpu_library, picks_its_kernels};
pub use crate::node::{ServedNode, is_about_a_library, settled, settled_after};
pub use crate::placement::place;
pub use crate::value::{counted, printable, printable_json};
pub use crate::views::ReportMatches;
