//! A page's moves, kept from before an edit. An edited page is taken as written, so git can no longer tell them.

use serde::{Deserialize, Serialize};

use super::citations::substance;
use super::{Move, PageDrift};
use crate::wiki::edit::EditError;
use crate::wiki::{FileRef, Page, Wiki};
use crate::workspace::text;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingMoves {
    /// A digest of what the page claimed.
    claims: String,
    /// Its citations, with repeats.
    cited: Vec<String>,
    /// Each citation before and after, and a digest of the code that it then leads to.
    moves: Vec<(String, String, String)>,
}

impl Wiki {
    /// `None` if nothing that the page cites has moved.
    pub fn pending_moves(&self, drift: &PageDrift) -> Option<PendingMoves> {
        let page = self.page(&drift.slug).filter(|_| !drift.moves.is_empty())?;
        let stored = |Move { from, to }: &Move| (from.to_string(), to.to_string(), self.digest_of(vec![to.clone()]));
        let moves = drift.moves.iter().map(stored).collect();
        Some(PendingMoves { claims: self.claims_digest(page), cited: self.cited(page), moves })
    }

    /// Whether the page has had an edit of the kind that clears its drift.
    pub fn is_edited_since(&self, page: &Page, pending: &PendingMoves) -> bool {
        self.claims_digest(page) != pending.claims
    }

    /// Renumbers the citations that an edit left alone, and returns those that may be stale or may be new.
    pub fn make_moves(&self, page: &Page, pending: &PendingMoves) -> Result<Vec<String>, EditError> {
        let cited = self.cited(page);
        let count = |list: &[String], file: &String| list.iter().filter(|other| *other == file).count();
        // A number that the page now has more often was written against the code as it is.
        let was_added = |file: &String| count(&cited, file) > count(&pending.cited, file);
        // So was one that another citation gave way to: a chain of moves that the writer made shows only at its end.
        let was_moved = |to: &String| {
            let next = |file: &&String| pending.moves.iter().find(|(from, ..)| from == *file).map(|(_, to, _)| to);
            std::iter::successors(Some(to), next).take(pending.moves.len()).last().is_some_and(was_added)
        };
        let (mut moves, mut doubtful) = (Vec::new(), Vec::new());
        for (from, to, code) in pending.moves.iter().filter(|(from, ..)| cited.contains(from)) {
            let parsed = FileRef::parse(from).zip(FileRef::parse(to)).map(|(from, to)| Move { from, to });
            let still_true = parsed.filter(|moved| self.digest_of(vec![moved.to.clone()]) == *code);
            let is_a_target = pending.moves.iter().any(|(_, to, _)| to == from);
            let is_renumbered = was_added(to) || is_a_target && was_moved(to);
            match still_true {
                Some(moved) if !was_added(from) && !is_renumbered => moves.push(moved),
                Some(_) if is_a_target && !was_added(from) => {}
                _ => doubtful.push(from.clone()),
            }
        }
        let mut changes = self.changes();
        changes.set_text(page, self.with_moves(page, moves.iter()).0);
        changes.save().map(|()| doubtful)
    }

    fn cited(&self, page: &Page) -> Vec<String> {
        self.citations(page).iter().map(|citation| citation.file.to_string()).collect()
    }

    fn claims_digest(&self, page: &Page) -> String {
        text::digest(substance(page, &self.citations(page)).as_bytes())
    }
}
