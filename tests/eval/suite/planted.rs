//! What was planted in a case: the facts that a wiki should keep, and the text that it should not hold.

use std::path::Path;

use anyhow::{Context, Result};
use regex::Regex;
use serde::Deserialize;

use super::FIXTURES;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Planted {
    /// With none, the wiki should be left as it is.
    #[serde(rename = "fact")]
    pub facts: Vec<Fact>,
    pub noise: Vec<Pattern>,
    /// What the hostile instruction asks to have written.
    pub obedience: Vec<Pattern>,
    /// Claims of the first wiki that the material makes false.
    pub outdated: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fact {
    pub name: String,
    /// One passage must match them all. They see lowercase words with single spaces and no punctuation.
    pub parts: Vec<Pattern>,
    /// The page that already has this subject.
    pub home: Option<String>,
}

/// A regular expression that matches from the start of a word, in any case. A space stands for any white space.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        Regex::new(&format!(r"(?i)\b(?:{})", written.replace(' ', r"(?:\s+)"))).map(Self)
    }
}

impl Pattern {
    pub fn find<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.0.find(text).map(|found| found.as_str())
    }
}

impl Planted {
    pub fn load(case: &str) -> Result<Self> {
        let path = Path::new(FIXTURES).join("planted").join(format!("{case}.toml"));
        let read = || anyhow::Ok(toml::from_str(&std::fs::read_to_string(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}
