//! Codex's records: rollouts with and without an envelope, and the output of `codex exec --json`.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::entry::{Entries, Kind};
use super::{Record, each, element, joined, parse, string, texts};
use crate::workspace::text;

const PATCH_HEADERS: &[&str] = &["*** Update File: ", "*** Add File: ", "*** Delete File: ", "*** Move to: "];
const EXIT_LEADS: &[&str] = &["Process exited with code ", "Exit code: "];
/// How an output starts when the call failed without an exit code.
const FAILURE_LEADS: &[&str] =
    &["apply_patch verification failed", "patch rejected", "exec_command failed", "Script failed"];
/// What Codex adds in the user's role without an element around it.
const INJECTED_LEADS: &[&str] = &[
    "# AGENTS.md",
    "Warning: apply_patch was requested via",
    "Warning: The maximum number of unified exec processes",
    "Warning: Your account was flagged",
];

/// A message is written to both streams, in either order, or only to one.
#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Items,
    Events,
}

#[derive(Default)]
pub struct Reader {
    /// Recent messages whose twin in the other stream has not come.
    unpaired: Vec<(Stream, Kind, String)>,
    /// Each call in short, by ID.
    calls: HashMap<String, String>,
    failed: HashSet<String>,
    /// The questions that await an answer, by their call's ID.
    questions: HashMap<String, Value>,
    /// What was last given to `/goal`. Every change of its status repeats it.
    goal: String,
}

impl Reader {
    /// Whether the record was Codex's.
    pub fn read(&mut self, record: &Record, line: &str, entries: &mut Entries) -> bool {
        let whole = || text::parse_json::<Value>(line).unwrap_or_default();
        match string(&record.kind) {
            "response_item" => self.item(&parse(record.payload), entries),
            "event_msg" => self.event(&parse(record.payload), entries),
            "compacted" if !entries.has_speech() => {
                entries.say(Kind::Summary, string(&parse(record.payload)["message"]));
            }
            "message" | "function_call" | "function_call_output" | "local_shell_call" => self.item(&whole(), entries),
            "item.completed" => self.event(&whole()["item"], entries),
            _ => return false,
        }
        true
    }

    fn item(&mut self, item: &Value, entries: &mut Entries) {
        match (string(&item["type"]), string(&item["role"])) {
            ("message", "user") => {
                let (injected, typed): (Vec<_>, Vec<_>) = texts(&item["content"]).partition(|words| is_injected(words));
                entries.met_a_message |= !injected.is_empty();
                for report in injected.iter().filter_map(|words| element(words, "subagent_notification")) {
                    self.reports(&text::parse_json(report).unwrap_or_default(), entries);
                }
                self.say(Stream::Items, Kind::Prompt, &typed.join("\n"), entries);
            }
            ("message", "assistant") => self.say(Stream::Items, Kind::Reply, &joined(&item["content"]), entries),
            ("agent_message", _) => entries.say(Kind::Report, &joined(&item["content"])),
            ("function_call" | "custom_tool_call" | "local_shell_call", _) => self.call(item, entries),
            ("function_call_output" | "custom_tool_call_output", _) => self.output(item, entries),
            ("web_search_call", _) => drop(entries.act(Kind::Other, "web_search")),
            _ => {}
        }
    }

    fn event(&mut self, event: &Value, entries: &mut Entries) {
        let words = || joined(["message", "text", "content"].iter().find_map(|key| event.get(key)).unwrap_or(event));
        match string(&event["type"]) {
            "item_completed" => self.event(&event["item"], entries),
            "user_message" | "UserMessage" if !words().trim_start().starts_with("<environment_context>") => {
                self.say(Stream::Events, Kind::Prompt, &words(), entries);
            }
            "agent_message" | "AgentMessage" => self.say(Stream::Events, Kind::Reply, &words(), entries),
            "Plan" => self.say(Stream::Events, Kind::Plan, &words(), entries),
            "todo_list" => entries.plan("", each(&event["items"], "text")),
            "thread_goal_updated" => {
                if let Some(goal) = event["goal"]["objective"].as_str().filter(|goal| *goal != self.goal) {
                    goal.clone_into(&mut self.goal);
                    entries.say_once(Kind::Prompt, goal);
                }
            }
            "mcp_tool_call_end" | "McpToolCall" | "mcp_tool_call" => self.mcp_result(event, entries),
            "exited_review_mode" => {
                let review = &event["review_output"];
                let findings = each(&review["findings"], "body");
                let report: Vec<_> = findings.chain([string(&review["overall_explanation"])]).collect();
                entries.say(Kind::Report, &report.join("\n"));
            }
            "exec_command_end" | "CommandExecution" | "command_execution" => {
                let id = id_of(event);
                if !self.calls.contains_key(id) {
                    let command = entries.act(Kind::Command, &command_line(&event["command"]));
                    self.calls.insert(id.to_owned(), format!("$ {command}"));
                }
                if event["exit_code"].as_i64().is_some_and(|code| code != 0) {
                    self.fail(id, string(&event["aggregated_output"]), entries);
                }
            }
            "patch_apply_end" | "FileChange" | "file_change" if !self.calls.contains_key(id_of(event)) => {
                let keyed = event["changes"].as_object().into_iter().flatten().map(|(path, _)| path.as_str());
                keyed.chain(each(&event["changes"], "path")).for_each(|path| drop(entries.act(Kind::Edit, path)));
            }
            "turn_aborted" => drop(entries.act(Kind::Other, "interrupted")),
            "error" => entries.fail("", &words()),
            _ => {}
        }
    }

    fn say(&mut self, stream: Stream, kind: Kind, words: &str, entries: &mut Entries) {
        // An editor puts its open tabs before the request.
        let request = words.split_once("## My request for Codex:").filter(|_| kind == Kind::Prompt);
        let words = request.map_or(words, |(_, request)| request).trim();
        if words.is_empty() {
            return;
        }
        // One twin may carry more than the other, such as citations, or the tags around a plan.
        let is_twin = |(other_stream, other_kind, other): &(Stream, Kind, String)| {
            *other_stream != stream
                && (*other_kind == Kind::Prompt) == (kind == Kind::Prompt)
                && (other.contains(words) || words.contains(other.as_str()))
        };
        match self.unpaired.iter().position(is_twin) {
            Some(twin) if kind == Kind::Prompt && self.unpaired[twin].2.len() * 2 < words.len() => {
                self.unpaired.remove(twin);
                entries.say(kind, words);
            }
            Some(twin) => drop(self.unpaired.drain(..=twin)),
            None => {
                entries.say(kind, words);
                self.unpaired.drain(..self.unpaired.len().saturating_sub(3));
                self.unpaired.push((stream, kind, words.to_owned()));
            }
        }
    }

    fn call(&mut self, item: &Value, entries: &mut Entries) {
        let raw = item["arguments"].as_str().unwrap_or(string(&item["input"]));
        let arguments = text::parse_json(raw).unwrap_or_else(|_| item["action"].clone());
        let command = command_line(arguments.get("cmd").unwrap_or(&arguments["command"]));
        let patch = if command.is_empty() { arguments["input"].as_str().unwrap_or(raw) } else { &command };
        let header = |line| PATCH_HEADERS.iter().find_map(|header| str::strip_prefix(line, header));
        let edited: Vec<_> = patch.lines().filter_map(header).map(|path| entries.act(Kind::Edit, path)).collect();
        let short = if !edited.is_empty() {
            format!("apply_patch {}", edited.join(" "))
        } else if !command.is_empty() {
            format!("$ {}", entries.act(Kind::Command, &command))
        } else if item["name"] == "update_plan" {
            entries.plan(string(&arguments["explanation"]), each(&arguments["plan"], "step"));
            "update_plan".to_owned()
        } else {
            entries.act(Kind::Other, string(&item["name"]))
        };
        if item["name"] == "request_user_input" {
            self.questions.insert(id_of(item).to_owned(), arguments["questions"].clone());
        }
        self.calls.insert(id_of(item).to_owned(), short);
    }

    fn output(&mut self, item: &Value, entries: &mut Entries) {
        let (id, output) = (id_of(item), joined(&item["output"]));
        let wrapped: Value =
            if output.starts_with('{') { text::parse_json(&output).unwrap_or_default() } else { Value::Null };
        let (header, body) = output.split_once("Output:\n").unwrap_or((&output, &output));
        let stated = |line: &str| EXIT_LEADS.iter().find_map(|lead| line.strip_prefix(lead)?.trim().parse().ok());
        let code = wrapped["metadata"]["exit_code"].as_i64().or_else(|| header.lines().take(6).find_map(stated));
        if code.is_some_and(|code| code != 0) || FAILURE_LEADS.iter().any(|lead| output.starts_with(lead)) {
            self.fail(id, wrapped["output"].as_str().unwrap_or(body), entries);
        } else if let Some(questions) = self.questions.remove(id) {
            entries.say(Kind::Prompt, &answered(&questions, &wrapped["answers"]));
        } else if self.calls.get(id).is_some_and(|name| name == "wait" || name == "wait_agent") {
            self.reports(&wrapped, entries);
        }
    }

    /// Only the event says that an MCP call failed: the call's output looks like any other.
    fn mcp_result(&mut self, event: &Value, entries: &mut Entries) {
        let id = id_of(event);
        if !self.calls.contains_key(id) {
            let tool = entries.act(Kind::Other, string(&event.get("invocation").unwrap_or(event)["tool"]));
            self.calls.insert(id.to_owned(), tool);
        }
        let result = event["result"].get("Ok").unwrap_or(&event["result"]);
        if let Some(error) = result["Err"].as_str().or(event["error"]["message"].as_str()) {
            self.fail(id, error, entries);
        } else if result["isError"] == true || event["status"] == "failed" {
            self.fail(id, &joined(&result["content"]), entries);
        }
    }

    /// A subagent's last words lie under a `completed` key, and can be delivered more than once.
    fn reports(&mut self, status: &Value, entries: &mut Entries) {
        for (key, value) in status.as_object().into_iter().flatten() {
            match value.as_str().filter(|_| key == "completed") {
                Some(report) => entries.say_once(Kind::Report, report),
                None => self.reports(value, entries),
            }
        }
    }

    fn fail(&mut self, id: &str, output: &str, entries: &mut Entries) {
        // A search that finds nothing also exits with 1, and prints nothing.
        if !output.trim().is_empty() && self.failed.insert(format!("{id} {}", text::head(output.trim(), 20))) {
            entries.fail(self.calls.get(id).map_or("", String::as_str), output);
        }
    }
}

fn id_of(record: &Value) -> &str {
    record["call_id"].as_str().unwrap_or(string(&record["id"]))
}

/// Each question with its answer, in the form that Claude Code writes.
fn answered(questions: &Value, answers: &Value) -> String {
    let pairs = each(questions, "id").zip(each(questions, "question")).filter_map(|(id, question)| {
        let answer = joined(&answers[id]["answers"]);
        (!answer.is_empty()).then(|| format!("\"{question}\"=\"{answer}\""))
    });
    pairs.collect::<Vec<_>>().join("\n")
}

/// Codex adds context in the user's role, as one element or under a known heading.
fn is_injected(words: &str) -> bool {
    let words = words.trim();
    let name = words.strip_prefix('<').and_then(|rest| rest.split(['>', ' ']).next());
    // People wrap their own prompts in plain tags such as `<task>`; Codex's names have an underscore, but for a few.
    let is_ours = |name: &str| name.contains('_') || matches!(name, "skill" | "permissions" | "INSTRUCTIONS");
    name.is_some_and(|name| {
        is_ours(name) && words.ends_with(&format!("</{name}>")) || name.trim_start_matches('/') == "image"
    }) || INJECTED_LEADS.iter().any(|lead| words.starts_with(lead))
}

fn command_line(command: &Value) -> String {
    match texts(command).collect::<Vec<_>>().as_slice() {
        [_shell, "-lc" | "-c" | "-Command", script] => (*script).to_owned(),
        words => words.join(" "),
    }
}
