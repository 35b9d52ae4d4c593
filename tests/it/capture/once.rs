//! Nothing is paid for twice, and nothing is lost: positions, parts, resumes and the lock.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::{Mutex, mpsc};

use super::*;
use crate::support::Fault;

/// Enough for three parts.
fn long_prompts() -> Vec<String> {
    (0..90).map(|n| format!("PROMPT-{n}. {}", "The ledger must balance. ".repeat(120))).collect()
}

/// How often each of [`long_prompts`] was sent as new material.
fn times_sent(messages: &[String]) -> Vec<usize> {
    let new = |message: &String| message.rsplit("</already-captured>").next().unwrap().to_owned();
    let all: String = messages.iter().map(new).collect();
    (0..90).map(|n| all.matches(&format!("PROMPT-{n}.")).count()).collect()
}

#[test]
fn a_session_is_sent_once_however_it_grows_moves_or_forks() {
    let repo = with_wiki();
    let path = save_session(&repo, "s", &["GOAL", "MIDDLE", "LAST"]);
    assert_eq!(sent_by(&repo, &[]).len(), 1);
    assert_eq!(repo.almanac(&declining(), &["capture", "--quiet"]).lines(), [NOTHING]);
    std::fs::copy(path, repo.path("copy.jsonl")).unwrap();
    assert!(sent_by(&repo, &["copy.jsonl"]).is_empty());

    save_session(&repo, "s", &["GOAL", "MIDDLE", "LAST", "GROWN"]);
    let sent = sent_by(&repo, &[]).concat();
    let (context, new) = sent.split_once("</already-captured>").unwrap();
    assert!(context.contains("GOAL") && context.contains("LAST") && new.contains("GROWN") && !sent.contains("MIDDLE"));

    save_session(&repo, "fork", &["GOAL", "MIDDLE", "FORKED"]);
    assert!(sent_by(&repo, &[])[0].contains("</already-captured>\n[user] FORKED"));
    assert!(sent_by(&repo, &["copy.jsonl", "--again"])[0].contains("MIDDLE"));
}

#[test]
fn the_same_words_around_another_failure_are_new() {
    let repo = with_wiki();
    for (command, error) in [("make test", "one cent"), ("make check", "one cent"), ("make check", "no ledger")] {
        let records = [
            ("user", json!("run the tests")),
            ("assistant", json!([{"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": command}}])),
            ("user", json!([{"type": "tool_result", "tool_use_id": "1", "content": error, "is_error": true}])),
            ("assistant", json!("Done.")),
        ];
        repo.put("s.jsonl", records.map(|(role, content)| record(&repo.root, role, content)).concat());
        assert!(sent_by(&repo, &["s.jsonl"]).concat().contains(&format!("[error] $ {command}\n{error}")));
        assert!(sent_by(&repo, &["s.jsonl"]).is_empty());
    }
}

#[test]
fn notes_are_the_same_notes_in_any_encoding_and_only_additions_are_new() {
    let repo = with_wiki();
    repo.put("notes.md", "First.\n\nSecond.\n\nThird </source>.\n");
    assert!(sent_by(&repo, &["notes.md"])[0].contains("Third <\\/source>."));
    repo.put("notes.md", "\u{feff}First. \r\n\r\nSecond.\r\n\r\nThird </source>.");
    assert!(sent_by(&repo, &["notes.md"]).is_empty());
    repo.put("notes.md", "First.\n\nSecond.\n\nThird </source>.\n\nFourth.\n");
    let sent = sent_by(&repo, &["notes.md"]).concat();
    assert!(sent.contains("Fourth.") && !sent.contains("Second."));
}

#[test]
fn the_position_moves_on_success_alone_and_a_resume_counts() {
    let repo = with_wiki();
    save_session(&repo, "s", &["Why half-even?"]);
    let failed = repo.almanac(&failing(), &["capture"]).exited(1);
    assert!(repo.offline(&["capture", "--dry-run"]).stdout.contains("half-even"));

    save_session(&repo, "s", &["Why half-even?", "LATER"]);
    repo.almanac(&declining(), &["--resume", session_of(&failed)]).succeeded();
    assert!(sent_by(&repo, &[])[0].contains("</already-captured>\n[user] LATER"));
}

#[test]
fn a_long_session_goes_in_parts_and_a_resume_takes_up_the_rest() {
    let repo = with_wiki();
    let path = repo.put(repo.outside("s.jsonl"), session(&repo.root, &long_prompts()));
    let api = FakeApi::new(|request| if request.index == 1 { Reply::error(402, "billing_error") } else { says("No.") });
    let failed = repo.almanac(&api, &["capture", path.to_str().unwrap()]).exited(1);
    assert!(failed.stdout.contains("[writer] capturing part 2 of 3"), "{}", failed.stdout);

    let done = repo.almanac(&api, &["--resume", session_of(&failed)]).succeeded();

    let paid: Vec<_> = [0, 2, 3].map(|index| api.request(index).last_text()).into();
    assert_eq!(times_sent(&paid), [1; 90]);
    assert!(done.stdout.contains("turns: 3") && api.request(3).messages().len() == 1);
    assert!(sent_by(&repo, &[path.to_str().unwrap()]).is_empty());
}

#[test]
fn parts_that_the_budget_cannot_pay_for_wait_for_the_next_capture() {
    let repo = with_wiki();
    save_session(&repo, "s", &long_prompts());
    let api = FakeApi::new(|_| says("No.").usage(json!({"input_tokens": 10, "output_tokens": 85_000})));
    repo.almanac(&api, &["capture", "--max-budget-usd", "1"]).exited(3);
    assert_eq!(api.requests().len(), 1);
    assert_eq!(times_sent(&[vec![api.request(0).last_text()], sent_by(&repo, &[])].concat()), [1; 90]);
}

#[test]
fn a_second_capture_waits_its_turn_and_then_finds_nothing_new() {
    let repo = with_wiki();
    save_session(&repo, "s", &["Why half-even?"]);
    let ((arrived, has_arrived), (release, released)) = (mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    let api = FakeApi::new(move |_| {
        arrived.send(()).unwrap();
        released.lock().unwrap().recv().unwrap()
    });
    let start = || repo.online(&api, &["capture"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let first = start();
    has_arrived.recv().unwrap();
    let mut second = start();
    let mut notice = String::new();
    BufReader::new(second.stderr.take().unwrap()).read_line(&mut notice).unwrap();
    assert!(notice.contains("waiting"), "{notice}");
    for job in ["capture", "bootstrap"] {
        repo.almanac(&api, &[job, "--timeout", "0.2"]).exited(3);
    }

    release.send(says("No.")).unwrap();

    Output::from(first.wait_with_output().unwrap()).succeeded();
    assert_eq!(Output::from(second.wait_with_output().unwrap()).succeeded().lines().last(), Some(&NOTHING));
}

#[test]
fn the_lock_dies_with_its_process() {
    let repo = with_wiki();
    save_session(&repo, "s", &["Why half-even?"]);
    let (arrived, has_arrived) = mpsc::channel();
    let api = FakeApi::new(move |_| {
        arrived.send(()).unwrap();
        says("No.").fault(Fault::Stall)
    });
    let mut killed = repo.online(&api, &["capture"]).stdout(Stdio::null()).spawn().unwrap();
    has_arrived.recv().unwrap();
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert!(sent_by(&repo, &["--timeout", "60"])[0].contains("half-even"));
}

#[test]
fn a_stored_record_of_captures_is_still_understood() {
    let repo = with_wiki();
    repo.put(".git/almanac/captured-e3b0c44298fc", include_str!("../../../fixtures/capture/captured"));
    repo.put("s.jsonl", include_str!("../../../fixtures/capture/claude-code.jsonl"));
    assert!(sent_by(&repo, &["s.jsonl"]).is_empty());
    assert!(sent_by(&repo, &["s.jsonl", "--again"])[0].contains("[user] Totals are a cent off"));
}

#[test]
fn a_part_that_was_wrapped_up_early_is_captured_only_once_a_resume_has_finished_it() {
    let repo = with_wiki();
    save_session(&repo, "s", &["Why half-even?"]);
    let api = FakeApi::new(writes_a_page);
    let hurried = repo.almanac(&api, &["capture", "--max-turns", "3"]).exited(3);
    assert!(repo.offline(&["capture", "--dry-run"]).stdout.contains("Why half-even?"));

    let done = repo.almanac(&api, &["--resume", session_of(&hurried), "--quiet"]).succeeded();

    assert!(api.request(2).last_text().contains("left undone") && done.lines().len() == 1, "{done:?}");
    assert!(sent_by(&repo, &[]).is_empty());
}

#[test]
fn a_writer_that_was_cut_off_while_wrapping_up_is_told_that_it_has_room_again() {
    let repo = with_wiki();
    save_session(&repo, "s", &["Why half-even?"]);
    let looks = || calls("Glob", json!({"pattern": "*"}));
    let api = FakeApi::script([looks(), looks(), says("No.")]);
    repo.almanac(&api, &["capture", "--max-turns", "2"]).exited(3);
    repo.almanac(&api, &["--continue"]).succeeded();
    assert!(api.request(2).last_text().contains("left undone"));
}

#[test]
fn a_question_about_a_failed_capture_leaves_its_material_pending() {
    let (repo, api) = (with_wiki(), declining());
    save_session(&repo, "s", &["Why half-even?"]);
    repo.almanac(&failing(), &["capture"]).exited(1);
    for _ in 0..2 {
        let asked = repo.almanac(&api, &["--continue", "Do not edit. How far did you get?"]).succeeded();
        assert!(asked.stderr.contains("still unfinished"), "{asked:?}");
        assert!(repo.offline(&["capture", "--dry-run"]).stdout.contains("Why half-even?"));
    }

    let done = repo.almanac(&api, &["--continue", "--quiet"]).succeeded();

    assert!(api.request(2).last_text().contains("finish the work") && done.lines().len() == 1, "{done:?}");
    assert!(sent_by(&repo, &[]).is_empty());
    repo.almanac(&failing(), &["--continue", "And now?"]).exited(1);
    assert!(repo.almanac(&api, &["--continue", "--quiet"]).succeeded().stdout.starts_with("Nothing here"));
    assert_eq!(repo.almanac(&api, &["--continue", "Sure?"]).succeeded().stderr, "");
}

#[test]
fn a_resume_does_not_pay_for_what_a_later_capture_finished() {
    let (repo, api) = (with_wiki(), declining());
    save_session(&repo, "s", &["Why half-even?"]);
    let failed = repo.almanac(&failing(), &["capture"]).exited(1);
    save_session(&repo, "s", &["Why half-even?", "LATER"]);
    sent_by(&repo, &[]);
    repo.almanac(&api, &["--resume", session_of(&failed)]).succeeded();
    assert!(api.requests().is_empty());

    repo.almanac(&failing(), &["capture", "--again"]).exited(1);
    repo.almanac(&api, &["--continue"]).succeeded();
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn other_material_under_the_same_key_is_wrong_usage() {
    for first in [declining(), failing()] {
        let (repo, api) = (with_wiki(), declining());
        repo.put("one.md", "ONE");
        repo.put("two.md", "TWO");
        repo.almanac(&first, &["capture", "one.md", "--session-id", "k"]);
        for other in ["two.md", "--commits"] {
            assert!(
                repo.almanac(&api, &["capture", other, "--session-id", "k"]).exited(2).stderr.contains("another key")
            );
        }
        repo.almanac(&api, &["capture", "one.md", "--session-id", "k"]).succeeded();
    }
}

#[test]
fn a_retry_of_the_same_file_needs_no_state_folder() {
    let (repo, retry) = (with_wiki(), ["capture", "one.md", "--session-id", "k"]);
    repo.put("one.md", "ONE");
    repo.put(repo.home.join(".local"), "not a folder");
    repo.almanac(&failing(), &retry).exited(1);
    repo.almanac(&failing(), &["--resume", "k"]).exited(1);
    repo.almanac(&declining(), &retry).succeeded();
    repo.almanac(&failing(), &retry).succeeded();
}

#[test]
fn a_failed_follow_up_does_not_reopen_a_repeated_capture() {
    let repo = with_wiki();
    save_session(&repo, "s", &["Why half-even?"]);
    repo.almanac(&declining(), &["capture", "--again"]).succeeded();
    repo.almanac(&failing(), &["--continue", "Sure?"]).exited(1);
    assert_eq!(repo.almanac(&declining(), &["--continue", "Sure?"]).succeeded().stderr, "");
}
