//! The jobs module.

pub mod audit;
