use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use super::{assert_every_row_matches, extract, invoices, number_in, reads, receipt};
use crate::support::{FakeApi, Fault, Reply, Repo, Request, text};

const LOG: &str = ".almanac/.capture-k.log";
const BATCH: [&str; 2] = ["--batch", "--session-id=k"];

/// Gives `reply` to the first call that `is_it`, and lets all others through.
fn once(is_it: fn(&Request) -> bool, reply: Reply) -> impl Fn(&Request) -> Option<Reply> + Send + Sync {
    let reply = Mutex::new(Some(reply));
    move |call| reply.lock().unwrap().take_if(|_| is_it(call))
}

fn creates(call: &Request) -> bool {
    call.method == "POST"
}

/// Kills a batch extraction while its call to create the batch is unanswered, after that took effect or before.
fn killed_while_submitting(repo: &Repo, took_effect: bool) -> FakeApi {
    let (arrived, arrival) = mpsc::channel();
    let stall = once(creates, Reply::error(500, "api_error").fault(Fault::StallBeforeHeaders));
    let intercept = move |call: &Request| stall(call).inspect(|_| arrived.send(()).unwrap());
    let api = if took_effect {
        FakeApi::new(reads).after_call(intercept)
    } else {
        FakeApi::new(reads).before_call(intercept)
    };
    let mut child = repo.online(&api, &extract(&BATCH)).stderr(Stdio::null()).spawn().unwrap();
    arrival.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    api
}

/// Makes the logged intent to submit an hour old.
fn age_the_submission(repo: &Repo) {
    let age = |line: &str| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        if record["data"]["batch"] == "submitting" {
            record["data"]["at"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1));
        }
        format!("{record}\n")
    };
    repo.put(LOG, repo.read(LOG).lines().map(age).collect::<String>());
}

#[test]
fn batches_are_split_at_the_limit() {
    let api = FakeApi::new(reads);
    assert_every_row_matches(&invoices(7).almanac(&api, &extract(&["--batch", "--batch-size=3"])).succeeded(), 7);
    assert_eq!(api.batch_sizes(), [3, 3, 1]);
}

#[test]
fn only_what_might_yet_succeed_is_sent_again_and_only_so_often() {
    let api = FakeApi::new(|request| match (number_in(request), request.index < 6) {
        (0, _) => Reply::error(400, "invalid_request_error").message("bad page"),
        (1, _) | (2, true) => Reply::unrun("expired"),
        (3, true) => Reply::unrun("canceled"),
        (4, true) => Reply::error(529, "overloaded_error"),
        _ => reads(request),
    });

    let rows = invoices(6).almanac(&api, &extract(&BATCH)).exited(1).records();

    assert_eq!(api.batch_sizes(), [6, 4, 1]);
    assert!(rows[0]["error"].as_str().unwrap().contains("bad page"));
    assert_eq!(rows[1]["error"], "no answer in 3 batches: the request expired");
    assert!((2..6).all(|number| rows[number]["record"]["number"] == number));
}

#[test]
fn no_wait_returns_and_a_resume_collects_without_the_files() {
    let (repo, api) = (invoices(3), FakeApi::new(reads));
    api.hold_batches(true);

    let submitted = repo.almanac(&api, &extract(&["--batch", "--no-wait", "--session-id=k"])).succeeded();
    std::fs::remove_dir_all(repo.path("in")).unwrap();
    let checked = repo.almanac(&api, &["extract", "--resume=k", "--no-wait", "--output-format=json"]).succeeded();
    api.hold_batches(false);
    let collected = repo.almanac(&api, &["--resume", "k"]).succeeded();

    assert!(submitted.stdout.is_empty() && submitted.stderr.contains("almanac extract --resume k"), "{submitted:?}");
    let tally = &serde_json::from_str::<Value>(receipt(&checked)).unwrap()["structured_output"];
    assert_eq!((&tally["pending"], checked.stdout.as_str()), (&json!(3), ""));
    assert!(submitted.stderr.contains(tally["batches"][0].as_str().unwrap()));
    assert_every_row_matches(&collected, 3);
    assert_eq!(api.batch_sizes(), [3]);
}

#[test]
fn no_wait_is_not_inherited_by_a_resume() {
    let (repo, api) = (invoices(1), FakeApi::new(reads));
    api.hold_batches(true);
    repo.almanac(&api, &extract(&["--batch", "--no-wait", "--session-id=k"])).succeeded();
    repo.almanac(&api, &["--resume", "k", "--timeout=0.3"]).exited(3);
}

#[test]
fn a_kill_between_submitting_and_logging_buys_no_second_batch() {
    let repo = invoices(3);
    let api = killed_while_submitting(&repo, true);
    assert!(!repo.read(LOG).contains("msgbatch_"));
    age_the_submission(&repo);
    // Someone else's batch of the same size, which the list cannot tell from ours.
    invoices(3).almanac(&api, &extract(&["--batch", "--no-wait"])).succeeded();
    api.hold_batches(true);

    let waiting = repo.almanac(&api, &["extract", "--resume=k", "--no-wait"]).succeeded();
    api.hold_batches(false);
    let collected = repo.almanac(&api, &extract(&BATCH)).succeeded();

    assert!(waiting.stderr.contains("so as not to pay twice"), "{waiting:?}");
    assert_every_row_matches(&collected, 3);
    assert_eq!(api.batch_sizes(), [3, 3]);
}

#[test]
fn a_submission_that_made_no_batch_is_repeated_only_once_that_is_certain() {
    let repo = invoices(3);
    let api = killed_while_submitting(&repo, false);
    invoices(3).almanac(&api, &extract(&["--batch"])).succeeded();

    repo.almanac(&api, &["extract", "--resume=k", "--no-wait"]).succeeded();
    assert_eq!(api.batch_sizes(), [3]);

    age_the_submission(&repo);
    assert_every_row_matches(&repo.almanac(&api, &["--resume", "k"]).succeeded(), 3);
    assert_eq!(api.batch_sizes(), [3, 3]);
}

#[test]
fn without_the_list_it_stops_and_says_so() {
    let repo = invoices(3);
    let api = killed_while_submitting(&repo, true).before_call(|_| Some(Reply::error(403, "permission_error")));
    assert!(repo.almanac(&api, &["--resume", "k"]).exited(1).stderr.contains("a batch may have been submitted"));
    assert_eq!(api.batch_sizes(), [3]);
}

#[test]
fn a_refused_submission_is_repeated_and_one_with_a_lost_answer_is_found() {
    let soon = |status, kind| Reply::error(status, kind).header("retry-after-ms", "1");
    let refused = FakeApi::new(reads).before_call(once(creates, soon(429, "rate_limit_error")));
    let lost = FakeApi::new(reads).after_call(once(creates, soon(504, "timeout_error")));
    for api in [refused, lost] {
        assert_every_row_matches(&invoices(2).almanac(&api, &extract(&BATCH)).succeeded(), 2);
        assert_eq!(api.batch_sizes(), [2]);
    }
}

#[test]
fn results_that_end_early_are_fetched_again_and_not_bought_again() {
    let cut = AtomicBool::new(false);
    let api = FakeApi::new(reads).before_call(move |call| {
        (call.path.ends_with("/results") && !cut.swap(true, Ordering::SeqCst))
            .then(|| Reply::raw(200, "application/binary", "\n"))
    });
    assert_every_row_matches(&invoices(2).almanac(&api, &extract(&BATCH)).succeeded(), 2);
    assert_eq!(api.batch_sizes(), [2]);
}

#[test]
fn the_dollar_cap_is_checked_before_any_part_is_submitted() {
    let (repo, api) = (invoices(10), FakeApi::new(reads));

    let refused = repo.almanac(&api, &extract(&["--batch", "--batch-size=1", "--max-budget-usd=0.10"])).exited(3);
    assert!(refused.stderr.contains("$0.41 for its replies") && api.batch_sizes().is_empty(), "{refused:?}");

    assert_every_row_matches(&repo.almanac(&api, &["extract", "--continue", "--max-tokens=1000"]).succeeded(), 10);
}

#[test]
fn a_log_of_the_first_format_is_collected() {
    let (repo, log) = (Repo::new(), include_str!("../../../fixtures/extract/log-v1.jsonl"));
    repo.put(".almanac/.capture-stored.log", log);
    let api = FakeApi::script([]).before_call(|call| {
        let message = json!({"content": [text(r#"{"number": 1}"#)], "stop_reason": "end_turn", "usage": {"input_tokens": 5000}});
        let body = match call.path.strip_prefix("/v1/messages/batches/msgbatch_1")? {
            "/results" => json!({"custom_id": "fd79cd50624a4cc08a2ff8265c6b45d3-1", "result": {"type": "succeeded", "message": message}}),
            _ => json!({"id": "msgbatch_1", "created_at": "2026-12-25T00:00:00Z", "processing_status": "ended", "request_counts": {}}),
        };
        Some(Reply::raw(200, "application/json", body.to_string()))
    });

    let output = repo.almanac(&api, &["--resume", "stored", "--model=opus"]).succeeded();

    assert_every_row_matches(&output, 2);
    assert!(
        receipt(&output).starts_with("[done] cost: $0.010, turns: 2"),
        "billed as the model it was sent to: {output:?}"
    );
}

#[test]
fn a_large_submission_is_given_the_time_that_sending_it_may_have_taken() {
    let repo = invoices(1);
    let api = killed_while_submitting(&repo, false);
    age_the_submission(&repo);
    let size = regex::Regex::new(r#""bytes":\d+"#).unwrap();
    repo.put(LOG, size.replace(&repo.read(LOG), r#""bytes":250000000"#).as_ref());

    let waiting = repo.almanac(&api, &["extract", "--resume=k", "--no-wait"]).succeeded();

    assert!(waiting.stderr.contains("so as not to pay twice") && api.batch_sizes().is_empty(), "{waiting:?}");
}

#[test]
fn the_estimate_allows_for_every_request_writing_the_cache() {
    let (instructions, api) = ("Read with care. ".repeat(1500), FakeApi::new(reads));
    let capped = |ttl| {
        let flags = ["--batch", "--max-tokens=10", "--max-budget-usd=0.13", "--instructions", &instructions, ttl];
        invoices(10).almanac(&api, &extract(&flags))
    };
    capped("--cache-ttl=5m").succeeded();
    capped("--cache-ttl=1h").exited(3);
}

#[test]
fn a_gateway_without_batches_is_named_as_the_cause() {
    let api = FakeApi::script([]).before_call(|_| Some(Reply::error(404, "not_found_error")));
    assert!(invoices(1).almanac(&api, &extract(&BATCH)).exited(1).stderr.contains("has no Message Batches"));
}

#[test]
fn a_pending_batch_is_listed_so_and_not_pruned_while_its_results_last() {
    let (repo, api) = (invoices(1), FakeApi::new(reads));
    repo.almanac(&api, &extract(&["--batch", "--no-wait", "--session-id=k"])).succeeded();
    let survives = |days: u64| {
        let log = std::fs::File::options().append(true).open(repo.path(LOG)).unwrap();
        log.set_modified(std::time::SystemTime::now() - std::time::Duration::from_hours(days * 24)).unwrap();
        repo.offline(&["sessions", "--prune=1d"]).succeeded();
        repo.path(LOG).exists()
    };

    assert_eq!(repo.offline(&["sessions", "--json"]).json()[0]["outcome"], "pending");
    assert!(survives(28) && !survives(30));
}

#[test]
fn a_failure_of_the_account_in_the_results_stops_the_run_and_uses_up_no_attempt() {
    let api = FakeApi::new(|request| match request.index {
        1 => Reply::error(402, "billing_error"),
        2 => Reply::error(400, "invalid_request_error").message("Your credit balance is too low"),
        3 => Reply::error(404, "not_found_error"),
        4 => Reply::unrun("expired"),
        _ => reads(request),
    });
    let repo = invoices(2);
    for hint in ["the account's credit", "the account's credit", "check --model"] {
        let stopped = repo.almanac(&api, &extract(&BATCH)).exited(1);
        assert_every_row_matches(&stopped, 1);
        assert!(stopped.stderr.contains(hint), "{stopped:?}");
    }
    assert_every_row_matches(&repo.almanac(&api, &["--resume", "k"]).succeeded(), 2);
    assert_eq!(api.batch_sizes(), [2, 1, 1, 1, 1]);
}

#[test]
fn a_batch_that_is_not_found_holds_up_no_other_and_is_not_bought_again() {
    let fetches = |call: &Request| call.path.contains("msgbatch_");
    let (repo, api) =
        (invoices(3), FakeApi::new(reads).before_call(once(fetches, Reply::error(404, "not_found_error"))));
    repo.almanac(&api, &extract(&["--batch", "--batch-size=1", "--no-wait", "--session-id=k"])).succeeded();

    let partial = repo.almanac(&api, &["--resume", "k"]).exited(1);

    assert_eq!(partial.records().len(), 2);
    assert!(partial.stderr.contains("does not know msgbatch_") && !partial.stderr.contains("--model"), "{partial:?}");
    assert_every_row_matches(&repo.almanac(&api, &["--resume", "k"]).succeeded(), 3);
    assert_eq!(api.batch_sizes(), [1, 1, 1]);
}
