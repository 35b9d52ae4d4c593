//! The tools and the gate in front of them, through `almanac run`.

mod bash;
mod edit;
mod git;
mod hooks;
mod mcp;
mod media;
mod permissions;
mod read;
mod search;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::api::ToolResult;
use crate::support::{FakeApi, Output, Reply, Repo, says, tool_use};

const TOOLS: &str = "Read,Glob,Grep,Git,Edit,Write,Bash";
const BYPASS: &[&str] = &["--permission-mode", "bypassPermissions"];
const ACCEPT_EDITS: &[&str] = &["--permission-mode", "acceptEdits"];

struct Played {
    results: Vec<ToolResult>,
    receipt: Value,
}

impl Played {
    /// The text of each result, none of which is an error.
    #[track_caller]
    fn texts(&self) -> Vec<&str> {
        (0..self.results.len()).map(|index| self.text(index)).collect()
    }

    #[track_caller]
    fn text(&self, index: usize) -> &str {
        assert!(!self.results[index].is_error, "call {index} failed: {}", self.results[index].text);
        &self.results[index].text
    }

    #[track_caller]
    fn failed(&self, index: usize, words: &str) {
        let ToolResult { is_error, text, .. } = &self.results[index];
        assert!(*is_error && text.contains(words), "call {index} should fail with {words:?}: {text:.500}");
    }

    /// The indexes of the calls that the receipt lists as denied.
    fn denied(&self) -> Vec<usize> {
        let denials = self.receipt["permission_denials"].as_array().unwrap();
        let index =
            |denial: &Value| self.results.iter().position(|result| denial["tool_use_id"] == *result.id).unwrap();
        denials.iter().map(index).collect()
    }
}

/// A model that makes all of `calls` in one reply, then stops.
fn model(calls: impl IntoIterator<Item = Value>) -> FakeApi {
    FakeApi::script([Reply::of(calls), says("Finished.")])
}

fn command(repo: &Repo, api: &FakeApi, flags: &[&str]) -> Command {
    repo.online(api, &[&["run", "Go.", "--tools", TOOLS, "--output-format", "json"], flags].concat())
}

#[track_caller]
fn finish(api: &FakeApi, command: &mut Command) -> Played {
    let receipt = Output::of(command).succeeded().json();
    Played { results: api.requests().iter().flat_map(|request| request.tool_results()).collect(), receipt }
}

#[track_caller]
fn play(repo: &Repo, flags: &[&str], calls: impl IntoIterator<Item = Value>) -> Played {
    let api = model(calls);
    finish(&api, &mut command(repo, &api, flags))
}

fn read(path: &str) -> Value {
    tool_use("Read", json!({"file_path": path}))
}

fn write(path: &str, content: &str) -> Value {
    tool_use("Write", json!({"file_path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    tool_use("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

fn bash(line: &str) -> Value {
    tool_use("Bash", json!({"command": line}))
}

fn glob(pattern: &str) -> Value {
    tool_use("Glob", json!({"pattern": pattern}))
}

fn link(repo: &Repo, name: &str, target: impl AsRef<std::path::Path>) {
    std::os::unix::fs::symlink(target, repo.path(name)).unwrap();
}

fn fifo(repo: &Repo, name: &str) -> std::path::PathBuf {
    Output::of(repo.program("mkfifo").arg(name)).succeeded();
    repo.path(name)
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn the_definitions_stay_small() {
    let (repo, api) = (Repo::new(), FakeApi::script([says("Finished.")]));
    finish(&api, &mut command(&repo, &api, BYPASS));
    let tools = api.request(0).body["tools"].as_array().unwrap().clone();
    let tokens = |names: &[&str]| -> usize {
        let named = names.iter().map(|name| tools.iter().find(|tool| tool["name"] == *name).unwrap());
        named.map(|tool| tool.to_string().len() / 4).sum()
    };
    assert!(tokens(&["Read", "Glob", "Grep", "Edit", "Write"]) < 1250);
    assert!(tokens(&["Git"]) < 200, "{}", tokens(&["Git"]));
}

#[test]
fn input_is_mended_where_its_meaning_is_clear_and_refused_where_not() {
    let repo = Repo::new();
    repo.put("a.txt", "one\ntwo\nthree\n");
    let played = play(
        &repo,
        &[],
        [
            tool_use("Read", json!(json!(r#"{"file_path": "a.txt", "offset": 3}"#).to_string())),
            tool_use("Read", json!({"file_path": "a.txt", "offset": "3", "limit": 1.0, "pages": null})),
            tool_use("Read", json!({"path": "a.txt"})),
            tool_use("Read", json!({"file_path": "a.txt", "offset": -1})),
            tool_use("Teleport", json!({})),
            read("a\0.txt"),
            read(""),
        ],
    );
    assert_eq!([played.text(0), played.text(1)], ["3\tthree\n"; 2]);
    played.failed(2, "missing field `file_path`");
    played.failed(3, "Invalid input for Read");
    played.failed(4, "You have: Read, Glob");
    played.failed(5, "Cannot read");
    played.failed(6, "is a folder");
    assert!(played.denied().is_empty());
}
