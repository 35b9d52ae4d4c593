//! `almanac audit`: a read-only agent checks dependencies against advisories, and so does the program.

mod advisories;
mod locks;
mod range;
mod report;
mod severity;

pub use severity::Severity;
