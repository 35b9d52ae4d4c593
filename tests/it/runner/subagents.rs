use std::sync::Barrier;

use serde_json::json;

use super::{assert_dollars, reads, run, writes};
use crate::support::{FakeApi, Fault, Output, Reply, Repo, calls, says, text, tool_use};

const AGENTS: &str = r#"{"scout": {"description": "Looks.", "prompt": "You scout.", "tools": ["Read"], "model": "claude-opus-5-5", "maxTurns": 2}}"#;

fn delegates(to: &str) -> Reply {
    calls("Agent", json!({"description": "Look", "prompt": "Look around.", "subagent_type": to}))
}

#[test]
fn a_subagent_has_its_own_context_tools_and_model_and_one_ledger_bills_both() {
    let million = || json!({"input_tokens": 100_000, "output_tokens": 0});
    let script = [delegates("scout"), writes("a.txt", "x"), says("REPORT"), says("ok")];
    let (repo, api) = (Repo::new(), FakeApi::script(script.map(|reply| reply.usage(million()))));
    let (result, _) = run(&repo, &api, &["--agents", AGENTS, "--permission-mode", "acceptEdits"]);

    let scout = api.request(1);
    assert_eq!(
        (scout.system().as_str(), scout.model(), scout.tools()),
        ("You scout.", "claude-opus-5-5", vec!["Read"])
    );
    assert!(!scout.contains("Do the job.") && !repo.path("a.txt").exists());
    assert_eq!(api.request(3).tool_results()[0].text, "REPORT");
    assert_dollars(&result["total_cost_usd"], 0.4 + 0.8);
    assert_eq!((&result["num_turns"], &result["usage"]["input_tokens"]), (&json!(2), &json!(200_000)));
}

#[test]
fn subagents_of_one_reply_run_at_once_and_cannot_nest() {
    let all_three = Barrier::new(3);
    let api = FakeApi::new(move |request| match (request.tools().contains(&"Agent"), request.turn()) {
        (true, 0) => {
            Reply::of(["a", "b", "c"].map(|name| tool_use("Agent", json!({"description": "d", "prompt": name}))))
        }
        (true, _) => says("ok"),
        (false, _) => {
            all_three.wait();
            says(&request.last_text())
        }
    });
    let output = Repo::new().almanac(&api, &["run", "Go.", "--timeout", "60"]).succeeded();
    let reports: Vec<String> = api.request(4).tool_results().into_iter().map(|result| result.text).collect();
    assert_eq!(reports, ["a", "b", "c"]);
    assert_eq!(output.stdout.matches("[general-purpose] starting").count(), 3);
}

#[test]
fn a_subagents_failure_is_an_error_result_with_the_cause_and_what_it_had_said() {
    let looks = || Reply::of([text("SO-FAR"), tool_use("Read", json!({"file_path": "a"}))]);
    for (ending, cause) in [
        (says("never whole").fault(Fault::Cut), "broke off"),
        (reads("b"), "cap of 2 turns"),
        (Reply::of([]), "without a report"),
    ] {
        let api = FakeApi::script([delegates("scout"), looks(), ending, says("going on")]);
        let repo = Repo::new();
        Output::of(repo.online(&api, &["run", "Go.", "--agents", AGENTS]).env("ALMANAC_MAX_RETRIES", "0")).succeeded();
        let result = api.request(3).tool_results().remove(0);
        assert!(result.is_error && result.text.contains(cause) && result.text.contains("SO-FAR"), "{result:?}");
    }
}

#[test]
fn an_unknown_subagent_is_an_error_that_names_the_known_ones() {
    let api = FakeApi::script([delegates("nobody"), says("ok")]);
    run(&Repo::new(), &api, &["--agents", AGENTS]).1.succeeded();
    assert!(api.request(1).tool_results()[0].text.contains("general-purpose, scout"));
}

#[test]
fn a_subagents_call_may_have_the_id_of_the_call_that_began_it() {
    let first =
        |name: &str, input| Reply::of([json!({"type": "tool_use", "id": "call_0", "name": name, "input": input})]);
    let api = FakeApi::script([
        first("Agent", json!({"description": "d", "prompt": "Look."})),
        first("Glob", json!({"pattern": "*"})),
        says("REPORT"),
        says("ok"),
    ]);
    run(&Repo::new(), &api, &[]).1.succeeded();
    assert_eq!(api.request(3).tool_results()[0].text, "REPORT");
}

#[cfg(unix)]
#[test]
fn a_report_that_is_in_outlives_a_stop_that_comes_before_an_earlier_one() {
    use std::io::{BufRead, BufReader};

    use super::{start, wait};

    let api = FakeApi::new(|request| match (request.tools().contains(&"Agent"), request.turn()) {
        (true, 0) => {
            Reply::of(["SLOW", "QUICK"].map(|name| tool_use("Agent", json!({"description": "d", "prompt": name}))))
        }
        (true, _) => says("ok"),
        (false, _) if request.contains("QUICK") => says("REPORT"),
        (false, _) => Reply::error(429, "rate_limit_error").header("retry-after", "100"),
    });
    let repo = Repo::new();
    let mut child =
        start(&mut repo.online(&api, &["run", "Go.", "--session-id", "s", "--output-format", "stream-json"]));
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("REPORT")));
    Output::of(repo.program("sh").args(["-c", &format!("kill {}", child.id())])).succeeded();
    wait(child).exited(143);

    repo.almanac(&api, &["--resume", "s"]).succeeded();
    let results = api.requests().last().unwrap().tool_results();
    assert!(results.iter().any(|result| !result.is_error && result.text == "REPORT"), "{results:?}");
}
