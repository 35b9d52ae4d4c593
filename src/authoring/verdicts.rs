//! A writer's verdicts on drifted claims. A citation is anchored anew only when every claim on it has a verdict
//! that holds, and its code is still what the writer was shown.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agents::journal_of;
use super::history::Note;
use crate::policy::Access;
use crate::session::Stop;
use crate::tools::{Context, Output, Tool, ToolError};
use crate::wiki::{Claim, FileRef, Move, Wiki};
use crate::workspace::text::digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Verdict {
    #[serde(alias = "true")]
    StillTrue,
    Corrected,
    Withdrawn,
    Unsure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct ClaimVerdict {
    /// The claim's number
    pub claim: usize,
    pub verdict: Verdict,
}

impl FromStr for ClaimVerdict {
    type Err = String;

    /// Reads `3=corrected`.
    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(claim, verdict): (&str, &str)| {
            let verdict = verdict.trim().to_lowercase().replace(['-', ' '], "_");
            Some(Self { claim: claim.trim().parse().ok()?, verdict: serde_json::from_value(verdict.into()).ok()? })
        };
        let expected = "write it as NUMBER=still_true, NUMBER=corrected, NUMBER=withdrawn or NUMBER=unsure";
        text.split_once(['=', ':']).and_then(parse).ok_or_else(|| expected.to_owned())
    }
}

/// A drifted claim that a brief lists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Doubt {
    /// The page's path.
    pub page: String,
    /// See [`claim_digest`].
    pub claim: String,
    pub is_summary: bool,
    pub citations: Vec<ShownCitation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShownCitation {
    pub cited: String,
    /// Where its code was when it was shown, with that code's fingerprint. `None` if nothing was left of it.
    pub code: Option<(String, String)>,
}

/// Stands for a claim in the log, which must not hold a page's text unredacted.
pub fn claim_digest(claim: &Claim) -> String {
    digest(claim.text.as_bytes())[..16].to_owned()
}

#[derive(Default)]
pub struct Judged {
    /// By page: the citations to anchor anew, each with where its code is.
    pub confirmed: BTreeMap<String, Vec<Move>>,
    /// For the writer: verdicts that the page does not bear out.
    pub unfounded: Vec<String>,
    /// For the writer: claims with no verdict.
    pub unanswered: Vec<String>,
    /// For the writer, and for the receipt if they are left so: summaries that a correction has outdated.
    pub outdated_summaries: Vec<String>,
    /// For the receipt.
    pub still_drifted: Vec<String>,
}

/// `changed` holds the files that the writer changed.
pub fn judge(
    wiki: &Wiki,
    doubts: &[Doubt],
    verdicts: &BTreeMap<usize, Verdict>,
    changed: &[String],
) -> Result<Judged, Stop> {
    let mut judged = Judged::default();
    // By page and citation: where its code is, or why it stays drifted.
    let mut citations: BTreeMap<(&str, &str), Result<FileRef, &str>> = BTreeMap::new();
    for (doubt, number) in doubts.iter().zip(1..) {
        let Some(page) = wiki.page(&doubt.page).filter(|page| !page.is_archived()) else { continue };
        let (path, claims) = (&doubt.page, wiki.claims(page));
        let is_cited =
            |cited: &str| claims.iter().flat_map(|claim| &claim.citations).any(|file| file.to_string() == cited);
        let remaining: Vec<_> = doubt.citations.iter().filter(|citation| is_cited(&citation.cited)).collect();
        let is_unedited = claims.iter().any(|claim| claim_digest(claim) == doubt.claim)
            && !(doubt.is_summary && changed.contains(path));
        let flaw = match verdicts.get(&number) {
            _ if remaining.is_empty() => None,
            None => {
                judged.unanswered.push(format!(
                    "{path}: claim {number} has no verdict; give one, `unsure` if you could not check it"
                ));
                Some("no verdict was given")
            }
            Some(Verdict::Unsure) => Some("the writer could not check it"),
            Some(Verdict::Corrected | Verdict::Withdrawn) if is_unedited => {
                judged.unfounded.push(format!("{path}: claim {number} is as it was; edit it, or change its verdict"));
                Some("the edit that its verdict names was not made")
            }
            Some(Verdict::StillTrue | Verdict::Corrected | Verdict::Withdrawn) => None,
        };
        for ShownCitation { cited, code } in remaining {
            let place = match (flaw, code.as_ref().and_then(|(place, shown)| Some((FileRef::parse(place)?, shown)))) {
                (Some(flaw), _) => Err(flaw),
                (None, None) => {
                    judged.unfounded.push(format!("{path}: claim {number} cites {cited}, whose code is gone; cite what shows it now, or remove the claim"));
                    Err("its code is gone")
                }
                (None, Some((place, shown))) => match wiki.fingerprint(&place).map_err(Stop::failed)? {
                    Some(now) if now == *shown => Ok(place),
                    _ => Err("its code changed again meanwhile"),
                },
            };
            let known = citations.entry((path, cited)).or_insert(place.clone());
            if known.is_ok() {
                *known = place;
            }
        }
    }
    judged.outdated_summaries = outdated_summaries(wiki, doubts, verdicts);
    for ((page, cited), place) in citations {
        match (place, FileRef::parse(cited)) {
            (Ok(to), Some(from)) => judged.confirmed.entry(page.to_owned()).or_default().push(Move { from, to }),
            (place, _) => judged
                .still_drifted
                .push(format!("{page} is still drifted at {cited}: {}", place.err().unwrap_or("it cannot be read"))),
        }
    }
    Ok(judged)
}

/// Search and the hooks show a summary without its claims, so it must not keep a number that a correction took out.
fn outdated_summaries(wiki: &Wiki, doubts: &[Doubt], verdicts: &BTreeMap<usize, Verdict>) -> Vec<String> {
    let is_edit = |number: &usize| matches!(verdicts.get(number), Some(Verdict::Corrected | Verdict::Withdrawn));
    let edited: BTreeSet<_> =
        doubts.iter().zip(1..).filter(|(_, number)| is_edit(number)).map(|(doubt, _)| &doubt.page).collect();
    let problem = |path: &String| {
        let problem = wiki.page(path).filter(|page| !page.is_archived())?.summary_problem()?;
        Some(format!("{path}: {problem}; make the two agree"))
    };
    edited.into_iter().filter_map(problem).collect()
}

/// The note of `given`, if each names one of the `count` claims.
pub fn note(given: Vec<ClaimVerdict>, count: usize) -> Result<Note, String> {
    match given.iter().find(|given| !(1..=count).contains(&given.claim)) {
        Some(_) if count == 0 => Err("this work lists no drifted claim".to_owned()),
        Some(given) => Err(format!("there is no claim {}; they are numbered from 1 to {count}", given.claim)),
        None => Ok(Note::Verdicts(given)),
    }
}

pub struct VerdictTool;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    verdicts: Vec<ClaimVerdict>,
}

impl Tool for VerdictTool {
    const NAME: &'static str = "Verdict";
    type Input = Input;

    fn description(&self) -> String {
        "Records your verdicts on the numbered claims of the first message. `corrected` and `withdrawn` count only \
         with the edit that makes them so. A later verdict replaces an earlier one."
            .to_owned()
    }

    fn access(&self, _: &Input, _: &Context) -> Result<Access, ToolError> {
        Ok(Access::Nothing)
    }

    async fn call(&self, input: Input, cx: &Context) -> Result<Output, ToolError> {
        let journal = journal_of(cx);
        let count = journal.history().open().last().map_or(0, |piece| piece.header.doubts.len());
        let note =
            note(input.verdicts, count).map_err(|cause| ToolError::new(format!("Nothing was recorded: {cause}.")))?;
        journal.record(note).map_err(|stop| ToolError::new(stop.to_string()))?;
        Ok(Output::text("Recorded."))
    }
}
