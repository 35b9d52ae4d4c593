//! What became of one cited file, folder or range between a commit and the working tree.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::lines::{Comparison, Fate};
use super::objects::{MAX_BLOB_BYTES, Object, Objects};
use crate::wiki::file_ref::holds;
use crate::wiki::{FileRef, Wiki};
use crate::workspace::git::Git;
use crate::workspace::text;

/// How bad a change is when its lines cannot be counted: between a small edit and a rewrite.
const UNCOUNTED: f32 = 0.2;

#[derive(Default)]
pub struct Outcome {
    /// Where the citation leads now, if that is elsewhere.
    pub moved_to: Option<FileRef>,
    pub change: Option<Change>,
}

pub struct Change {
    pub reason: String,
    /// From 0 to 2: the share of what is cited that changed, doubled for lines, which back a particular claim.
    pub severity: f32,
    pub diff: String,
    /// For a folder, each changed file and what happened to it.
    pub files: Vec<(String, String)>,
}

impl Outcome {
    fn changed(reason: &str, severity: f32) -> Self {
        Self {
            moved_to: None,
            change: Some(Change { reason: reason.to_owned(), severity, diff: String::new(), files: Vec::new() }),
        }
    }
}

/// For paths that are gone: the new path, if any, and whether the content is the same.
type Renames = BTreeMap<String, Option<(String, bool)>>;

pub struct Tracker<'a> {
    pub wiki: &'a Wiki,
    git: Git,
    pub objects: Objects,
    pub uncommitted: &'a HashSet<String>,
    with_diffs: bool,
    renames: Renames,
    /// Paths that were traced commit by commit and lead nowhere.
    deleted: HashSet<String>,
    in_head: HashMap<String, Option<Object>>,
}

impl<'a> Tracker<'a> {
    pub fn new(wiki: &'a Wiki, uncommitted: &'a HashSet<String>, with_diffs: bool) -> Option<Self> {
        let git = Git::new(wiki.root());
        let objects = Objects::open(&git)?;
        Some(Self {
            wiki,
            git,
            objects,
            uncommitted,
            with_diffs,
            renames: Renames::new(),
            deleted: HashSet::new(),
            in_head: HashMap::new(),
        })
    }

    pub fn head(&mut self, path: &str) -> Option<Object> {
        self.in_head.entry(path.to_owned()).or_insert_with(|| self.objects.at("HEAD", path)).clone()
    }

    pub fn follow(&mut self, file: &FileRef, base: &str) -> Outcome {
        let Some(old) = self.objects.at(base, &file.path) else {
            return self.head(&file.path).map_or_else(Outcome::default, |_| Outcome::changed("added", UNCOUNTED));
        };
        let untouched = !self.uncommitted.iter().any(|path| holds(&file.path, path));
        if untouched && self.head(&file.path).as_ref() == Some(&old) {
            return Outcome::default();
        }
        if old.is_tree { self.follow_folder(file, base, &old) } else { self.follow_file(file, base, &old) }
    }

    fn follow_file(&mut self, file: &FileRef, base: &str, old: &Object) -> Outcome {
        let old = self.objects.read(&old.id);
        let path = match self.wiki.exists(file) {
            true => Some(file.path.clone()),
            false => self.renamed(&file.path, base).or_else(|| self.untracked_twin(&file.path, old.as_deref()?)),
        };
        let Some(path) = path else { return Outcome::changed("deleted", 2.0) };
        let mut now = FileRef { path, lines: file.lines };
        let mut change = match (old, self.content(&now.path)) {
            (Some(old), Some(new)) if old == new => None,
            (Some(old), Some(new)) if !text::decode(&old).contains('\0') => {
                self.compare(&text::decode(&old), &text::decode(&new), &mut now)
            }
            _ => Outcome::changed("changed", UNCOUNTED).change,
        };
        if let Some(change) = change.as_mut().filter(|_| now.path != file.path) {
            change.reason = format!("renamed to {} and {}", now.path, change.reason);
        }
        Outcome { moved_to: (now != *file).then_some(now), change }
    }

    /// The change to what `file` cites, whose lines it renumbers. Lines that never fitted cite the whole file.
    fn compare(&self, old: &str, new: &str, file: &mut FileRef) -> Option<Change> {
        let comparison = Comparison::new(old, new);
        let cited = file.lines.filter(|lines| lines.fits(comparison.old_length()));
        let (added, removed) = comparison.counts(cited);
        let share = |of: usize| (added.max(removed) as f32 / of.max(1) as f32).min(1.0);
        let (reason, severity) = match cited.map(|lines| (lines, comparison.follow(lines))) {
            None if added + removed == 0 => return None,
            None => (format!("changed (+{added} -{removed})"), share(comparison.old_length())),
            Some((_, Fate::Intact(now))) => {
                file.lines = Some(now);
                return None;
            }
            Some((lines, Fate::Changed(None))) => (format!("{lines} deleted"), 2.0),
            Some((lines, Fate::Changed(Some(now)))) => {
                file.lines = Some(now);
                let place = if now == lines { String::new() } else { format!(", now {now}") };
                (format!("{lines} changed{place}"), 1.0 + share(lines.last - lines.first + 1))
            }
        };
        let diff = if self.with_diffs { comparison.unified(cited) } else { String::new() };
        Some(Change { reason, severity, diff, files: Vec::new() })
    }

    /// A committed file is read from git, so that checkout filters make no difference.
    pub fn content(&mut self, path: &str) -> Option<Vec<u8>> {
        match self.head(path).filter(|_| !self.uncommitted.contains(path)) {
            Some(object) => self.objects.read(&object.id),
            None => self.wiki.workspace.resolve(path).ok()?.read(MAX_BLOB_BYTES).ok(),
        }
    }

    fn follow_folder(&mut self, folder: &FileRef, base: &str, old: &Object) -> Outcome {
        if self.wiki.exists(folder) {
            if !self.folder_differs(&folder.path, base, old) {
                return Outcome::default();
            }
            let mut files = if self.with_diffs { self.changes_in(&folder.path, base) } else { Vec::new() };
            files.retain(|(path, _)| self.file_differs(path, base));
            let reason = "files in it changed".to_owned();
            let change = Change { reason, severity: UNCOUNTED / 2.0, diff: String::new(), files };
            return Outcome { moved_to: None, change: Some(change) };
        }
        self.learn_renames(base);
        let stem = folder.path.trim_end_matches('/');
        let inside: Vec<_> = self.renames.iter().filter(|(path, _)| holds(stem, path)).collect();
        let new_home = |(old, new): &(&String, &Option<(String, bool)>)| {
            Some(new.as_ref()?.0.strip_suffix(&old[stem.len()..])?.to_owned())
        };
        let Some(home) = inside.iter().find_map(new_home) else { return Outcome::changed("deleted", 2.0) };
        let whole =
            inside.iter().all(|entry| new_home(entry).as_ref() == Some(&home) && matches!(entry.1, Some((_, true))));
        let path = home + &folder.path[stem.len()..];
        let change = Outcome::changed(&format!("renamed to {path} and files in it changed"), UNCOUNTED).change;
        Outcome { moved_to: Some(FileRef { path, lines: None }), change: change.filter(|_| !whole) }
    }

    /// The files in `folder` that differ from `base`, untracked ones included.
    fn changes_in(&self, folder: &str, base: &str) -> Vec<(String, String)> {
        let list = |command: String| self.git.text(command.split(' ').chain(["--", folder])).unwrap_or_default();
        let tracked = list(format!(
            "--literal-pathspecs diff --no-ext-diff --no-textconv --relative --numstat --no-renames -z {base}"
        ));
        let untracked = list("--literal-pathspecs ls-files -z --others --exclude-standard".to_owned());
        let counted = |entry: &str| {
            let (added, rest) = entry.split_once('\t')?;
            let (removed, path) = rest.split_once('\t')?;
            Some((path.to_owned(), if added == "-" { "changed".to_owned() } else { format!("+{added} -{removed}") }))
        };
        let new = untracked.split_terminator('\0').map(|path| (path.to_owned(), "new".to_owned()));
        tracked.split('\0').filter_map(counted).chain(new).collect()
    }

    fn renamed(&mut self, path: &str, base: &str) -> Option<String> {
        if !self.renames.contains_key(path) {
            self.learn_renames(base);
        }
        if let Some((new, _)) = self.renames.get(path)? {
            return Some(new.clone());
        }
        let traced = if self.deleted.contains(path) { None } else { self.renamed_in_steps(path, base) };
        let Some(new) = traced.filter(|new| self.wiki.root().join(new).exists()) else {
            self.deleted.insert(path.to_owned());
            return None;
        };
        self.renames.insert(path.to_owned(), Some((new.clone(), false)));
        Some(new)
    }

    fn learn_renames(&mut self, base: &str) {
        let renames = self.renames_between(&[base]);
        self.renames.extend(renames);
    }

    /// A file that changed much around its rename looks deleted from afar, so this asks each commit that removed it.
    fn renamed_in_steps(&mut self, path: &str, base: &str) -> Option<String> {
        let (mut path, mut since) = (path.to_owned(), base.to_owned());
        while self.head(&path).is_none() {
            let log = "-c log.follow=false --literal-pathspecs log -1 --format=%H --no-renames --diff-filter=D";
            let removal = self.git.text(log.split(' ').chain([&*format!("{since}..HEAD"), "--", &path]));
            since = removal.ok().filter(|commit| !commit.is_empty())?;
            path = self.renames_between(&[&format!("{since}^"), &since]).remove(&path)??.0;
        }
        Some(path)
    }

    /// The files that went between two commits, or between one and the working tree.
    fn renames_between(&self, commits: &[&str]) -> Renames {
        let arguments = "diff --no-ext-diff --relative --name-status -z -M -l5000 --diff-filter=RD".split(' ');
        let listing = self.git.text(arguments.chain(commits.iter().copied()).chain(["--"])).unwrap_or_default();
        let (mut fields, mut renames) = (listing.split('\0'), Renames::new());
        while let (Some(status), Some(old)) = (fields.next(), fields.next()) {
            let new = status.starts_with('R').then(|| fields.next()).flatten();
            renames.insert(old.to_owned(), new.map(|new| (new.to_owned(), status == "R100")));
        }
        renames
    }

    /// Where a file went that was moved without telling git: the one untracked file with its content, or its name.
    fn untracked_twin(&mut self, path: &str, old: &[u8]) -> Option<String> {
        let content = self.head(path).and_then(|object| self.objects.read(&object.id));
        let content = content.as_deref().unwrap_or(old);
        let file = |other: &str| self.wiki.workspace.resolve(other).ok();
        let same_content = |other: &str| {
            let bytes = file(other).and_then(|file| file.read(content.len() as u64).ok());
            !content.is_empty() && bytes.as_deref() == Some(content)
        };
        let same_name = |other: &str| other != path && other.rsplit('/').next() == path.rsplit('/').next();
        let tests: [&dyn Fn(&str) -> bool; 2] = [&same_content, &same_name];
        let twins = tests.map(|test| self.uncommitted.iter().filter(|other| test(other)).collect::<Vec<_>>());
        twins.into_iter().find_map(|mut twins| {
            twins.retain(|other| self.head(other).is_none());
            if let [only] = twins[..] { Some(only.clone()) } else { None }
        })
    }
}
