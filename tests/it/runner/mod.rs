//! The loop and its surroundings, through `almanac run`.

mod agents;
mod budget;
mod config;
mod context;
mod headless;
mod history;
mod library;
mod network;
mod records;
mod resume;
mod retry;
mod stream;
mod structured;
mod subagents;

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{FakeApi, Output, Reply, Repo, calls};

/// Runs a prompt with these flags, and gives the `result` record beside the output.
fn run(repo: &Repo, api: &FakeApi, flags: &[&str]) -> (Value, Output) {
    let output = repo.almanac(api, &[&["run", "Do the job.", "--output-format", "json"], flags].concat());
    let result = output.json();
    assert_eq!(output.code.map(i64::from), result["exit_code"].as_i64(), "{output:?}");
    (result, output)
}

fn reads(path: &str) -> Reply {
    calls("Read", json!({"file_path": path}))
}

fn writes(path: &str, content: &str) -> Reply {
    calls("Write", json!({"file_path": path, "content": content}))
}

fn log_of(session: &str) -> String {
    format!(".almanac/.capture-{session}.log")
}

fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn wait(child: Child) -> Output {
    child.wait_with_output().unwrap().into()
}

#[track_caller]
fn assert_dollars(cost: &Value, expected: f64) {
    assert!((cost.as_f64().unwrap() - expected).abs() < 1e-9, "{cost} is not {expected}");
}
