//! When each page changed, from one walk of git's history. Outside git, file times stand in.

use std::collections::{HashMap, HashSet};

use super::{Page, Wiki};
use crate::workspace::git::{Git, GitError};

/// One commit's change to one page.
#[derive(Debug)]
pub struct Revision {
    pub commit: String,
    pub blob: String,
    time: i64,
    /// The path and blob that it replaced.
    previous: (String, String),
    /// Its place in the walk, newest first.
    order: usize,
}

#[derive(Debug, Default)]
pub struct History {
    /// By path, newest first.
    revisions: HashMap<String, Vec<Revision>>,
    /// Paths that differ from `HEAD` or are untracked.
    pub(super) uncommitted: HashSet<String>,
    /// The clone lacks older commits, so pages look younger than they are.
    pub is_shallow: bool,
    /// Why git could not read the repository. The rest is then empty, which must not pass for "no drift".
    pub failure: Option<GitError>,
}

impl Wiki {
    /// Enough history for page ages.
    pub fn history(&self) -> History {
        self.history_with_status_of(self.pages_folder())
    }

    pub(super) fn history_with_status_of(&self, folder: &str) -> History {
        let git = Git::new(self.workspace.root());
        let log = "-c log.follow=false -c diff.relative=false log --topo-order --root --raw -c -M -z --no-abbrev";
        // `HEAD` is missing until the first commit.
        let log = log.split(' ').chain(["--format=%x01%H %at", "--ignore-missing", "HEAD", "--", self.pages_folder()]);
        let (log, facts, status) = std::thread::scope(|scope| {
            let log = scope.spawn(|| git.text(log));
            let facts = git.text(["rev-parse", "--is-shallow-repository", "--show-prefix"]);
            let status = git.text(["status", "--porcelain", "-z", "-uall", "--no-renames", "--", folder]);
            (log.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), facts, status)
        });
        let (log, facts, status) = match (log, facts, status) {
            (Ok(log), Ok(facts), Ok(status)) => (log, facts, status),
            (Err(error), ..) | (_, Err(error), _) | (.., Err(error)) => {
                let failure = git.is_repository().unwrap_or(true).then_some(error);
                return History { failure, ..History::default() };
            }
        };
        let (shallow, prefix) = facts.split_once('\n').unwrap_or((&facts, ""));
        let uncommitted = status.split('\0').filter_map(|entry| entry.get(3..)?.strip_prefix(prefix));
        History {
            revisions: parse_log(&log, prefix),
            uncommitted: uncommitted.map(str::to_owned).collect(),
            is_shallow: shallow == "true",
            failure: None,
        }
    }

    /// When the page was last committed or, if it has changed since, saved. In epoch seconds.
    pub fn updated_at(&self, page: &Page, history: &History) -> i64 {
        let committed = history.revisions.get(&page.path).filter(|_| !history.uncommitted.contains(&page.path));
        let saved = || Some(self.saved_at(&page.path)?.as_second());
        committed.map(|revisions| revisions[0].time).or_else(saved).unwrap_or_default()
    }

    pub(super) fn saved_at(&self, path: &str) -> Option<jiff::Timestamp> {
        self.root().join(path).metadata().ok()?.modified().ok()?.try_into().ok()
    }
}

impl History {
    /// For a reader who goes on although git failed.
    pub fn warning(&self) -> Option<String> {
        self.failure.as_ref().map(|error| format!("drift is unknown, and page ages are file times: {error}"))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.revisions.is_empty()
    }

    /// The revision that made `path` hold `blob`, then the ones that led to it, across renames.
    pub(super) fn lineage(&self, path: &str, blob: &str) -> impl Iterator<Item = &Revision> {
        let making = |path: &str, blob: &str, from: usize| {
            self.revisions.get(path)?.iter().find(|revision| revision.order >= from && revision.blob == blob)
        };
        let first = making(path, blob, 0);
        std::iter::successors(first, move |last| making(&last.previous.0, &last.previous.1, last.order + 1))
    }
}

/// Reads `git log --raw -z`. A change is `:modes… blobs… status`, with a colon for each parent, then its paths.
fn parse_log(log: &str, prefix: &str) -> HashMap<String, Vec<Revision>> {
    let mut revisions: HashMap<String, Vec<Revision>> = HashMap::new();
    for (order, record) in log.split('\x01').enumerate() {
        let mut fields =
            record.split('\0').map(|field| field.trim_start_matches('\n')).filter(|field| !field.is_empty());
        let Some((commit, time)) = fields.next().and_then(|head| head.split_once(' ')) else { continue };
        while let Some(change) = fields.next() {
            let parents = change.len() - change.trim_start_matches(':').len();
            let columns: Vec<_> = change.split(' ').collect();
            let (Some(old_blob), [.., blob, status]) = (columns.get(parents + 1), &columns[..]) else { break };
            let mut path = || fields.next().unwrap_or_default().strip_prefix(prefix).unwrap_or_default().to_owned();
            let old_path = path();
            let new_path = if parents == 1 && status.starts_with('R') { path() } else { old_path.clone() };
            revisions.entry(new_path).or_default().push(Revision {
                commit: commit.to_owned(),
                blob: (*blob).to_owned(),
                time: time.trim().parse().unwrap_or_default(),
                previous: (old_path, (*old_blob).to_owned()),
                order,
            });
        }
    }
    revisions
}
