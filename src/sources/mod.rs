//! What a wiki is written from, gathered without a model: a survey, transcripts and commits.

mod generated;
mod survey;

pub use survey::{Survey, is_untouched_starter};
