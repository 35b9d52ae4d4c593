//! A headless Claude agent runner.

mod agent;
mod api;
mod cli;
mod jobs;
mod policy;
mod session;
mod sources;
mod tools;
mod wiki;
mod workspace;

#[doc(hidden)]
pub use cli::main as command_line;
