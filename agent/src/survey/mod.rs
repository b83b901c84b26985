//! Finds what there is to probe, from files alone: no GPU library is loaded. It is quick enough to repeat every
//! interval, and equal surveys mean that nothing has changed.

mod declared;
mod environment;
mod file;
mod host;
mod kernel;
mod loader;
mod search;
mod trust;

pub(crate) use self::environment::{HostEnvironment, InstalledLibrary, LibraryFile};
pub(crate) use self::file::HostFile;
pub(crate) use self::host::HostSurvey;
pub(crate) use self::kernel::ModuleStamp;
pub(crate) use self::search::{SearchResult, search};
