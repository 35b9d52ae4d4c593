//! The sources module.
