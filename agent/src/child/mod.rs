//! Runs each probe in a short-lived child with a deadline. GPU libraries can crash or hang, and a resident process
//! that held the driver open would block driver upgrades and MIG changes.
//!
//! `task` is the protocol, `runner` the parent's side and `perform` the child's. The other files hold the tasks that
//! need more than one call into `bindings` or `survey`.

mod compile;
mod compiler;
mod identity;
mod perform;
mod runner;
mod selftest;
mod task;

pub(crate) use self::compile::{CompileJob, CompileResult};
pub(crate) use self::identity::GpuIdentity;
pub(crate) use self::perform::perform;
pub(crate) use self::runner::{ChildFailure, ChildRunner, trusted_path};
pub(crate) use self::selftest::{StepAction, StepOutcome, StepRequest};
pub(crate) use self::task::ChildTask;
