//! Keeps a writer's edit from leaving a page's moved citations on the wrong lines.
//!
//! The moves are logged before the writer starts, so a resume can make them after a kill.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::rewrite;
use crate::agent::Run;
use crate::session::{Event, Level, Stop};
use crate::wiki::{PendingMoves, Wiki};

/// By the page's path.
type Pending = BTreeMap<String, PendingMoves>;

/// Holds only what differs from the notes before it.
#[derive(Serialize, Deserialize)]
struct Noted {
    moved: Pending,
}

/// Logs the moves of every page, since the writer may edit any.
pub fn note(run: &Run) -> Result<(), Stop> {
    let (wiki, earlier) = (Wiki::open(&run.runtime.services.workspace), pending(run));
    // A writer that goes on may repeat numbers that it read before they were corrected. A fresh one cannot.
    let goes_on = run.runtime.session().state.main.has_replies();
    let mut moved: Pending =
        earlier.keys().filter(|_| !goes_on).map(|path| (path.clone(), PendingMoves::default())).collect();
    let drift = wiki.drift(&wiki.pages().iter().collect::<Vec<_>>());
    moved.extend(drift.pages.iter().filter_map(|page| Some((page.path.clone(), wiki.pending_moves(page)?))));
    moved.retain(|path, moves| earlier.get(path) != Some(moves));
    if moved.is_empty() { Ok(()) } else { run.runtime.record([Event::note(Noted { moved })]) }
}

/// Renumbers the pages that this session has edited, and says whether there were any to try.
pub fn renumber_edited(run: &Run) -> Result<bool, Stop> {
    let (wiki, changed) = (Wiki::open(&run.runtime.services.workspace), run.runtime.session().state.changed_files());
    let mut edited = pending(run);
    edited.retain(|path, moves| {
        changed.contains(path) && wiki.page(path).is_some_and(|page| wiki.is_edited_since(page, moves))
    });
    edited.iter().try_for_each(|(path, moves)| make(run, &wiki, path, moves))?;
    Ok(!edited.is_empty())
}

/// Renumbers a page, edited or not.
pub fn renumber(run: &Run, path: &str) -> Result<(), Stop> {
    pending(run).get(path).map_or(Ok(()), |moves| make(run, &Wiki::open(&run.runtime.services.workspace), path, moves))
}

fn make(run: &Run, wiki: &Wiki, path: &str, moves: &PendingMoves) -> Result<(), Stop> {
    let Some(page) = wiki.page(path).filter(|page| !page.is_archived()) else { return Ok(()) };
    run.runtime.record(match rewrite(run, path, || wiki.make_moves(page, moves)) {
        Ok(left) => (left != *moves).then(|| Event::note(Noted { moved: [(path.to_owned(), left)].into() })),
        Err(cause) => Some(Event::notice(Level::Warning, format!("{path} could not be renumbered: {cause}"))),
    })
}

fn pending(run: &Run) -> Pending {
    let mut pending = Pending::new();
    pending.extend(run.runtime.session().state.notes::<Noted>().flat_map(|note| note.moved));
    pending.retain(|_, moves| *moves != PendingMoves::default());
    pending
}
