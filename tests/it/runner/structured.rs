use serde_json::json;

use super::run;
use crate::support::{FakeApi, Repo, says};

const SCHEMA: &str = r#"{"type": "object", "required": ["score", "level"],
    "properties": {"score": {"type": "integer", "maximum": 10}, "level": {"enum": ["low", "high"]}}}"#;

#[test]
fn the_api_gets_what_it_supports_and_the_whole_schema_is_checked_here() {
    let api = FakeApi::script([says(r#"{"score": 11, "level": "low"}"#), says(r#"{"score": 9, "level": "High"}"#)]);
    let (result, _) = run(&Repo::new(), &api, &["--json-schema", SCHEMA]);
    let sent = api.request(0).body["output_config"]["format"]["schema"].clone();
    assert_eq!(
        (&sent["properties"]["score"], &sent["additionalProperties"]),
        (&json!({"type": "integer"}), &json!(false))
    );
    assert!(api.request(1).last_text().contains("/score"));
    assert_eq!(result["structured_output"], json!({"score": 9, "level": "high"}));
}

#[test]
fn retries_are_bounded() {
    let api = FakeApi::script([says("no"), says("{}"), says("{").stop("schema_enforcement_failed")]);
    let (result, _) = run(&Repo::new(), &api, &["--json-schema", SCHEMA]);
    assert_eq!((&result["subtype"], &result["exit_code"]), (&json!("error_max_structured_output_retries"), &json!(1)));
    assert!(result.get("structured_output").is_none());
}

#[test]
fn a_recursive_schema_in_a_file_saved_with_a_bom_is_enforced_locally() {
    let (repo, api) = (Repo::new(), FakeApi::script([says(r#"{"next": 1}"#), says(r#"{"next": {}}"#)]));
    repo.put("tree.json", "\u{feff}{\"type\": \"object\",\r\n\"properties\": {\"next\": {\"$ref\": \"#\"}}}");
    let output = repo.almanac(&api, &["run", "Go.", "-q", "--json-schema", "tree.json"]).succeeded();
    assert!(api.request(0).body.get("output_config").is_none());
    assert_eq!(output.lines()[0], r#"{"next":{}}"#);
}

#[test]
fn a_bad_schema_is_wrong_usage_and_costs_nothing() {
    for schema in [r#"{"type": "objct"}"#, "{", "missing.json", r#"{"$ref": "other.json"}"#] {
        let repo = Repo::new();
        repo.almanac(&FakeApi::script([]), &["run", "Go.", "--json-schema", schema]).exited(2);
        assert!(!repo.path(".almanac").exists());
    }
}

#[test]
fn a_reference_with_properties_beside_it_is_not_narrowed_to_the_reference() {
    let schema = r##"{"$defs": {"base": {"type": "object", "properties": {"a": {"type": "integer"}}}},
        "$ref": "#/$defs/base", "properties": {"b": {"type": "integer"}}, "required": ["b"]}"##;
    let api = FakeApi::script([says(r#"{"a": 1, "b": 2}"#)]);
    run(&Repo::new(), &api, &["--json-schema", schema]).1.succeeded();
    assert!(api.request(0).body["output_config"]["format"].is_null());
}
