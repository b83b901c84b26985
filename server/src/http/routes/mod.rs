//! The API's routes: a file for each resource.

mod check;
pub(super) mod compat;
mod fleet;
pub(super) mod health;
mod history;
pub(super) mod import;
mod metrics;
pub(super) mod nodes;
pub(super) mod tokens;

use super::app::Routes;

/// The routes that need access, and whose answers hold until the fleet changes.
pub(super) fn of_fleet() -> Routes {
    fleet::routes().merge(check::routes()).merge(history::fleet_routes())
}

/// The other routes that need access.
pub(super) fn guarded() -> Routes {
    nodes::routes()
        .merge(import::routes())
        .merge(history::routes())
        .merge(tokens::routes())
        .merge(compat::routes())
        .merge(metrics::routes())
}

/// The routes that tell nothing about the fleet.
pub(super) fn open() -> Routes {
    health::routes()
}
