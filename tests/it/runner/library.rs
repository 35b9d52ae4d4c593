use almanac::{Permission, Runner, Tool};
use serde_json::json;

use super::writes;
use crate::support::{API_KEY, FakeApi, Fault, Repo, calls, says};

fn runner(repo: &Repo, api: &FakeApi) -> Runner {
    Runner::new("Go.").folder(&repo.root).api_key(API_KEY).base_url(api.url()).model("haiku")
}

#[tokio::test]
async fn a_program_adds_tools_decides_permissions_and_reads_the_records() {
    let script = [
        calls("double", json!({"n": 21})),
        calls("double", json!({})),
        writes("yes.txt", "x"),
        writes("no.txt", "x"),
        says("ok"),
    ];
    let (repo, api) = (Repo::new(), FakeApi::script(script));
    let double = Tool::new("double", "Doubles n.", json!({"type": "object"}), |input| async move {
        Ok((input["n"].as_i64().ok_or("give n")? * 2).to_string())
    });
    let mut records = runner(&repo, &api)
        .builtin_tools(["Write"])
        .tool(double.read_only())
        .on_permission(|request| async move {
            if request.input["file_path"] == "yes.txt" {
                Permission::Allow
            } else {
                Permission::Deny("NOT-THAT".to_owned())
            }
        })
        .start();
    let mut seen = Vec::new();
    while let Some(record) = records.next().await {
        seen.push(record.unwrap());
    }

    let result = |index: usize| api.request(index).tool_results().remove(0);
    assert!(result(1).text == "42" && result(2).is_error && result(4).text.contains("NOT-THAT"));
    assert_eq!(seen[0].to_json()["tools"], json!(["Write", "double"]));
    let outcome = seen.last().unwrap().outcome().unwrap();
    assert_eq!((outcome.exit_code, outcome.turns, outcome.changed_files), (0, 5, vec!["yes.txt".to_owned()]));
}

#[tokio::test]
async fn a_run_can_be_spawned_interrupted_and_resumed() {
    let (repo, api) = (Repo::new(), FakeApi::script([says(r#"{"n": 1}"#), says("never").fault(Fault::Stall)]));
    let mut records = runner(&repo, &api).session_id("s").start();
    records.interrupt();
    assert_eq!(records.next().await.unwrap().unwrap().to_json()["subtype"], "init");
    assert_eq!(records.outcome().await.unwrap().exit_code, 130);

    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let resumed = runner(&repo, &api).resume("s").json_schema(schema).start();
    let outcome = tokio::spawn(resumed.outcome()).await.unwrap().unwrap();
    assert_eq!((outcome.session_id.as_str(), outcome.structured_output), ("s", Some(json!({"n": 1}))));
}

#[tokio::test]
async fn a_bad_setting_is_an_error_before_anything_is_spent() {
    let (repo, api) = (Repo::new(), FakeApi::script([]));
    for (runner, cause) in [
        (runner(&repo, &api).permission_mode("sometimes"), "sometimes"),
        (runner(&repo, &api).max_budget_usd(-1.0), "dollars"),
        (runner(&repo, &api).max_turns(0), "max_turns"),
        (runner(&repo, &api).timeout(std::time::Duration::ZERO), "above zero"),
        (runner(&repo, &api).deny("Read(").allow("Edit").system_prompt("Hm.").without_log(), "Read("),
    ] {
        let error = runner.start().outcome().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
