//! Citations that were rewritten since the page's commit, and whose code has moved again.
//!
//! No commit holds the code that such a citation was written against, so the committed one is followed instead.

use super::citations::substance;
use super::tracker::Tracker;
use super::{History, Move, versions};
use crate::wiki::{FileRef, Page, Wiki, text_of};

impl Wiki {
    /// Where the citations that differ from the committed `blob` of `page` belong now.
    pub(super) fn outrun_citations(
        &self,
        page: &Page,
        blob: &str,
        history: &History,
        tracker: &mut Tracker,
    ) -> Vec<Move> {
        let Some(bytes) = tracker.objects.read(blob) else { return Vec::new() };
        let committed = page.with_text(text_of(&bytes));
        let (then, now) = (self.citations(&committed), self.citations(page));
        if substance(&committed, &then) != substance(page, &now) {
            return Vec::new();
        }
        let baselines = self.baselines(&committed, versions(page, history.lineage(&page.path, blob), tracker));
        let pairs = then.into_iter().zip(now).map(|(old, new)| (old.file, new.file));
        let moves = pairs.filter(|(old, new)| old != new && self.changed_after(new, page)).filter_map(|(old, from)| {
            let (_, base) = baselines.iter().find(|(file, _)| *file == old)?;
            let outcome = tracker.follow(&old, base);
            let to = outcome.moved_to.unwrap_or(old);
            // `--fix` keeps a range's length and leaves no file that is still there: anything else was a person's choice.
            let was_fixed = length(&from) == length(&to) && (from.path == to.path || !self.exists(&from));
            (outcome.change.is_none() && was_fixed && from != to).then_some(Move { from, to })
        });
        moves.collect()
    }

    /// If not, the citation was written against the file as it is, and stands.
    fn changed_after(&self, file: &FileRef, page: &Page) -> bool {
        self.saved_at(&file.path).is_none_or(|saved| Some(saved) > self.saved_at(&page.path))
    }
}

fn length(file: &FileRef) -> Option<usize> {
    file.lines.and_then(|lines| lines.last.checked_sub(lines.first))
}
