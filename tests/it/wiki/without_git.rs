//! A repository that git cannot open, as against a folder that is none.

use super::fixture;
use crate::support::{FakeApi, Output};

#[test]
fn unusable_git_fails_what_depends_on_it_and_warns_the_rest() {
    let (repo, api) = (fixture("pages-layout"), FakeApi::script([]));
    for (name, value, cause) in
        [("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1", "dubious ownership"), ("PATH", "/nowhere", "cannot run git")]
    {
        for (command, code) in [
            ("health --check", 1),
            ("health --fix", 1),
            ("refresh", 1),
            ("capture --commits", 1),
            ("capture --since HEAD", 1),
            ("doctor", 1),
            ("health", 0),
            ("show rounding", 0),
            ("search --since 1d", 0),
            ("site ../site", 0),
        ] {
            let arguments: Vec<_> = command.split(' ').collect();
            let output = Output::of(repo.online(&api, &arguments).env(name, value)).exited(code);
            let said = if command == "doctor" { &output.stdout } else { &output.stderr };
            assert!(said.contains(cause) && !said.contains("git init"), "{command}: {output:?}");
        }
    }
}

#[test]
fn no_repository_or_no_commit_yet_is_no_failure() {
    let (repo, api) = (fixture("pages-layout"), FakeApi::script([]));
    let all_pass = |path: &str| {
        for arguments in [&["health", "--check"][..], &["refresh"], &["capture", "--commits"]] {
            let output = Output::of(repo.online(&api, arguments).env("PATH", path)).succeeded();
            assert!(!output.stderr.contains("git"), "{output:?}");
        }
    };
    let path = std::env::var("PATH").unwrap();
    std::fs::remove_dir_all(repo.path(".git")).unwrap();
    all_pass(&path);
    all_pass("/nowhere");
    repo.git(&["init", "-q"]);
    all_pass(&path);
}
