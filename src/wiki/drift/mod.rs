//! Which pages the code has outgrown, from git alone.
//!
//! A citation is compared with the commit that last changed the page's claims or that citation, whichever is later.
//! A page with uncommitted claims is taken to be written against the working tree.

mod citations;
mod confirmation;
mod folder;
mod lines;
mod objects;
mod pending;
mod renumbering;
mod tracker;

use citations::substance;
use objects::Object;
pub use pending::PendingMoves;
use tracker::Tracker;

use super::edit::EditError;
use super::file_ref::holds;
use super::history::{History, Revision};
use super::{FileRef, Page, Wiki, text_of};
use crate::workspace::text;

/// Something cited that has changed.
#[derive(Clone, Debug)]
pub struct Finding {
    pub file: FileRef,
    pub reason: String,
    severity: f32,
    diff: String,
    /// For a folder, each changed file and what happened to it.
    files: Vec<(String, String)>,
    /// The path that it has now, if it moved.
    now: Option<String>,
}

impl Finding {
    /// Whether nothing is left of what was cited.
    pub fn is_deleted(&self) -> bool {
        self.reason.ends_with("deleted")
    }

    fn details(&self) -> String {
        self.files.iter().fold(self.diff.clone(), |list, (path, change)| list + &format!(" {path} ({change})\n"))
    }
}

/// A citation that should now read otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub from: FileRef,
    pub to: FileRef,
}

/// A page with citations that changed, or moved, or both.
#[derive(Clone, Debug)]
pub struct PageDrift {
    pub slug: String,
    /// From the root.
    pub path: String,
    /// Worst first. Empty if its citations only moved.
    pub findings: Vec<Finding>,
    moves: Vec<Move>,
}

impl PageDrift {
    /// The citations whose text is the same, but elsewhere. Rewriting these hides nothing.
    pub fn harmless_moves(&self) -> impl Iterator<Item = &Move> {
        let staying = self.staying();
        self.moves.iter().filter(move |moved| !staying.contains(&moved.from))
    }

    /// The citations that drifted, and those that would then read the same as one of them and be taken for it.
    fn staying(&self) -> Vec<FileRef> {
        let mut staying: Vec<FileRef> = self.findings.iter().map(|finding| finding.file.clone()).collect();
        while let Some(moved) =
            self.moves.iter().find(|moved| staying.contains(&moved.to) && !staying.contains(&moved.from))
        {
            staying.push(moved.from.clone());
        }
        staying
    }

    /// The cited paths that changed, under their old names and their new.
    pub fn changed_files(&self) -> impl Iterator<Item = &str> {
        self.findings.iter().flat_map(|finding| [Some(&*finding.file.path), finding.now.as_deref()]).flatten()
    }

    /// Takes the hidden files out of the folders' lists, and redacts the diffs before any cut can split a secret.
    pub fn censor(&mut self, is_hidden: impl Fn(&str) -> bool, redact: impl Fn(&str) -> String) {
        for finding in &mut self.findings {
            finding.files.retain(|(path, _)| !is_hidden(path));
            finding.diff = redact(&finding.diff);
        }
    }

    /// Each finding with the diff behind it, in at most `max_bytes`.
    pub fn diff(&self, max_bytes: usize) -> String {
        const ABRIDGEMENT_NOTE: usize = 32;
        let heading = |finding: &Finding| format!("{}: {}\n", finding.file.path, finding.reason);
        let mut room = max_bytes.saturating_sub(self.findings.iter().map(|finding| heading(finding).len()).sum());
        // The smallest go first, so that what they leave of their share goes to the largest.
        let mut by_size: Vec<_> = self.findings.iter().map(Finding::details).enumerate().collect();
        by_size.sort_by_key(|(_, details)| details.len());
        let mut sections = vec![String::new(); by_size.len()];
        for (done, (index, details)) in by_size.into_iter().enumerate() {
            let diff = text::abridge(&details, (room / (sections.len() - done)).saturating_sub(ABRIDGEMENT_NOTE));
            room = room.saturating_sub(diff.len());
            sections[index] = heading(&self.findings[index]) + &diff;
        }
        text::head(&sections.concat(), max_bytes).to_owned()
    }

    /// A sentence for whoever is about to trust the page, if it has drifted.
    pub fn warning(&self) -> Option<String> {
        const NAMED: usize = 3;
        let named =
            self.findings.iter().take(NAMED).map(|finding| format!("{}: {}", finding.file.path, finding.reason));
        let more = (self.findings.len() > NAMED).then(|| format!("{} more", self.findings.len() - NAMED));
        let changes = named.chain(more).collect::<Vec<_>>().join("; ");
        (!changes.is_empty()).then(|| format!("{} has drifted from the code it cites ({changes})", self.slug))
    }

    fn severity(&self) -> f32 {
        self.findings.iter().map(|finding| finding.severity).sum()
    }
}

/// The state of some pages against the working tree.
pub struct Drift {
    /// In the order asked for, without the pages that are up to date.
    pub pages: Vec<PageDrift>,
    pub history: History,
}

impl Drift {
    /// Empty unless the page has drifted.
    pub fn findings(&self, page: &Page) -> &[Finding] {
        self.pages.iter().find(|drift| drift.slug == page.slug).map_or(&[], |drift| &drift.findings)
    }

    /// What follows the page's name in a list for an agent.
    pub fn mark(&self, page: &Page) -> &'static str {
        if self.findings(page).is_empty() { "" } else { " [drifted]" }
    }

    /// Whether this citation of the page has drifted or moved.
    pub fn lists(&self, page: &Page, file: &FileRef) -> bool {
        let mut moves = self.pages.iter().filter(|drift| drift.slug == page.slug).flat_map(|drift| &drift.moves);
        moves.any(|moved| moved.from == *file) || self.findings(page).iter().any(|finding| finding.file == *file)
    }
}

impl Wiki {
    /// The drift of those among `pages` that are not archived.
    pub fn drift(&self, pages: &[&Page]) -> Drift {
        self.survey(pages, false)
    }

    pub fn all_drift(&self) -> Drift {
        self.drift(&self.pages.iter().collect::<Vec<_>>())
    }

    /// Every drifted page, worst first, with its diffs.
    pub fn drifted_pages(&self) -> Vec<PageDrift> {
        let mut drifted = self.survey(&self.pages.iter().collect::<Vec<_>>(), true).pages;
        drifted.retain(|page| !page.findings.is_empty());
        drifted.sort_by(|a, b| b.severity().total_cmp(&a.severity()));
        drifted
    }

    /// Rewrites the page's harmless moves, and returns those that could be written.
    pub fn fix_moves<'a>(&self, drift: &'a PageDrift) -> Result<Vec<&'a Move>, EditError> {
        let Some(page) = self.page(&drift.slug) else { return Ok(Vec::new()) };
        let (text, made) = self.with_moves(page, drift.harmless_moves());
        let mut changes = self.changes();
        changes.set_text(page, text);
        changes.save().map(|()| made)
    }

    fn survey(&self, pages: &[&Page], with_diffs: bool) -> Drift {
        let history = self.history_with_status_of(".");
        let survey = |pages: &[&Page]| {
            let Some(mut tracker) = Tracker::new(self, &history.uncommitted, with_diffs) else { return Vec::new() };
            let live = pages.iter().filter(|page| !page.is_archived());
            live.filter_map(|page| self.drift_of(page, &history, &mut tracker)).collect()
        };
        let pages = if history.is_empty() { Vec::new() } else { super::parallel::chunks(pages, 32, survey) };
        Drift { pages, history }
    }

    fn drift_of(&self, page: &Page, history: &History, tracker: &mut Tracker) -> Option<PageDrift> {
        let cited = self.citations(page);
        cited.first()?;
        let (path, head) = self.committed(page, history, tracker)?;
        let earlier = |bytes: Vec<u8>| page.with_text(text_of(&bytes));
        // The code moved on between a confirmation and its commit, so the committed page is judged instead.
        let mut overtaken = None;
        if history.uncommitted.contains(&page.path) && self.confirmation_holds(page) == Some(false) {
            let stamp = |page: &Page| page.frontmatter().text(confirmation::KEY);
            overtaken = tracker.objects.read(&head.id).map(earlier).filter(|committed| stamp(committed) != stamp(page));
        }
        let versions = versions(page, history.lineage(&path, &head.id), tracker);
        let baselines = self.baselines(overtaken.as_ref().unwrap_or(page), versions);
        let mut drift = PageDrift { slug: page.slug.clone(), path: page.path.clone(), findings: vec![], moves: vec![] };
        for (file, base) in baselines.into_iter().filter(|(file, _)| cited.iter().any(|now| now.file.path == file.path))
        {
            let outcome = tracker.follow(&file, base);
            let now = outcome.moved_to.as_ref().map(|to| to.path.clone());
            drift
                .moves
                .extend(outcome.moved_to.filter(|_| overtaken.is_none()).map(|to| Move { from: file.clone(), to }));
            let Some(tracker::Change { reason, severity, diff, files }) = outcome.change else { continue };
            if drift.findings.iter().all(|finding| finding.file != file) {
                drift.findings.push(Finding { file, reason, severity, diff, files, now });
            }
        }
        if history.uncommitted.contains(&page.path) {
            drift.moves.extend(self.outrun_citations(page, &head.id, history, tracker));
        }
        drift.findings.sort_by(|a, b| b.severity.total_cmp(&a.severity));
        let outdated = !drift.findings.is_empty() && self.confirmation_holds(page) != Some(true);
        (outdated || drift.findings.is_empty() && !drift.moves.is_empty()).then_some(drift)
    }

    /// The page's path and blob in `HEAD`: its own, or those of the page that it was just renamed from.
    fn committed(&self, page: &Page, history: &History, tracker: &mut Tracker) -> Option<(String, Object)> {
        tracker.head(&page.path).map(|head| (page.path.clone(), head)).or_else(|| {
            let mut gone =
                history.uncommitted.iter().filter(|path| self.is_page(path) && !self.root().join(path).exists());
            gone.find_map(|path| {
                let head = tracker.head(path)?;
                text_of(&tracker.objects.read(&head.id)?).lines().eq(page.text.lines()).then(|| (path.clone(), head))
            })
        })
    }

    /// Each citation with the oldest commit since which it and the page's claims have stood. `versions` go back in time.
    fn baselines<'a>(&self, page: &Page, versions: impl Iterator<Item = (&'a str, Page)>) -> Vec<(FileRef, &'a str)> {
        let citations = self.citations(page);
        let claims = substance(page, &citations);
        let mut bases = vec![None; citations.len()];
        let mut standing: Vec<usize> = (0..citations.len()).collect();
        for (commit, version) in versions {
            if version.text != page.text {
                let then = self.citations(&version);
                if substance(&version, &then) != claims {
                    break;
                }
                standing.retain(|&index| then.get(index).is_some_and(|old| old.file == citations[index].file));
            }
            standing.iter().for_each(|&index| bases[index] = Some(commit));
        }
        let mut seen = std::collections::HashSet::new();
        let based = citations.into_iter().zip(bases).filter_map(|(citation, base)| Some((citation.file, base?)));
        based.filter(|(file, base)| self.is_tracked_for_drift(file) && seen.insert((file.clone(), *base))).collect()
    }

    /// The wiki's own files are not, or each refresh would outdate the pages that cite them.
    fn is_tracked_for_drift(&self, file: &FileRef) -> bool {
        !holds(self.layout.folder(), &file.path) && !holds(".almanac", &file.path)
    }
}

/// `page` as each of `revisions` left it, with the commit. They are read only as far as they are asked for.
fn versions<'a>(
    page: &Page,
    revisions: impl Iterator<Item = &'a Revision>,
    tracker: &mut Tracker,
) -> impl Iterator<Item = (&'a str, Page)> {
    revisions.map_while(|revision| {
        Some((&*revision.commit, page.with_text(text_of(&tracker.objects.read(&revision.blob)?))))
    })
}
