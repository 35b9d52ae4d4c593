//! The committed line that says how far commits have been captured.
//!
//! It names commits that stand for themselves and their ancestors. One is enough, except part-way through a merge,
//! where each side needs its own.

use super::SourceError;
use crate::workspace::git::Git;
use crate::workspace::{Workspace, text};

const FILE: &str = ".almanac/captured-commit";
const MAX_BYTES: u64 = 64 * 1024;

/// Lets a new wiki's captures start after `HEAD`. A position that exists is kept.
pub fn start_commit_position(workspace: &Workspace) -> Result<(), SourceError> {
    read(workspace).map_or_else(|| advance(workspace, "HEAD"), |_| Ok(()))
}

pub fn read(workspace: &Workspace) -> Option<String> {
    let bytes = workspace.resolve(FILE).ok()?.read(MAX_BYTES).ok()?;
    let is_id = |id: &str| id.len() >= 7 && id.chars().all(|c| c.is_ascii_hexdigit());
    Some(text::decode(&bytes).trim().to_owned()).filter(|line| line.split(' ').all(is_id))
}

/// The commits of the position that this clone has.
pub fn tips(workspace: &Workspace) -> Vec<String> {
    read(workspace).map(|line| resolve_each(&Git::new(workspace.root()), &line)).unwrap_or_default()
}

/// Whether every commit in `line` is captured.
pub fn covers(workspace: &Workspace, line: &str) -> bool {
    let (git, tips) = (Git::new(workspace.root()), tips(workspace));
    let ids = resolve_each(&git, line);
    !ids.is_empty() && ids.iter().all(|id| tips.iter().any(|tip| is_ancestor(&git, id, tip)))
}

/// Records the commits in `line` as captured, if this clone has them.
pub fn advance(workspace: &Workspace, line: &str) -> Result<(), SourceError> {
    let git = Git::new(workspace.root());
    let mut reached = resolve_each(&git, line);
    if reached.is_empty() {
        return Ok(());
    }
    // A capture that is resumed late must not undo the ones that ran meanwhile.
    reached.extend(tips(workspace).into_iter().filter(|id| is_ancestor(&git, id, "HEAD")));
    let newest = git.text(["merge-base", "--independent"].into_iter().chain(reached.iter().map(String::as_str)))?;
    let write = || workspace.resolve(FILE)?.write(format!("{}\n", newest.replace('\n', " ")).as_bytes());
    write().map_err(|error| SourceError::Write(FILE.into(), error))
}

pub fn resolve(git: &Git, revision: &str) -> Option<String> {
    git.text(["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")]).ok()
}

fn resolve_each(git: &Git, line: &str) -> Vec<String> {
    line.split_whitespace().filter_map(|id| resolve(git, id)).collect()
}

pub fn is_ancestor(git: &Git, older: &str, newer: &str) -> bool {
    git.bytes(["merge-base", "--is-ancestor", older, newer]).is_ok()
}
