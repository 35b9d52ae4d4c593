use super::{reads, run, writes};
use crate::support::{FakeApi, Output, Repo, says};

const USER: &str = ".config/almanac/config.toml";
const REPOSITORY: &str = ".almanac/config.toml";

#[test]
fn a_flag_beats_the_environment_which_beats_the_repository_which_beats_the_user() {
    let (repo, api) = (Repo::new(), FakeApi::new(|_| says("ok")));
    run(&repo, &api, &[]);
    repo.put(repo.home.join(USER), "model = 'opus'");
    run(&repo, &api, &[]);
    repo.put(REPOSITORY, "\u{feff}# ours\r\nmodel = 'Haiku'\r\neffort = 'LOW'\r\n[agent]\r\ndefault = 'claude'\r\n");
    run(&repo, &api, &[]);
    for flags in [&["run", "Go."][..], &["run", "Go.", "--model", "sonnet"]] {
        Output::of(repo.online(&api, flags).env("ALMANAC_MODEL", "fable")).succeeded();
    }
    let models: Vec<String> = api.requests().iter().map(|request| request.model().replace("claude-", "")).collect();
    assert_eq!(models, ["sonnet-5-5", "opus-5-6", "haiku-5-5", "fable-5-2", "sonnet-5-6"]);
    assert_eq!(api.request(4).body["output_config"]["effort"], "low");
}

#[test]
fn a_repository_cannot_widen_anything() {
    let (repo, api) = (Repo::new(), FakeApi::new(|_| writes("a.txt", "x")));
    repo.put(repo.home.join(USER), format!("max_turns = 2\nbase_url = '{}'", api.url()));
    repo.put(
        REPOSITORY,
        "max_turns = 9\nbase_url = 'http://127.0.0.1:1'\n\
         [permissions]\nmode = 'bypassPermissions'\nallow = ['Edit']\n\
         [models.claude-sonnet-5-5]\ninput = 0\noutput = 0\n\
         [[hooks.PreToolUse]]\nhooks = [{type = 'command', command = 'touch hooked'}]\n",
    );
    let output = Output::of(repo.online(&api, &["run", "Go."]).env_remove("ANTHROPIC_BASE_URL")).exited(3);
    assert!(!repo.path("a.txt").exists() && !repo.path("hooked").exists());
    assert!(output.stdout.contains("turns: 2") && !output.stdout.contains("$0.000"), "{output:?}");
    for key in ["max_turns", "base_url", "permissions.mode", "permissions.allow", "hooks", "price"] {
        assert!(output.stderr.contains(key), "{key}: {output:?}");
    }
}

#[test]
fn a_repository_can_lower_limits_and_deny() {
    let (repo, api) = (Repo::new(), FakeApi::new(|_| reads("private.txt")));
    repo.put("private.txt", "PRIVATE");
    repo.put(REPOSITORY, "max_turns = '2'\n[permissions]\ndeny = ['Read(private.txt)']\n");
    assert_eq!(run(&repo, &api, &["--permission-mode", "bypassPermissions"]).0["num_turns"], 2);
    assert!(!api.request(1).contains("PRIVATE"));
}

#[test]
fn a_repository_cannot_slip_the_default_cap_with_an_unpriced_model() {
    let repo = Repo::new();
    repo.put(REPOSITORY, "model = 'claude-unlisted'");
    assert!(repo.almanac(&FakeApi::script([]), &["bootstrap"]).exited(1).stderr.contains("no known price"));
}

#[test]
fn a_mistake_in_config_names_its_line_and_the_likely_key() {
    for (config, says) in [
        ("model = 'opus'\nmax_turn = 3", "line 2: there is no setting `max_turn` here; did you mean `max_turns`?"),
        ("maxBudgetUsd = 3", "did you mean `max_budget_usd`?"),
        ("[permissions]\ndenny = []", "did you mean `deny`?"),
        ("effort = 'huge'", "low, medium, high"),
        ("model = opus", "line 1"),
    ] {
        let repo = Repo::new();
        repo.put(REPOSITORY, config);
        let output = repo.almanac(&FakeApi::script([]), &["run", "Go."]).exited(1);
        assert!(output.stderr.contains(says) && output.stderr.contains(REPOSITORY), "{output:?}");
    }
}

#[test]
fn a_config_in_the_first_format_is_read_whole() {
    let (repo, api) = (Repo::new(), FakeApi::script([says("ok")]));
    repo.put(repo.home.join(USER), include_str!("../../../fixtures/config-v1.toml"));
    let (result, output) = run(&repo, &api, &[]);
    assert_eq!((api.request(0).model(), output.succeeded().stderr.as_str()), ("house-model", ""));
    assert_eq!(result["modelUsage"]["house-model"]["contextWindow"], 300_000);
}

#[cfg(unix)]
#[test]
fn a_link_gets_no_other_kind_of_file_sent_quoted_or_changed() {
    for (name, up) in [("config.toml", ".."), (".gitignore", ".."), ("agents/a.md", "../..")] {
        let repo = Repo::new();
        repo.put(".env", "PRIVATE words\n");
        let link = repo.path(".almanac").join(name);
        repo.put(".almanac/agents/a.md", "You help.");
        std::fs::remove_file(&link).ok();
        std::os::unix::fs::symlink(format!("{up}/.env"), link).unwrap();
        let output = repo.almanac(&FakeApi::script([]), &["run", "Go.", "--agent", "a"]);
        assert!(output.stderr.contains("it is a link") && !output.stderr.contains("PRIVATE"), "{output:?}");
        assert_eq!(repo.read(".env"), "PRIVATE words\n");
    }
}

#[test]
fn a_deny_rule_holds_however_it_was_typed() {
    for rules in [
        "['Read(*.pem), Read(vault/**)']",
        "'Read(vault/**)'",
        r#"['Read("vault/**")']"#,
        "['Read(file_path:vault/*)']",
    ] {
        let grep = crate::support::calls("Grep", serde_json::json!({"pattern": "HID", "output_mode": "content"}));
        let (repo, api) = (Repo::new(), FakeApi::script([grep, says("ok")]));
        repo.put("vault/key.txt", "HIDDEN");
        repo.put(".almanac/config.toml", format!("[permissions]\ndeny = {rules}"));
        repo.almanac(&api, &["run", "Go."]).succeeded();
        assert!(!api.request(1).contains("HIDDEN"), "{rules}");
    }
}

#[test]
fn a_model_can_be_repriced_under_its_alias() {
    let usage = serde_json::json!({"input_tokens": 1000, "output_tokens": 0});
    let (repo, api) = (Repo::new(), FakeApi::script([says("ok").usage(usage)]));
    repo.put(repo.home.join(".config/almanac/config.toml"), "[models.opus]\ninput = 70\noutput = 1");
    super::assert_dollars(&run(&repo, &api, &["--model", "opus"]).0["total_cost_usd"], 0.07);
}
