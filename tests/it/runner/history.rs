//! `almanac sessions`, `almanac log`, and logs that earlier releases wrote.

use std::time::{Duration, SystemTime};

use super::{log_of, reads, run};
use crate::support::{FakeApi, Reply, Repo, says};

const FORMAT_1: &str = include_str!("../../../fixtures/log-v1.jsonl");

#[test]
fn sessions_are_listed_with_outcome_and_cost_and_old_ones_pruned() {
    let (repo, api) =
        (Repo::new(), FakeApi::script([says("ok"), Reply::error(401, "authentication_error"), reads("a")]));
    run(&repo, &api, &["--session-id", "good"]);
    run(&repo, &api, &["--session-id", "bad"]);
    run(&repo, &api, &["--session-id", "old", "--max-turns", "1"]);
    repo.put(log_of("broken"), "not a log\n");
    let old = std::fs::File::options().append(true).open(repo.path(log_of("old"))).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_secs(40 * 86_400)).unwrap();

    let listed = repo.offline(&["sessions", "--json"]).succeeded().json();
    let find = |id: &str| listed.as_array().unwrap().iter().find(|session| session["session_id"] == id).unwrap();
    assert_eq!(
        ["good", "bad", "old", "broken"].map(|id| &find(id)["outcome"]),
        ["done", "failed", "capped", "unreadable"]
    );
    assert!(find("good")["total_cost_usd"].as_f64() > Some(0.0));
    assert!(repo.offline(&["sessions"]).lines()[4].starts_with("old "));

    repo.offline(&["sessions", "--prune", "30"]).exited(2);
    assert_eq!(repo.offline(&["sessions", "--prune", "30d"]).succeeded().stdout, "pruned 1 session\n");
    assert!(!repo.path(log_of("old")).exists() && repo.path(log_of("bad")).exists());
    assert_eq!(repo.home.join(".local/state/almanac/grants").read_dir().unwrap().count(), 0);
}

#[test]
fn log_prints_what_the_run_printed() {
    for format in ["text", "stream-json"] {
        let (repo, api) = (Repo::new(), FakeApi::script([reads("a.txt"), says("The answer.")]));
        let live = repo.almanac(&api, &["run", "Go.", "--output-format", format]).succeeded();
        assert_eq!(repo.offline(&["log", "--output-format", format]).succeeded().stdout, live.stdout);
    }
}

#[test]
fn log_cost_flags_the_turn_that_missed_the_cache() {
    let (repo, api) = (Repo::new(), FakeApi::script([reads("a.txt"), says("One."), says("Two.")]));
    run(&repo, &api, &["--session-id", "s"]);
    api.advance(Duration::from_secs(600));
    repo.almanac(&api, &["--resume", "s", "More."]).succeeded();
    let output = repo.offline(&["log", "s", "--cost"]).succeeded();
    let flagged: Vec<bool> = output.lines()[1..4].iter().map(|line| line.contains("cache miss")).collect();
    assert_eq!(flagged, [false, false, true], "{output:?}");
    assert!(output.lines()[2].contains(&format!(" {} ", api.request(1).usage["cache_read_input_tokens"])));
}

#[test]
fn a_log_in_format_1_replays_and_resumes_whole() {
    let repo = Repo::new();
    repo.put(log_of("format-1"), FORMAT_1);
    let replay = repo.offline(&["log", "format-1"]).succeeded();
    assert!(replay.stdout.contains("[general-purpose] starting") && replay.stdout.contains("[agent] writing notes.md"));

    let api = FakeApi::script([says("ok")]);
    let result = repo.almanac(&api, &["--resume", "format-1", "More.", "--output-format", "json"]).succeeded().json();
    assert!(["Note the port.", "The port is 8080.", "It is noted."].iter().all(|words| api.request(0).contains(words)));
    assert_eq!((&result["num_turns"], &result["changed_files"][0]), (&4.into(), &"notes.md".into()));
    assert!(repo.read(log_of("format-1")).starts_with(FORMAT_1));
    // The logged thinking was sent back, and another server had signed it.
    assert_eq!(api.take_violations(), ["Invalid `signature` in `thinking` block"]);
}

#[test]
fn a_log_in_a_later_format_is_refused_untouched() {
    let (repo, later) = (Repo::new(), FORMAT_1.replace("\"log_version\":1", "\"log_version\":2"));
    repo.put(log_of("s"), &later);
    assert!(repo.almanac(&FakeApi::script([]), &["--resume", "s", "More."]).exited(1).stderr.contains("newer almanac"));
    assert_eq!(repo.read(log_of("s")), later);
}
