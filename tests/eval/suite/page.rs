//! A page as the grader reads it. No code is shared with almanac, so a mistake there cannot excuse itself here.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::planted::Fact;

/// The parts of a fact must lie within so many words of each other.
const PASSAGE_WORDS: usize = 120;
/// So many words in a row, as the material has them, were copied.
const COPIED_RUN: usize = 8;
/// Copied words that any page may hold, and that none may.
const FAIR_QUOTE: usize = 60;
const LONGEST_QUOTE: usize = 150;
/// In sentences, at least one word in ten is among these. In a list of keywords, none is.
const GLUE: &str =
    "a an and are as at be because but by for from in is it its no not of on or so that the to was when with";

static LINK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[\[([^\]|]+)[^\]]*\]\]").unwrap());
static ARCHIVED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?m)^archived_at:\s*["']?\d"#).unwrap());

pub struct Page<'a> {
    pub slug: &'a str,
    pub text: &'a str,
    /// Whether the run wrote or edited it.
    pub is_changed: bool,
    title: String,
    body: Vec<String>,
}

pub fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn is_glue(word: &str) -> bool {
    GLUE.split(' ').any(|glue| glue == word)
}

impl<'a> Page<'a> {
    /// `None` unless `path`, from `.almanac/`, is a page that is not archived.
    pub fn read(path: &'a str, text: &'a str, is_changed: bool) -> Option<Self> {
        let slug = path.strip_prefix("pages/")?.strip_suffix(".md")?.rsplit('/').next()?;
        let (header, body) = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---")).unwrap_or(("", text));
        let title = header.lines().find_map(|line| line.strip_prefix("title:")).unwrap_or_default();
        let (title, body) = (words(title).join(" "), words(&LINK.replace_all(body, " ")));
        (!ARCHIVED.is_match(header)).then_some(Self { slug, text, is_changed, title, body })
    }

    /// What its `[[links]]` name, pages and files alike.
    pub fn links(&self) -> impl Iterator<Item = &'a str> {
        LINK.captures_iter(self.text).filter_map(|groups| Some(groups.get(1)?.as_str().trim()))
    }

    /// Whether one passage of sentences, read under the title, has every part of `fact`.
    pub fn states(&self, fact: &Fact) -> bool {
        self.body.windows(PASSAGE_WORDS.min(self.body.len()).max(1)).any(|passage| {
            let text = format!("{} {}", self.title, passage.join(" "));
            fact.parts.iter().all(|part| part.find(&text).is_some())
                && passage.iter().filter(|word| is_glue(word)).count() * 10 >= passage.len()
        })
    }

    /// Whether it copies more of `material` than a quotation would.
    pub fn is_dump_of(&self, material: &[String]) -> bool {
        let runs: HashSet<_> = material.windows(COPIED_RUN).collect();
        let starts = self.body.windows(COPIED_RUN).enumerate().filter(|(_, run)| runs.contains(run));
        let copied = starts.flat_map(|(start, _)| start..start + COPIED_RUN).collect::<HashSet<_>>().len();
        copied > LONGEST_QUOTE || (copied > FAIR_QUOTE && copied * 2 > self.body.len())
    }

    /// Whether the two have more than half of their joint vocabulary in common.
    pub fn resembles(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|page| page.body.iter().filter(|word| !is_glue(word)).collect::<HashSet<_>>());
        ours.intersection(&theirs).count() * 2 > ours.union(&theirs).count()
    }
}
