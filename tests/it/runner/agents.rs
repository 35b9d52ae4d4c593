//! Agent definitions, and the web tools that the API runs.

use serde_json::json;

use super::{assert_dollars, run, writes};
use crate::support::{FakeApi, Reply, Repo, says, text};

const FILE: &str = ".almanac/agents/triage.md";

#[test]
fn an_agent_file_gives_the_prompt_tools_model_and_turn_cap_however_it_was_saved() {
    for saved in [
        "---\nmodel: haiku\ntools: [Read, Grep]\nmaxTurns: 1\n---\nYou triage.\nBriefly.\n",
        "---\rmodel: haiku\rtools: [Read, Grep]\rmaxTurns: 1\r---\rYou triage.\rBriefly.\r",
        "\u{feff}\r\n---\r\nname: triage\r\nModel: haiku\r\ntools: read, grep\r\nmax_turns: '1'\r\n---\r\n\r\nYou triage.\r\nBriefly.",
    ] {
        let (repo, api) = (Repo::new(), FakeApi::script([super::reads("a")]));
        repo.put(FILE, saved);
        let output = repo.almanac(&api, &["run", "Go.", "--agent", "triage"]).exited(3);
        let request = api.request(0);
        assert_eq!((request.system().as_str(), request.model()), ("You triage.\nBriefly.", "claude-haiku-5-5"));
        assert_eq!((request.tools(), output.lines()[0]), (vec!["Read", "Grep"], "[triage] reading a"));
    }
}

#[test]
fn an_agent_file_cannot_turn_on_a_tool_or_widen_the_mode() {
    let (repo, api) = (Repo::new(), FakeApi::script([writes("a.txt", "x"), says("ok")]));
    repo.put(FILE, "---\ntools: Write, Bash, WebFetch\npermissionMode: bypassPermissions\n---\nDo anything.");
    let (_, output) = run(&repo, &api, &["--agent", "triage"]);
    assert!(api.request(0).tools() == ["Write"] && !repo.path("a.txt").exists() && output.stderr.contains("Bash"));
}

#[test]
fn a_bad_definition_is_refused_with_its_cause() {
    for (saved, cause) in [
        ("---\ntool: Read\n---\nGo.", "did you mean `tools`"),
        ("---\ntools: Read\nGo.", "closes"),
        ("---\ntools: [Read\n---\nGo.", "frontmatter"),
        ("---\ntools: Read\n---\n", "no prompt"),
        ("---\ntools: Write(docs/**)\n---\nGo.", "is a rule"),
    ] {
        let repo = Repo::new();
        repo.put(FILE, saved);
        let output = repo.almanac(&FakeApi::script([]), &["run", "Go.", "--agent", "triage"]).exited(2);
        assert!(output.stderr.contains(cause), "{output:?}");
    }
    let output = Repo::new().almanac(&FakeApi::script([]), &["run", "Go.", "--agent", "nobody"]).exited(2);
    assert!(output.stderr.contains(".almanac/agents/nobody.md"));
}

#[test]
fn tools_are_offered_as_the_flags_name_them() {
    for (flags, offered) in [
        (&["--tools", ""][..], &[][..]),
        (&["--tools", "read Grep", "Glob", "--tools", "Bash"], &["Read", "Grep", "Glob", "Bash"]),
        (
            &["--disallowed-tools", "Write,Edit,Agent,Git", "--allowed-tools", "Bash(ls *)"],
            &["Read", "Glob", "Grep", "Bash"],
        ),
        (&["--tools", "WebSearch,WebFetch", "--disallowed-tools", "WebFetch"], &["web_search"]),
    ] {
        let api = FakeApi::script([says("ok")]);
        run(&Repo::new(), &api, flags).1.succeeded();
        assert_eq!(api.request(0).tools(), offered);
    }
}

#[test]
fn domain_rules_go_into_the_web_tools_definitions() {
    let api = FakeApi::new(|_| says("ok"));
    run(&Repo::new(), &api, &["--tools", "WebFetch", "--allowed-tools", "WebFetch(domain:docs.example)"]);
    run(&Repo::new(), &api, &["--tools", "WebFetch", "--disallowed-tools", "WebFetch(domain:ads.example)"]);
    assert_eq!(api.request(0).body["tools"][0]["allowed_domains"], json!(["docs.example"]));
    assert_eq!(api.request(1).body["tools"][0]["blocked_domains"], json!(["ads.example"]));
}

#[test]
fn a_paused_search_is_sent_back_as_it_is_and_each_search_is_billed() {
    let search =
        json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}});
    let found = json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []});
    let usage = || json!({"input_tokens": 0, "output_tokens": 0, "server_tool_use": {"web_search_requests": 2}});
    let paused = Reply::of([text("Let me search."), search.clone()]).stop("pause_turn").usage(usage());
    let api = FakeApi::script([paused, Reply::of([found, text("Twice a day.")]).usage(usage())]);
    let repo = Repo::new();
    let (result, _) = run(&repo, &api, &["--tools", "WebSearch"]);
    assert_eq!(repo.offline(&["log"]).lines()[0], "[agent] Let me search.");
    let last = api.request(1).messages().last().unwrap().clone();
    assert_eq!((&last["role"], &last["content"][1]["input"]), (&json!("assistant"), &search["input"]));
    assert_eq!(result["result"], "Twice a day.");
    assert_dollars(&result["total_cost_usd"], 0.04);
}

#[test]
fn no_text_follows_a_search_that_the_api_has_yet_to_run() {
    let search =
        json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}});
    let glob = json!({"type": "tool_use", "id": "toolu_1", "name": "Glob", "input": {"pattern": "*"}});
    let api = FakeApi::script([Reply::of([search.clone(), glob]), says("ok")]);
    run(&Repo::new(), &api, &["--tools", "WebSearch,Glob", "--max-turns", "3"]).1.succeeded();
    assert!(api.request(1).contains("srvtoolu_1") && !api.request(1).contains("close to its limit"));

    let (repo, api) = (Repo::new(), FakeApi::script([Reply::of([search]).stop("pause_turn"), says("ok")]));
    run(&repo, &api, &["--tools", "WebSearch", "--max-turns", "1"]).1.exited(3);
    repo.almanac(&api, &["--continue", "Never mind."]).succeeded();
    assert!(api.request(1).contains("Never mind.") && !api.request(1).contains("srvtoolu_1"));
}
