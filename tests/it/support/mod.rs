//! What the tests stand on: scratch repositories and a strict scripted API.

pub mod api;
mod pdf;
mod repo;

pub use api::{FakeApi, Fault, Reply, Request, calls, cited, says, text, thinking, tool_use};
pub use pdf::pdf;
pub use repo::{API_KEY, Output, Repo};
