//! `almanac extract`, live and batched.

mod batch;
mod figures;
mod live;

use serde_json::{Value, json};

use crate::support::{Output, Reply, Repo, Request, says};

const EXTRACT: [&str; 4] = ["extract", "--schema", "schema.json", "in"];

/// A repository with a schema, and inputs `in/0000.txt` and on, each of which holds its own number.
fn invoices(count: usize) -> Repo {
    let repo = Repo::new();
    let properties = json!({"number": {"type": "integer", "minimum": 0}, "note": {"type": "string"}});
    repo.put("schema.json", json!({"type": "object", "properties": properties, "required": ["number"]}).to_string());
    for number in 0..count {
        repo.put(format!("in/{number:04}.txt"), format!("Invoice {number}\n"));
    }
    repo
}

fn extract<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&EXTRACT, flags].concat()
}

fn number_in(request: &Request) -> usize {
    let document = request.messages()[0]["content"][0]["source"]["data"].as_str().unwrap();
    document.split_whitespace().nth(1).unwrap().parse().unwrap()
}

fn reads(request: &Request) -> Reply {
    says(&json!({"number": number_in(request)}).to_string())
}

#[track_caller]
fn assert_every_row_matches(output: &Output, count: usize) {
    let row = |number| json!({"input": format!("in/{number:04}.txt"), "record": {"number": number}});
    assert!(
        output.records() == (0..count).map(row).collect::<Vec<Value>>(),
        "{:.2000}\n{}",
        output.stdout,
        output.stderr
    );
}

fn receipt(output: &Output) -> &str {
    output.stderr.lines().last().unwrap()
}
