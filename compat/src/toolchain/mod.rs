//! What toolkits and drivers can do for a device. The planner searches with it, and the checker's fixes come from it.

mod driver_upgrade;
mod features;
mod portable_ptx;
mod target_set;
mod toolkit;

pub(crate) use self::driver_upgrade::{DriverUpgrade, NvidiaHost};
pub use self::features::Features;
pub(crate) use self::portable_ptx::common_ptx;
pub(crate) use self::target_set::TargetSet;
pub(crate) use self::toolkit::{Obstacle, Toolchain, best_images};
