//! The agent module.
