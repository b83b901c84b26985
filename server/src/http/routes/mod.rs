//! The API's routes: a file for each resource.

mod artifacts;
mod check;
pub(super) mod compat;
mod fleet;
pub(super) mod health;
mod history;
mod impact;
pub(super) mod import;
mod metrics;
pub(super) mod nodes;
mod place;
mod suggest;
pub(super) mod tokens;

use super::app::Routes;

/// The routes that need access, and whose answers hold until the fleet changes.
pub(super) fn of_fleet() -> Routes {
    fleet::routes()
        .merge(suggest::routes())
        .merge(check::routes())
        .merge(impact::routes())
        .merge(place::routes())
        .merge(history::fleet_routes())
}

/// The other routes that need access.
pub(super) fn guarded() -> Routes {
    nodes::routes()
        .merge(import::routes())
        .merge(artifacts::routes())
        .merge(history::routes())
        .merge(tokens::routes())
        .merge(compat::routes())
        .merge(metrics::routes())
}

/// The routes that tell nothing about the fleet.
pub(super) fn open() -> Routes {
    health::routes()
}
