//! Calls into GPU libraries, and all the crate's `unsafe`. Only a child process makes these calls. This module
//! imports nothing else of the agent.

#![allow(unsafe_code)]

pub(crate) mod cuda;
pub(crate) mod gpu;
pub(crate) mod libraries;
mod loaded;
pub(crate) mod nvml;
pub(crate) mod rtc;
pub(crate) mod version;
