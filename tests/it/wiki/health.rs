//! The health report, apart from drift.

use serde_json::json;

use super::{findings, fixture, lines, put_page, with_stdin};
use crate::support::Repo;

#[test]
fn a_sound_wiki_passes_the_check() {
    let report = lines(&fixture("pages-layout"), &["health", "--check"]);
    assert_eq!(report[..3], ["orphans (0): (ok)", "", "stale (0): (ok)"]);
}

#[test]
fn each_problem_is_a_finding_and_only_check_fails() {
    let repo = Repo::new();
    repo.put(".almanac/topics.yaml", "unused:\n  description: Nothing yet\n");
    repo.put(".almanac/pages/bare.md", "# Only a heading\n");
    put_page(&repo, "links", "[[nowhere]], [[src/gone.rs#L1]] and `[[example]]`.");
    put_page(&repo, "more/Links", "A twin.");
    let expected = json!({
        "orphans": [{"slug": "bare"}], "stale": [], "dead_refs": [{"slug": "links", "path": "src/gone.rs"}],
        "broken_links": [{"source_slug": "links", "target_slug": "nowhere"}], "broken_xwiki": [],
        "empty_topics": [{"slug": "unused"}], "empty_pages": [{"slug": "bare"}],
        "slug_collisions": [{"slug": "links", "paths": ["links.md", "more/Links.md"]}],
        "drifted": [], "moved": [], "invalid_files": [],
    });
    assert_eq!(repo.offline(&["health", "--json"]).succeeded().json().to_string(), expected.to_string());
    assert!(repo.offline(&["health", "--check"]).exited(1).stdout.starts_with("orphans (1):\n  bare\n"));
    assert_eq!(repo.offline(&["health", "--json", "--topic", "notes"]).json()["orphans"], json!([]));
    assert_eq!(with_stdin(&repo, &["health", "--json", "--stdin"], "bare\n").json()["dead_refs"], json!([]));
}

#[test]
fn a_bad_file_is_a_finding_and_the_rest_is_read() {
    let repo = Repo::new();
    repo.put(".almanac/topics.yaml", "topics: [unclosed\n");
    repo.put(".almanac/pages/broken.md", "---\ntitle: a: b\n---\nQuokka.\n");
    repo.put(".almanac/pages/huge.md", vec![b'x'; 9 << 20]);
    repo.put(".almanac/pages/noise.md", [0xc3, 0x28, 0, 0xff]);
    let invalid = findings(&repo, "invalid_files");
    let paths: Vec<_> = invalid.as_array().unwrap().iter().map(|row| row["path"].as_str().unwrap()).collect();
    assert_eq!(paths, [".almanac/pages/broken.md", ".almanac/pages/huge.md", ".almanac/topics.yaml"]);
    assert_eq!(lines(&repo, &["search", "quokka"]), ["broken"]);
}

#[cfg(unix)]
#[test]
fn a_link_out_of_the_repository_is_not_read() {
    let repo = fixture("pages-layout");
    let outside = repo.put(repo.outside("private.md"), "Quokka.");
    std::os::unix::fs::symlink(outside, repo.path(".almanac/pages/private.md")).unwrap();
    let output = repo.offline(&["search", "quokka"]).succeeded();
    assert!(output.stdout.is_empty() && output.stderr.contains("outside the repository"), "{output:?}");
}

#[test]
fn age_comes_from_git_until_the_page_is_edited() {
    let repo = Repo::new();
    put_page(&repo, "old", "A fact.");
    repo.git(&["add", "-A"]);
    repo.git(&["commit", "-qm", "Long ago", "--date", "2020-01-01T00:00:00Z"]);
    put_page(&repo, "new", "A fact.");
    assert_eq!(findings(&repo, "stale")[0]["slug"], "old");
    assert_eq!(lines(&repo, &["search", "--stale", "30d"]), ["old"]);
    assert_eq!(lines(&repo, &["search", "--since", "1h"]), ["new"]);
    put_page(&repo, "old", "Another fact.");
    assert_eq!(findings(&repo, "stale"), json!([]));
}
