//! What the tests stand on: scratch repositories and a strict scripted API.

mod repo;

pub use repo::{Output, Repo};
