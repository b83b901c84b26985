//! Exercises each GPU. Every step has a child of its own, so a crash is blamed on the right library, and only one
//! context is on a GPU at a time.

mod results;
mod tester;

pub(crate) use self::results::{StepCounts, may_change};
pub(crate) use self::tester::SelfTester;
