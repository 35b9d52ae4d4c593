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
    /// Each citation before and after, and a digest of the code that it then leads to.
    moves: Vec<(String, String, String)>,
}

impl Wiki {
    /// `None` if nothing that the page cites has moved.
    pub fn pending_moves(&self, drift: &PageDrift) -> Option<PendingMoves> {
        let page = self.page(&drift.slug).filter(|_| !drift.moves.is_empty())?;
        let stored = |Move { from, to }: &Move| (from.to_string(), to.to_string(), self.digest_of(vec![to.clone()]));
        Some(PendingMoves { claims: self.claims_digest(page), moves: drift.moves.iter().map(stored).collect() })
    }

    /// Whether the page has had an edit of the kind that clears its drift.
    pub fn is_edited_since(&self, page: &Page, pending: &PendingMoves) -> bool {
        self.claims_digest(page) != pending.claims
    }

    /// Renumbers the citations that still read as they did, and returns the moves that are safe to make again.
    pub fn make_moves(&self, page: &Page, pending: &PendingMoves) -> Result<PendingMoves, EditError> {
        let is_a_target = |file: &str| pending.moves.iter().any(|(_, to, _)| to == file);
        let mut repeatable = pending.clone();
        repeatable.moves.retain(|(from, ..)| !is_a_target(from));
        // Once the writer has renumbered one, a citation may be the end of one move and not the start of another.
        let cited: Vec<String> = self.citations(page).iter().map(|citation| citation.file.to_string()).collect();
        let is_untouched = pending.moves.iter().all(|(from, ..)| cited.contains(from));
        let still_true = |(from, to, code): &(String, String, String)| {
            let (from, to) = (FileRef::parse(from)?, FileRef::parse(to)?);
            (self.digest_of(vec![to.clone()]) == *code).then_some(Move { from, to })
        };
        let safe = if is_untouched { pending } else { &repeatable };
        let moves: Vec<Move> = safe.moves.iter().filter_map(still_true).collect();
        let mut changes = self.changes();
        changes.set_text(page, self.with_moves(page, moves.iter()).0);
        changes.save().map(|()| repeatable)
    }

    fn claims_digest(&self, page: &Page) -> String {
        text::digest(substance(page, &self.citations(page)).as_bytes())
    }
}
