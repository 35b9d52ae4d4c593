//! The same work on each provider: tools, prices, caps, substitutes, refusals, errors and `doctor`.

use super::*;
use crate::support::api::bedrock_frame;
use crate::support::{Fault, pdf, says, text, thinking, tool_use};

#[test]
fn each_provider_runs_tools_keeps_thinking_and_gives_a_priced_receipt() {
    let usage = json!({"input_tokens": 100_000, "cache_read_input_tokens": 50_000, "output_tokens": 1000});
    for (provider, model, dollars) in [
        ("bedrock", "eu.anthropic.claude-sonnet-5-5", 0.473),
        ("vertex", "claude-sonnet-5-5", 0.43),
        ("foundry", "claude-sonnet-5-5", 0.43),
        ("openai", "gpt-6.2-sol", 0.43),
    ] {
        let read =
            Reply::of([thinking("Look."), text("Reading 日本語."), tool_use("Read", json!({"file_path": "a.txt"}))]);
        let replies = [read.fault(Fault::Drip), says("It is done.")];
        let (repo, api) = (Repo::new(), FakeApi::script(replies.map(|reply| reply.usage(usage.clone()))));
        repo.put("a.txt", "CONTENT");
        let output = run_on(provider, &repo, &api, &["--max-budget-usd", "5"]).succeeded();
        let second = api.request(1);
        assert_eq!(
            (second.model(), cost(&output), &output.json()["result"]),
            (model, Some(dollars), &json!("It is done."))
        );
        assert!(
            second.tool_results()[0].text.contains("CONTENT") && second.contains("Look.") && second.contains("日本語")
        );
    }
}

#[test]
fn a_request_that_is_sent_in_pieces_arrives_whole_and_signed() {
    let prompt = (0..16_000).map(|line| format!("{line} \"日本語\"")).collect::<Vec<_>>().join("\n");
    for provider in [&["anthropic"][..], &OTHERS].concat() {
        let (repo, api) = (Repo::new(), FakeApi::script([reads("a.txt"), says("ok")]));
        repo.put("a.txt", "CONTENT");
        let stdin = std::fs::File::open(repo.put("prompt.txt", &prompt)).unwrap();
        Output::of(on(provider, &repo, &api, &["run", "-"]).stdin(stdin)).succeeded();
        let second = api.request(1);
        assert!(api.request(0).last_text().contains(&prompt), "{provider}");
        assert!(second.contains("15999 ") && second.tool_results()[0].text.contains("CONTENT"), "{provider}");
    }
}

#[test]
fn each_provider_writes_a_wiki() {
    let page =
        "---\ntopics: [overview]\nsummary: Why it is so.\n---\n\n# Ledger\n\nIt is explained in [[README.md]].\n";
    for provider in OTHERS {
        let write = json!({"file_path": ".almanac/pages/ledger.md", "content": page});
        let api = FakeApi::new(move |request| match request.turn() == 0 && request.tools().contains(&"Write") {
            true => calls("Write", write.clone()),
            false => says("Finished."),
        });
        let repo = Repo::new();
        repo.put("README.md", "# Ledger\n");
        let output = Output::of(&mut on(provider, &repo, &api, &["bootstrap"])).succeeded();
        assert!(output.stdout.contains("[done] 1 page, cost: $"), "{output:?}");
    }
}

#[test]
fn the_cap_holds_at_the_dearest_rate_of_each_provider() {
    for provider in OTHERS {
        let api = FakeApi::new(|request| {
            let output = request.body["max_tokens"].as_u64().unwrap() - 1;
            let prompt = request.body.to_string().len() / 4 + request.turn() * 32_000;
            reads("a.txt").usage(json!({"cache_creation_input_tokens": prompt, "output_tokens": output}))
        });
        let repo = Repo::new();
        let mut command = on(provider, &repo, &api, &[RUN, &["--max-budget-usd", "1"]].concat());
        let output =
            Output::of(command.env("AWS_REGION", "us-gov-west-1").env("CLOUD_ML_REGION", "us-east5")).exited(3);
        assert!((0.7..=1.0).contains(&cost(&output).unwrap()), "{provider}: {output:?}");
    }
}

#[test]
fn a_schema_is_kept_on_each_provider_whether_or_not_it_can_enforce_one() {
    let properties =
        json!({"score": {"type": "integer"}, "level": {"type": ["string", "null"], "enum": ["low", null]}});
    for provider in OTHERS {
        let api = FakeApi::new(|request| {
            assert!(request.system().contains("\"score\""));
            says("```json\n{\"score\": 7}\n```")
        });
        let repo = Repo::new();
        repo.put("schema.json", json!({"type": "object", "properties": properties, "required": ["score"]}).to_string());
        repo.put("a.pdf", pdf(1, 0));
        assert_eq!(
            run_on(provider, &repo, &api, &["--json-schema", "schema.json"]).json()["structured_output"]["score"],
            7
        );
        let rows = Output::of(&mut on(provider, &repo, &api, &["extract", "--schema", "schema.json", "a.pdf"]));
        assert_eq!(rows.succeeded().json()["record"]["score"], 7);
    }
}

#[test]
fn what_a_provider_lacks_is_refused_before_anything_is_sent_or_logged() {
    let (repo, api) = (Repo::new(), FakeApi::script([]));
    repo.put("a.pdf", pdf(1, 0));
    for provider in OTHERS {
        for (option, arguments) in [
            ("--batch", &["extract", "--schema", "{}", "a.pdf", "--batch"][..]),
            ("--upload", &["ask", "Why?", "--doc", "a.pdf", "--upload"]),
            ("--refusal-fallback", &["bootstrap", "--refusal-fallback"]),
            ("WebFetch", &["run", "Go.", "--tools", "WebFetch"]),
        ] {
            let output = Output::of(&mut on(provider, &repo, &api, arguments)).exited(2);
            assert!(output.stderr.contains(&format!("{option} is not available on {provider}")), "{output:?}");
        }
    }
    assert!(api.connections() == 0 && !repo.path(".almanac").exists());
}

#[test]
fn a_request_too_large_for_bedrock_fails_its_row_without_being_sent() {
    let (repo, api) = (Repo::new(), FakeApi::script([]));
    repo.put("a.pdf", pdf(1, 15_100_000));
    let output = Output::of(&mut on("bedrock", &repo, &api, &["extract", "--schema", "{}", "a.pdf"])).exited(1);
    assert!(output.stdout.contains("bedrock takes at most 20000000") && api.connections() == 0, "{output:?}");
}

#[test]
fn a_broken_stream_or_an_exception_in_one_is_retried() {
    let throttled = bedrock_frame("exception", "throttlingException", &json!({"message": "Slow down"}));
    let mut damaged = throttled.clone();
    damaged[30] ^= 1;
    let frames = |bytes| Reply::raw(200, "application/vnd.amazon.eventstream", bytes);
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Oops"}}});
    for (provider, broken, cause) in [
        ("bedrock", frames(throttled), "Slow down"),
        ("bedrock", frames(damaged), "checksum"),
        ("bedrock", reads("a.txt").fault(Fault::Eof), "ended before"),
        ("openai", reads("a.txt").fault(Fault::Cut), "broke off"),
        ("openai", Reply::events(&[failed]), "Oops"),
    ] {
        let (repo, api) = (Repo::new(), FakeApi::script([broken, says("ok")]));
        run_on(provider, &repo, &api, &[]).succeeded();
        assert!(api.request(1).turn() == 0 && repo.read(LOG).contains(cause), "{cause}: {}", repo.read(LOG));
    }
}

#[test]
fn an_error_that_every_row_would_get_stops_an_extraction_and_fails_no_row() {
    let openai = |code| json!({"error": {"type": "invalid_request_error", "code": code, "message": "CAUSE"}});
    for (provider, status, body) in [
        ("bedrock", 400, json!({"message": "CAUSE: The provided model identifier is invalid."})),
        ("vertex", 400, json!([{"error": {"code": 400, "status": "FAILED_PRECONDITION", "message": "CAUSE"}}])),
        ("openai", 429, openai("insufficient_quota")),
        ("openai", 400, openai("model_not_found")),
        ("anthropic", 400, json!({"error": {"type": "invalid_request_error", "message": "CAUSE: Invalid schema"}})),
    ] {
        let (repo, api) = (Repo::new(), FakeApi::script([json_reply(status, body)]));
        repo.put("a.txt", "Invoice");
        let output = Output::of(&mut on(provider, &repo, &api, &["extract", "--schema", "{}", "a.txt"])).exited(1);
        assert!(output.stdout.is_empty() && output.stderr.contains(": CAUSE"), "{output:?}");
    }
}

#[test]
fn a_prompt_that_is_too_long_is_compacted_in_each_providers_words() {
    for (provider, body) in [
        ("bedrock", json!({"message": "Input is too long for requested model."})),
        ("vertex", json!({"error": {"type": "invalid_request_error", "message": "Prompt is too long"}})),
        ("openai", json!({"error": {"code": "context_length_exceeded", "message": "Your input exceeds the window."}})),
    ] {
        let api = FakeApi::script([reads("a.txt"), json_reply(400, body), says("SUMMARY"), says("ok")]);
        run_on(provider, &Repo::new(), &api, &[]).succeeded();
        assert!(api.request(3).contains("SUMMARY"));
    }
}

#[test]
fn a_models_id_stays_one_segment_of_the_path() {
    let arn = "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-haiku-4-5-20251001-v1:0";
    for (provider, model) in [("bedrock", arn), ("vertex", "../../other?x#y")] {
        let api = FakeApi::script([says("ok")]);
        run_on(provider, &Repo::new(), &api, &["--model", model]).succeeded();
        assert_eq!(api.request(0).model(), model);
    }
}

#[test]
fn doctor_checks_each_provider_without_buying_anything() {
    for provider in OTHERS {
        let (repo, api) = (Repo::new(), FakeApi::script([]));
        let output = Output::of(&mut on(provider, &repo, &api, &["doctor"])).succeeded();
        assert!(output.stdout.contains(&format!("for {provider}")) && output.stdout.contains("accepts the credential"));
        assert!(api.take_violations().iter().all(|problem| problem.contains("at least one message")));
    }
    let (repo, api) = (Repo::new(), FakeApi::script([]));
    for (provider, fix) in [("bedrock", "aws sso login"), ("vertex", "gcloud auth"), ("openai", "OPENAI_API_KEY=")] {
        let output = Output::of(&mut without_credential(&repo, &api, &["doctor", "--provider", provider])).exited(1);
        assert_eq!(output.stdout.matches(fix).count(), 1, "{output:?}");
    }
}
