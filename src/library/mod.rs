//! The public API: a [`Runner`] starts an agent, and [`Records`] yields what it does.

mod records;
mod runner;
mod tool;

pub use records::{Error, Outcome, Record, Records};
pub use runner::Runner;
pub use tool::{Permission, PermissionRequest, Tool};
