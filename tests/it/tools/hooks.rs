use super::*;

fn config(event: &str, matcher: &str, line: &str) -> String {
    format!("[[hooks.{event}]]\nmatcher = '{matcher}'\nhooks = [{{ type = 'command', command = '''{line} ''' }}]\n")
}

fn with_hooks(hooks: &[String]) -> Repo {
    let repo = Repo::new();
    repo.put(repo.home.join(".config/almanac/config.toml"), hooks.concat());
    repo
}

fn answering(matcher: &str, fields: Value) -> String {
    config("PreToolUse", matcher, &format!("echo '{}'", json!({"hookSpecificOutput": fields})))
}

#[test]
fn hooks_are_told_of_the_call_in_claude_codes_json() {
    let repo =
        with_hooks(&[config("PreToolUse", "Edit|Write", "cat >> seen"), config("PostToolUse", "*", "cat >> seen")]);
    let played = play(&repo, ACCEPT_EDITS, [write("a", "x"), glob("a")]);
    let seen: Vec<Value> = repo.read("seen").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let events: Vec<Value> = seen.iter().map(|input| json!([input["hook_event_name"], input["tool_name"]])).collect();
    assert_eq!(json!(events), json!([["PreToolUse", "Write"], ["PostToolUse", "Write"], ["PostToolUse", "Glob"]]));
    assert_eq!(seen[0]["tool_input"], json!({"file_path": repo.path("a"), "content": "x"}));
    assert_eq!([&seen[0]["cwd"], &seen[0]["session_id"]], [&json!(repo.root), &played.receipt["session_id"]]);
    assert!(seen[0]["permission_mode"] == "acceptEdits" && seen[0]["tool_use_id"] == *played.results[0].id);
    assert!(repo.path(seen[0]["transcript_path"].as_str().unwrap()).is_file());
    assert_eq!(seen[2]["tool_response"]["content"][0]["text"], "a");
}

#[test]
fn a_hook_blocks_by_exit_code_by_json_or_by_giving_no_answer() {
    for (hook, words) in [
        (config("PreToolUse", "", "echo not today >&2; exit 2"), "not today"),
        (answering("", json!({"permissionDecision": "deny", "permissionDecisionReason": "frozen"})), "frozen"),
        (answering("", json!({"permissionDecision": "ask"})), "nobody to ask"),
        (config("PreToolUse", "", r#"echo '{"decision": "block", "reason": "old style"}'"#), "old style"),
        (
            config("PreToolUse", "Edit, Write", r#"echo checking; echo '{"decision": "block"}'; echo done"#),
            "blocked it",
        ),
        (config("PreToolUse", "", "echo '{oops'"), "invalid JSON"),
        (config("PreToolUse", "", "sleep 999").replace("type =", "timeout = 1, type ="), "timed out"),
    ] {
        let repo = with_hooks(&[answering("", json!({"permissionDecision": "allow"})), hook]);
        let played = play(&repo, BYPASS, [write("a", &"x".repeat(100_000))]);
        played.failed(0, words);
        assert!(played.denied() == [0] && !repo.path("a").exists());
    }
}

#[test]
fn another_exit_code_warns_and_does_not_block() {
    let repo = with_hooks(&[config("PreToolUse", "", "echo chatter; ./missing-guard")]);
    play(&repo, ACCEPT_EDITS, [write("a", "x")]);
    assert!(repo.offline(&["log"]).succeeded().stderr.contains("missing-guard"));
    assert_eq!(repo.read("a"), "x");
}

#[test]
fn a_hooks_allow_beats_the_mode_but_never_a_deny_rule() {
    let repo = with_hooks(&[answering("Write", json!({"permissionDecision": "allow"}))]);
    let played = play(&repo, &["--disallowed-tools", "Edit(b)"], ["a", "b", "../c"].map(|name| write(name, "")));
    assert!(played.denied() == [1, 2] && repo.path("a").exists());
}

#[test]
fn updated_input_is_what_is_checked_and_run() {
    let moved = json!({"updatedInput": {"file_path": "moved", "content": "y"}, "additionalContext": "It was moved."});
    let repo = with_hooks(&[answering("Write", moved)]);
    let flags = [ACCEPT_EDITS, &["--disallowed-tools", "Edit(moved)"]].concat();
    assert_eq!(play(&repo, &flags, [write("a", "x")]).denied(), [0]);
    assert!(play(&repo, ACCEPT_EDITS, [write("a", "x")]).text(0).ends_with("It was moved."));
    assert!(repo.read("moved") == "y" && !repo.path("a").exists());
}

#[test]
fn the_model_hears_an_objection_after_the_call() {
    let repo = with_hooks(&[config("PostToolUse", "Write", "echo lint failed >&2; exit 2")]);
    let played = play(&repo, ACCEPT_EDITS, [write("a", "x")]);
    assert!(played.text(0).starts_with("Created a") && played.text(0).ends_with("lint failed"));
}

#[test]
fn a_hook_can_stop_the_run() {
    let repo = with_hooks(&[config("PreToolUse", "", r#"echo '{"continue": false, "stopReason": "enough"}'"#)]);
    let api = model([write("a", "x"), write("b", "x")]);
    let receipt = Output::of(&mut command(&repo, &api, ACCEPT_EDITS)).exited(1).json();
    assert!(receipt["errors"][0].as_str().unwrap().contains("enough") && api.requests().len() == 1);
    assert!(!repo.path("a").exists() && !repo.path("b").exists());
}

#[test]
fn a_repository_cannot_bring_hooks_of_its_own() {
    let (repo, api) = (Repo::new(), model([glob("*")]));
    repo.put(".almanac/config.toml", config("PreToolUse", "", "touch ran"));
    let output = Output::of(&mut command(&repo, &api, &[]));
    assert!(!repo.path("ran").exists() && output.stderr.contains("hooks"), "{output:?}");
}
