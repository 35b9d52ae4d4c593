use super::*;

#[test]
fn each_mode_allows_its_own_share() {
    for (mode, denied) in [
        ("default", &[1, 2, 3][..]),
        ("dontAsk", &[1, 2, 3]),
        ("acceptEdits", &[2, 3]),
        ("plan", &[1, 2, 3, 4]),
        ("bypassPermissions", &[]),
    ] {
        let repo = Repo::new();
        repo.put("a", "a\n");
        let turn =
            [read("a"), write("b", ""), write(".git/hooks/pre-commit", ""), bash("touch c"), write("docs/d", "")];
        let played = play(&repo, &["--permission-mode", mode, "--allowed-tools", "Edit(docs/**)"], turn);
        assert_eq!(played.denied(), denied, "{mode}");
        for (index, name) in ["a", "b", ".git/hooks/pre-commit", "c", "docs/d"].iter().enumerate() {
            assert_eq!(repo.path(name).exists(), !denied.contains(&index), "{name} in {mode}");
        }
    }
}

#[test]
fn in_auto_mode_the_judge_gets_only_what_no_rule_settles() {
    let repo = Repo::new();
    let api = FakeApi::new(|request| match (request.tools().is_empty(), request.turn()) {
        (true, _) if request.contains("touch good") => says("allow"),
        (true, _) if request.contains("touch bad") => says("deny: not asked for"),
        (true, _) => Reply::error(400, "invalid_request_error"),
        (false, 0) => {
            Reply::of([glob("*"), bash("touch good"), bash("touch bad"), bash("touch odd"), write(".git/x", "")])
        }
        (false, _) => says("Finished."),
    });
    let played = finish(&api, &mut command(&repo, &api, &["--permission-mode", "auto"]));
    assert_eq!(played.denied(), [2, 3, 4]);
    assert_eq!(["good", "bad", "odd"].map(|name| repo.path(name).exists()), [true, false, false]);
    assert_eq!(api.requests().iter().filter(|request| request.tools().is_empty()).count(), 3);
}

#[test]
fn nothing_leaves_the_workspace_in_any_mode() {
    let repo = Repo::new();
    let private = repo.put(repo.outside("private"), "PRIVATE\n");
    link(&repo, "up", "..");
    link(&repo, "dangling", "../new");
    let search = tool_use("Grep", json!({"pattern": "PRIV", "path": ".."}));
    let turn =
        [read(private.to_str().unwrap()), read("up/private"), write("dangling", ""), write("no/../../new", ""), search];
    assert_eq!(play(&repo, BYPASS, turn.into_iter().chain([write("~/new", "")])).denied(), [0, 1, 2, 3, 4, 5]);
    assert!(!repo.outside("new").exists());
}

#[test]
fn an_added_folder_is_inside() {
    let repo = Repo::new();
    let file = repo.put(repo.outside("lib/a.rs"), "old\n");
    repo.put(repo.outside("lib/b.pem"), "old\n");
    let flags = [ACCEPT_EDITS, &["--add-dir", "../lib", "--disallowed-tools", "Read(*.pem)"]].concat();
    let played = play(&repo, &flags, [glob("../lib/*"), read("../lib/a.rs"), edit("../lib/a.rs", "old", "new")]);
    assert_eq!(played.text(0), file.to_str().unwrap());
    assert_eq!(repo.read(file), "new\n");
}

#[test]
fn an_allow_rule_is_checked_against_where_a_path_leads() {
    let repo = Repo::new();
    repo.put("docs/a.md", "");
    link(&repo, "docs/code.md", repo.put("src/a.rs", "old\n"));
    let turn =
        [read("docs/code.md"), edit("docs/code.md", "old", "new"), write("docs/../b", ""), write("docs/c/d.md", "")];
    assert_eq!(play(&repo, &["--allowed-tools", "Edit(docs/**)"], turn).denied(), [1, 2]);
    assert_eq!(repo.read("src/a.rs"), "old\n");
}

#[test]
fn a_read_deny_beats_everything_and_filters_searches() {
    let repo = Repo::new();
    repo.put("open.txt", "needle\n");
    link(&repo, "alias.txt", repo.put("private/plan.txt", "needle\n"));
    let grep = |path: &str| tool_use("Grep", json!({"pattern": "needle", "path": path}));
    let flags = [BYPASS, &["--allowed-tools", "Read", "--disallowed-tools", "Read(private/**)"]].concat();
    let turn = [
        glob("*.txt"),
        grep("."),
        read("private/plan.txt"),
        read("alias.txt"),
        write("private/b", ""),
        grep("private/plan.txt"),
        read("privat/plan.txt"),
    ];
    let played = play(&repo, &flags, turn);
    assert_eq!([played.text(0), played.text(1)], ["open.txt"; 2]);
    assert_eq!(played.denied(), [2, 3, 4, 5]);
    played.failed(6, "Use Glob");
}

#[test]
fn a_tool_denied_by_name_is_not_offered_and_cannot_be_called() {
    let (repo, api) = (Repo::new(), model([bash("touch a"), write("a", "")]));
    let played = finish(&api, &mut command(&repo, &api, &[BYPASS, &["--disallowed-tools", "Bash, Edit"]].concat()));
    assert_eq!(api.request(0).tools(), ["Read", "Glob", "Grep", "Git"]);
    assert!(played.denied() == [0, 1] && !repo.path("a").exists());
}

#[test]
fn a_bash_rule_is_not_stretched() {
    let repo = Repo::new();
    let turn = ["echo 'a; b'", "echo a; touch x", "echo a && touch x", "echo $(touch x)", "echo a > x"].map(bash);
    let played = play(&repo, &["--allowed-tools", "Bash(echo *)"], turn);
    assert_eq!((played.text(0), played.denied()), ("a; b\n", vec![1, 2, 3, 4]));
    assert!(!repo.path("x").exists());
}

#[test]
fn a_broken_rule_stops_the_run_before_any_request() {
    let (repo, api) = (Repo::new(), FakeApi::script([]));
    let output = Output::of(&mut command(&repo, &api, &["--disallowed-tools", "Read(.env"]));
    assert!(output.code != Some(0) && output.stderr.contains("`Read(.env` is not valid"), "{output:?}");
}
