//! The commands that read and organise a wiki.

mod drift;
mod edits;
mod health;
mod mcp;
mod reading;
mod search;
mod site;
mod without_git;

use std::path::Path;

use crate::support::{Output, Repo};

/// A committed copy of a wiki under `fixtures/wiki/`, with the code it cites.
fn fixture(name: &str) -> Repo {
    let (repo, source) = (Repo::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/wiki").join(name));
    for entry in ignore::WalkBuilder::new(&source).standard_filters(false).build().flatten() {
        if entry.path().is_file() {
            repo.put(entry.path().strip_prefix(&source).unwrap(), std::fs::read(entry.path()).unwrap());
        }
    }
    repo.commit("Start");
    repo
}

fn path_of(slug: &str) -> String {
    format!(".almanac/pages/{slug}.md")
}

fn put_page(repo: &Repo, slug: &str, body: &str) {
    repo.put(path_of(slug), format!("---\ntopics: [notes]\n---\n\n{body}\n"));
}

/// The lines that a successful command prints.
#[track_caller]
fn lines(repo: &Repo, arguments: &[&str]) -> Vec<String> {
    repo.offline(arguments).succeeded().lines().into_iter().map(str::to_owned).collect()
}

fn with_stdin(repo: &Repo, arguments: &[&str], input: &str) -> Output {
    let file = std::fs::File::open(repo.put(repo.outside("stdin"), input)).unwrap();
    Output::of(repo.command(arguments).stdin(file))
}

/// One list of the health report.
#[track_caller]
fn findings(repo: &Repo, key: &str) -> serde_json::Value {
    repo.offline(&["health", "--json"]).succeeded().json()[key].take()
}
