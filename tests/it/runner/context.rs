use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{reads, run};
use crate::support::{FakeApi, Reply, Repo, Request, says, thinking, tool_use};

fn asks_for_a_summary(request: &Request) -> bool {
    request.last_text().contains("replaced by a summary")
}

fn repo_with_a_long_file() -> Repo {
    let repo = Repo::new();
    repo.put("long.txt", "forty bytes of text on every single line\n".repeat(500));
    repo
}

#[test]
fn the_history_is_summarised_before_the_window_fills_and_the_task_is_kept() {
    let full = json!({"input_tokens": 900_000, "output_tokens": 10});
    let api = FakeApi::script([reads("long.txt").usage(full), says("SUMMARY-TEXT"), says("done")]);
    let repo = repo_with_a_long_file();
    let output =
        repo.almanac(&api, &["run", "THE-TASK", "--output-format", "stream-json", "--session-id", "s"]).succeeded();

    let after = api.request(2);
    assert!(asks_for_a_summary(&api.request(1)) && after.messages().len() == 1);
    assert!(after.contains("THE-TASK") && after.contains("SUMMARY-TEXT") && !after.contains("forty bytes"));
    let boundary = output.records().into_iter().find(|record| record["subtype"] == "compact_boundary").unwrap();
    assert!(boundary["compact_metadata"]["pre_tokens"].as_u64() > Some(900_000));

    let api = FakeApi::script([says("more")]);
    repo.almanac(&api, &["--resume", "s", "And?"]).succeeded();
    assert!(api.request(0).contains("SUMMARY-TEXT") && !api.request(0).contains("forty bytes"));
}

#[test]
fn a_prompt_too_long_even_to_summarise_is_first_shrunk_without_its_thinking() {
    let turns = AtomicUsize::new(0);
    let api = FakeApi::new(move |request| match turns.fetch_add(1, Ordering::SeqCst) {
        _ if asks_for_a_summary(request) => says("SUMMARY-TEXT"),
        _ if request.contains("SUMMARY-TEXT") => says("done"),
        _ => Reply::of([thinking("PRIVATE"), tool_use("Read", json!({"file_path": "long.txt"}))]),
    })
    .window(20_000);
    let (result, _) = run(&repo_with_a_long_file(), &api, &[]);
    assert_eq!(result["result"], "done");
    let summary = api.requests().into_iter().rfind(asks_for_a_summary).unwrap();
    assert!(summary.contains("Do the job.") && summary.contains("bytes omitted") && !summary.contains("PRIVATE"));
}

#[test]
fn a_window_that_refills_after_each_compaction_stops_the_run() {
    let full = json!({"input_tokens": 900_000, "output_tokens": 10});
    let api = FakeApi::new(
        move |request| if asks_for_a_summary(request) { says("summary") } else { reads("a").usage(full.clone()) },
    );
    let (result, _) = run(&Repo::new(), &api, &[]);
    assert_eq!((&result["terminal_reason"], api.requests().len()), (&json!("prompt_too_long"), 7));
}

#[test]
fn a_task_that_alone_is_too_long_fails_at_once() {
    let api = FakeApi::script([]).window(10);
    let (result, output) = run(&Repo::new(), &api, &[]);
    assert!(output.exited(1).stderr.contains("prompt is too long"));
    assert_eq!(result["terminal_reason"], "prompt_too_long");
}

#[test]
fn a_reply_that_runs_into_the_window_is_dropped_and_the_history_compacted() {
    let api = FakeApi::script([
        reads("a"),
        says("HALF").stop("model_context_window_exceeded"),
        says("summary"),
        says("done"),
    ]);
    assert_eq!(run(&Repo::new(), &api, &[]).0["result"], "done");
    assert!(asks_for_a_summary(&api.request(2)) && !api.request(2).contains("HALF"));
}

#[test]
fn the_summary_reads_the_history_from_cache_and_tools_are_forbidden_only_if_one_is_called() {
    let overflows = says("HALF").stop("model_context_window_exceeded");
    let api = FakeApi::script([reads("long.txt"), overflows, reads("long.txt"), says("SUMMARY-TEXT"), says("done")]);
    assert_eq!(run(&repo_with_a_long_file(), &api, &[]).0["result"], "done");
    let (asked, forced) = (api.request(2), api.request(3));
    assert!(
        asks_for_a_summary(&asked) && asked.usage["cache_read_input_tokens"].as_u64() > Some(5000),
        "{}",
        asked.usage
    );
    assert_eq!(
        (&forced.body["tool_choice"]["type"], &forced.usage["cache_creation_input_tokens"]),
        (&json!("none"), &json!(0))
    );
    assert!(api.request(4).contains("SUMMARY-TEXT"));
}
