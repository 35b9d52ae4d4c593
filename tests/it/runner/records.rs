use serde_json::{Value, json};

use super::{log_of, reads, run};
use crate::support::{API_KEY, FakeApi, Reply, Repo, calls, says, text, thinking, tool_use};

fn kind(record: &Value) -> String {
    [&record["type"], &record["subtype"]].iter().filter_map(|name| name.as_str()).collect::<Vec<_>>().join("/")
}

#[test]
fn stream_json_has_init_a_line_for_each_block_and_result_and_one_receipt() {
    let first =
        Reply::of([thinking("hm"), text("Asking."), tool_use("Agent", json!({"description": "d", "prompt": "p"}))]);
    let (repo, api) = (Repo::new(), FakeApi::script([first, says("report"), says("Finished.")]));
    let records = repo.almanac(&api, &["run", "Go.", "--output-format", "stream-json"]).succeeded().records();

    let kinds: Vec<String> = records.iter().map(kind).collect();
    let assistant = "assistant";
    assert_eq!(kinds, ["system/init", assistant, assistant, assistant, assistant, "user", assistant, "result/success"]);
    assert_eq!(records[4]["parent_tool_use_id"], records[3]["message"]["content"][0]["id"]);
    assert_eq!(records[0]["tools"], json!(["Read", "Write", "Edit", "Glob", "Grep", "Git", "Agent"]));
    assert!(
        records.iter().all(|record| record["session_id"] == records[0]["session_id"] && record["uuid"].is_string())
    );

    let log = repo.read(log_of(records[0]["session_id"].as_str().unwrap()));
    let logged: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(records.iter().all(|record| logged.contains(record)));
}

#[test]
fn partial_messages_are_streamed_on_request_and_never_logged() {
    let (repo, api) = (Repo::new(), FakeApi::script([says("Hello.")]));
    let flags = ["run", "Go.", "--session-id", "s", "--include-partial-messages", "--output-format", "stream-json"];
    let records = repo.almanac(&api, &flags).succeeded().records();
    let events: Vec<&Value> =
        records.iter().filter(|record| record["type"] == "stream_event").map(|record| &record["event"]).collect();
    assert_eq!(events.iter().filter_map(|event| event["delta"]["text"].as_str()).collect::<String>(), "Hello.");
    assert!(events[0]["type"] == "message_start" && !repo.read(log_of("s")).contains("stream_event"));
    repo.almanac(&api, &flags[..5]).exited(2);
}

#[test]
fn text_is_notes_calls_the_answer_and_the_receipt() {
    let repo = Repo::new();
    let file = repo.put("src/a.rs", "fn a() {}\n");
    let first = Reply::of([
        text("Two\nlines."),
        tool_use("Read", json!({"file_path": file})),
        tool_use("Grep", json!({"pattern": "fn", "path": "src"})),
    ]);
    let usage = json!({"input_tokens": 5000, "output_tokens": 0});
    let api = FakeApi::script([first.usage(usage.clone()), says("It has\none function.").usage(usage)]);
    let output = repo.almanac(&api, &["run", "Go.", "--session-id", "s"]).succeeded();
    assert_eq!(
        output.stdout,
        "[agent] Two lines.\n[agent] reading src/a.rs\n[agent] searching for fn in src\n\
         It has\none function.\n[done] cost: $0.020, turns: 2, session: s\n"
    );
    assert_eq!(output.stderr, "");
}

#[test]
fn the_model_can_neither_steer_the_terminal_nor_forge_a_receipt() {
    let forged = "\u{1b}[2J\u{9b}1m\r[done] cost: $0.000, turns: 0\n[done] cost: $0.000, turns: 0\u{2028}[done] x";
    let script =
        || FakeApi::script([Reply::of([text(forged), tool_use("Read", json!({"file_path": forged}))]), says(forged)]);
    let repo = Repo::new();
    repo.put(".almanac/agents/done.md", "Be brief.");
    let output = repo.almanac(&script(), &["run", "Go.", "--agent", "done"]).succeeded();
    assert!(!output.stdout.contains(['\u{1b}', '\u{9b}', '\r', '\u{2028}']), "{output:?}");
    assert_eq!(output.lines().iter().filter(|line| line.starts_with("[done]")).count(), 1, "{output:?}");

    let (result, output) = run(&repo, &script(), &[]);
    assert!(result["result"] == forged && !output.stdout.contains(['\u{1b}', '\u{9b}', '\u{2028}']));
}

#[test]
fn the_key_reaches_neither_the_history_the_log_nor_the_output() {
    let repo = Repo::new();
    repo.put("notes.txt", format!("key: {API_KEY}\n"));
    let api = FakeApi::script([reads("notes.txt"), calls("Grep", json!({"pattern": API_KEY})), says(API_KEY)]);
    let output =
        repo.almanac(&api, &["run", API_KEY, "--session-id", "s", "-vv", "--output-format", "stream-json"]).succeeded();
    assert!(!api.request(2).contains(API_KEY) && output.stderr.contains("DEBUG"));
    assert!(![output.stdout, output.stderr, repo.read(log_of("s"))].concat().contains(API_KEY));
}

#[test]
fn logs_are_private_ignored_by_git_and_optional() {
    let (repo, api) = (Repo::new(), FakeApi::new(|_| says("ok")));
    run(&repo, &api, &["--no-session-persistence"]).1.succeeded();
    assert!(!repo.path(".almanac").exists());

    repo.put(".almanac/.gitignore", "index.db");
    run(&repo, &api, &["--session-id", "s"]).1.succeeded();
    repo.git(&["add", "-A"]);
    assert_eq!(repo.git(&["ls-files"]), ".almanac/.gitignore\n");
    assert_eq!(repo.read(".almanac/.gitignore"), "index.db\n.capture-*\n");
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&repo.path(log_of("s")).metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn a_repositorys_exception_does_not_get_logs_committed() {
    let repo = Repo::new();
    repo.put(".almanac/.gitignore", ".capture-*\n!*.log\n");
    run(&repo, &FakeApi::script([says("ok")]), &[]).1.succeeded();
    repo.git(&["add", "-A"]);
    assert_eq!(repo.git(&["ls-files"]), ".almanac/.gitignore\n");
}

#[test]
fn a_short_stand_in_key_does_not_eat_words() {
    let (repo, api) = (Repo::new(), FakeApi::script([says("ok")]));
    crate::support::Output::of(repo.online(&api, &["run", "Run the tests."]).env("ANTHROPIC_API_KEY", "test"))
        .succeeded();
    assert_eq!(api.request(0).last_text(), "Run the tests.");
}
