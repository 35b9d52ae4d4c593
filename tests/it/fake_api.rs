//! The scripted API's own strictness. Every other test leans on it, so it must be able to say no.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{FakeApi, Fault, Reply, cited, says, text, thinking, tool_use};

/// The body of the answer, as far as it came.
fn post(api: &FakeApi, body: &Value) -> String {
    let mut socket = TcpStream::connect(api.url().trim_start_matches("http://")).unwrap();
    let body = body.to_string();
    let headers = format!("anthropic-version: 2023-06-01\r\nx-api-key: k\r\ncontent-length: {}", body.len());
    socket.write_all(format!("POST /v1/messages HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response.split_once("\r\n\r\n").unwrap_or_default().1.split("\r\n").skip(1).step_by(2).collect()
}

fn answer(api: &FakeApi, body: &Value) -> Value {
    serde_json::from_str(&post(api, body)).unwrap()
}

/// A valid request, with `fields` laid over it.
fn request(fields: Value) -> Value {
    let mut body = json!({"model": "claude-opus-5-5", "max_tokens": 2000, "messages": turns(&[json!("hi")])});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

fn turns(contents: &[Value]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    roles.zip(contents).map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn marked(words: &str, ttl: &str) -> Value {
    json!({"type": "text", "text": words, "cache_control": {"type": "ephemeral", "ttl": ttl}})
}

#[test]
fn it_refuses_what_the_real_service_refuses() {
    let call = tool_use("Read", json!({}));
    let result = json!({"type": "tool_result", "tool_use_id": call["id"], "content": "x"});
    let history = |contents: &[Value]| json!({"messages": turns(contents)});
    let format = |schema: Value| json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}});
    let source = json!({"type": "text", "media_type": "text/plain", "data": "x"});
    let mut cited_with_format = format(json!({"type": "string"}));
    cited_with_format["messages"] =
        turns(&[json!([{"type": "document", "source": source, "citations": {"enabled": true}}])]);
    let png = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "PGh0bWw+"}});
    let api = FakeApi::new(|_| says("ok"));

    for (fields, reason) in [
        (json!({"colour": 1}), "colour: Extra inputs"),
        (json!({"fallbacks": "default"}), "fallbacks: Extra inputs"),
        (history(&[json!(" ")]), "non-whitespace"),
        (history(&[json!("a"), json!("b")]), "prefill"),
        (history(&[json!("a"), json!([call]), json!("b")]), "without `tool_result`"),
        (history(&[json!("a"), json!([call]), json!([text("b"), result])]), "without `tool_result`"),
        (history(&[json!([result])]), "unexpected `tool_use_id`"),
        (history(&[json!([png])]), "Could not process image"),
        (history(&[json!(vec![marked("a", "5m"); 5])]), "maximum of 4"),
        (history(&[json!([marked("a", "5m"), marked("b", "1h")])]), "must not come after"),
        (json!({"thinking": {"type": "disabled"}}), "thinking.type"),
        (json!({"model": "claude-haiku-4-5", "output_config": {"effort": "low"}}), "effort"),
        (json!({"tool_choice": {"type": "any"}}), "forced tool use"),
        (json!({"tools": [{"name": "a.b", "input_schema": {"type": "object"}}]}), "must match"),
        (format(json!({"type": "object"})), "additionalProperties"),
        (format(json!({"type": "integer", "minimum": 1})), "minimum"),
        (format(json!({"type": "array", "items": {"$ref": "#"}})), "recursive"),
        (cited_with_format, "Citations cannot"),
    ] {
        assert_eq!(answer(&api, &request(fields))["error"]["type"], "invalid_request_error", "{reason}");
        let refusals = api.take_violations();
        assert!(refusals[0].contains(reason), "{reason}: {refusals:?}");
    }
    assert_eq!(answer(&api, &request(history(&[json!("a"), json!([call]), json!([result])])))["type"], "message");
}

#[test]
#[should_panic(expected = "no reply left")]
fn a_refusal_fails_the_test() {
    post(&FakeApi::script([]), &request(json!({})));
}

#[test]
fn thinking_holds_only_after_the_conversation_that_made_it() {
    let api = FakeApi::new(|request| Reply::of([thinking(&format!("step {}", request.turn())), text("ok")]));
    let ask = |contents: &[Value]| answer(&api, &request(json!({"messages": turns(contents)})))["content"].take();
    let mut history = vec![json!("first")];
    for _ in 0..3 {
        history.extend([ask(&history), json!("go on")]);
    }
    let accepts = |index: usize, content: Value| {
        let mut edited = history.clone();
        edited[index] = content;
        ask(&edited);
        api.take_violations().is_empty()
    };

    assert!(accepts(0, json!([marked("first", "5m")])), "a breakpoint changes nothing");
    assert!(accepts(1, json!("ok")) && accepts(5, json!("ok")), "the oldest and the newest may go");
    assert!(!accepts(3, json!("ok")), "a gap");
    assert!(!accepts(0, json!("edited")));
}

#[test]
fn the_cache_needs_the_same_prefix_in_sight_and_in_time() {
    let api = FakeApi::new(|_| says("ok"));
    let long = "word ".repeat(1000);
    let reads = |content: Value| {
        answer(&api, &request(json!({"messages": turns(&[content])})))["usage"]["cache_read_input_tokens"] != 0
    };
    let followed_by = |count| json!([vec![text(&long)], vec![text("x"); count], vec![marked("end", "5m")]].concat());

    assert!(!reads(json!([marked("short", "5m")])) && !reads(json!([marked("short", "5m")])));
    assert!(!reads(json!([marked(&long, "1h")])));
    assert_ne!(api.request(2).usage["cache_creation"]["ephemeral_1h_input_tokens"], 0);
    assert!(!reads(json!([text("before"), marked(&long, "5m")])));
    assert!(reads(followed_by(18)) && !reads(followed_by(19)));
    api.advance(Duration::from_secs(301));
    assert!(reads(json!([marked(&long, "1h")])) && !reads(json!([text("before"), marked(&long, "5m")])));
    api.advance(Duration::from_secs(3601));
    assert!(!reads(json!([marked(&long, "1h")])));
}

#[test]
fn faults_break_a_stream_or_leave_it_whole() {
    let breaking = [Fault::Cut, Fault::Eof, Fault::Error("api_error"), Fault::Stall];
    let silent = [Fault::StallBeforeHeaders, Fault::StallAfterHeaders];
    let harmless = [Fault::Drip, Fault::UnknownEvents, Fault::Pings(Duration::from_millis(1))];
    for fault in [&breaking[..], &silent, &harmless].concat() {
        let api = FakeApi::script([Reply::of([cited("ok", [json!({"type": "char_location"})])]).fault(fault)]);

        let stream = post(&api, &request(json!({"stream": true})));

        assert_eq!(stream.contains("citations_delta"), !silent.contains(&fault), "{fault:?}: {stream}");
        assert_eq!(stream.contains("message_stop"), harmless.contains(&fault), "{fault:?}: {stream}");
    }
}

#[test]
fn a_request_is_stamped_before_the_script_sees_it() {
    let (sent, (seen, sighting)) = (Instant::now(), std::sync::mpsc::channel());
    let api = FakeApi::new(move |_| seen.send(Instant::now()).map(|()| says("ok")).unwrap());
    post(&api, &request(json!({})));
    assert!((sent..=sighting.recv().unwrap()).contains(&api.request(0).arrived));
}
