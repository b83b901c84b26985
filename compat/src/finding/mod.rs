//! What an answer says about some nodes: a code, the cause, and the fixes.

mod answer;
mod default_fix;
mod driver;
mod fix;
mod note;
mod phrase;
mod wording;

pub use self::answer::Finding;
pub use self::default_fix::fix_of;
pub(crate) use self::default_fix::fix_of_code;
pub(crate) use self::driver::{driver_mismatch, last_branches, wrong_kernel_module};
pub(crate) use self::fix::{BuildChange, ContainerFix, Fix, Fixes, LibraryFix, RequestFix, Suits};
pub(crate) use self::note::{Findings, Note};
pub use self::phrase::Phrase;
pub(crate) use self::phrase::{FixPart, WordedFix};
