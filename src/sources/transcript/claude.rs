//! Claude Code's records.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::entry::{Entries, Kind};
use super::{Record, each, element, joined, parse, string, texts};

/// Slash commands whose arguments are settings, not instructions.
const SETTINGS: &[&str] =
    &["/model", "/effort", "/config", "/resume", "/rename", "/add-dir", "/mcp", "/plugin", "/theme", "/fast"];

/// What comes before the words a person typed when refusing a tool call.
const REFUSAL_LEADS: &[&str] = &["the user said:\n", "reason for the rejection:"];

#[derive(Default)]
pub struct Reader {
    /// Whether this is a subagent's own file, told by its first message.
    is_subagent: Option<bool>,
    /// Calls that await a result: the tool's name and the call in short, by ID.
    calls: HashMap<String, (String, String)>,
    /// A resumed session can write its history again.
    seen: HashSet<u64>,
    queue: VecDeque<String>,
    /// Queued prompts recorded once so far. Newer versions record each twice, older ones only in the queue.
    delivered: Vec<String>,
}

impl Reader {
    pub fn read(&mut self, record: &Record, entries: &mut Entries) {
        match string(&record.kind) {
            "user" | "assistant" if self.is_new_and_ours(record) => self.message(record, entries),
            "user" | "assistant" => {}
            "attachment" if record.attachment.is_some_and(|json| json.get().contains("queued_command")) => {
                let attachment = parse(record.attachment);
                if attachment["type"] == "queued_command" && attachment["isMeta"] != true {
                    let is_an_agents = matches!(string(&attachment["origin"]["kind"]), "peer" | "coordinator");
                    match joined(&attachment["prompt"]) {
                        message if is_an_agents => entries.say(Kind::Report, &message),
                        prompt => self.deliver(prompt.into_owned(), entries),
                    }
                }
            }
            "queue-operation" => self.queue_operation(record, entries),
            _ => entries.skipped_lines += usize::from(parse(record.message)["role"].is_string()),
        }
    }

    fn is_new_and_ours(&mut self, record: &Record) -> bool {
        let is_sidechain = record.is_sidechain == true;
        let mut hasher = DefaultHasher::new();
        (&record.uuid, &record.timestamp, record.message.map(|json| json.get())).hash(&mut hasher);
        *self.is_subagent.get_or_insert(is_sidechain) &= is_sidechain;
        self.is_subagent == Some(is_sidechain)
            && (record.timestamp.is_null() || string(&record.uuid).len() < 32 || self.seen.insert(hasher.finish()))
    }

    fn queue_operation(&mut self, record: &Record, entries: &mut Entries) {
        let content = joined(&parse(record.content)).into_owned();
        match string(&record.operation) {
            "enqueue" => self.queue.push_back(content),
            "dequeue" => drop(self.queue.pop_front()),
            "popAll" => self.queue.clear(),
            "remove" => {
                let place = self.queue.iter().position(|queued| *queued == content).unwrap_or(0);
                if let Some(prompt) = self.queue.remove(place) {
                    self.deliver(prompt, entries);
                }
            }
            _ => {}
        }
    }

    fn deliver(&mut self, prompt: String, entries: &mut Entries) {
        match self.delivered.iter().position(|earlier| earlier.trim() == prompt.trim()) {
            Some(twin) => drop(self.delivered.remove(twin)),
            None => {
                user_text(&prompt, entries);
                self.delivered.push(prompt);
            }
        }
    }

    fn message(&mut self, record: &Record, entries: &mut Entries) {
        let message = parse(record.message);
        let content = message.get("content").unwrap_or(&message);
        if record.is_meta == true || record.is_api_error_message == true || message["model"] == "<synthetic>" {
            entries.met_a_message |= texts(content).next().is_some();
        } else if record.is_compact_summary == true {
            if !entries.has_speech() {
                entries.say(Kind::Summary, &joined(content));
            }
        } else if record.kind == "user" {
            texts(content).for_each(|words| user_text(words, entries));
        } else {
            self.delivered.clear();
            texts(content).for_each(|words| entries.say(Kind::Reply, words));
        }
        for block in content.as_array().into_iter().flatten() {
            match string(&block["type"]) {
                "tool_use" => self.call(block, entries),
                "tool_result" => self.result(block, entries),
                _ => {}
            }
        }
    }

    fn call(&mut self, block: &Value, entries: &mut Entries) {
        let (name, input) = (string(&block["name"]), &block["input"]);
        let path = input["file_path"].as_str().unwrap_or(string(&input["notebook_path"]));
        let short = match name {
            "Bash" | "PowerShell" => format!("$ {}", entries.act(Kind::Command, string(&input["command"]))),
            "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => format!("{name} {}", entries.act(Kind::Edit, path)),
            "Read" => format!("{name} {}", entries.act(Kind::Read, path)),
            "ExitPlanMode" | "exit_plan_mode" => {
                entries.say(Kind::Plan, string(&input["plan"]));
                name.to_owned()
            }
            "TodoWrite" | "TaskCreate" => {
                entries.plan("", each(&input["todos"], "content").chain(input["subject"].as_str()));
                name.to_owned()
            }
            _ => entries.act(Kind::Other, name),
        };
        self.calls.insert(string(&block["id"]).to_owned(), (name.to_owned(), short));
    }

    fn result(&mut self, block: &Value, entries: &mut Entries) {
        let (name, call) = self.calls.remove(string(&block["tool_use_id"])).unwrap_or_default();
        let output = || without_injections(&joined(&block["content"]));
        if block["is_error"] == true {
            let output = output();
            let refused = output.starts_with("The user doesn't want");
            match REFUSAL_LEADS.iter().find_map(|lead| output.split_once(lead)).filter(|_| refused) {
                Some((_, words)) => entries.say(Kind::Prompt, words),
                None if refused => entries.fail(&call, "The user refused."),
                None => entries.fail(&call, element(&output, "tool_use_error").unwrap_or(&output)),
            }
        } else if name == "AskUserQuestion" {
            entries.say(Kind::Prompt, &output());
        } else if name == "ExitPlanMode" {
            // The call may lack the plan, and the user may have edited it since.
            if let Some((_, plan)) = output().split_once("## Approved Plan").and_then(|(_, rest)| rest.split_once('\n'))
            {
                entries.say_once(Kind::Plan, plan);
            }
        } else if name == "TaskOutput" {
            background_result(&output(), entries);
        } else if matches!(name.as_str(), "Task" | "Agent") {
            let output = output();
            if !output.starts_with("Async agent launched") {
                entries.say(Kind::Report, output.split("\nagentId: ").next().unwrap_or_default());
            }
        }
    }
}

/// A subagent or a command that ran in the background. Fetching its result succeeds even if it failed.
fn background_result(result: &str, entries: &mut Entries) {
    let (Some((header, _)), Some(output)) = (result.split_once("<output>"), element(result, "output")) else { return };
    let field = |name| element(header, name).unwrap_or_default();
    if field("status") == "failed" || !matches!(field("exit_code"), "" | "0") {
        entries.fail("TaskOutput", output);
    } else if field("status") == "completed" && field("task_type").ends_with("agent") {
        entries.say_once(Kind::Report, output);
    }
}

/// Sorts text in the user's role: much of it was not typed by anyone.
fn user_text(raw: &str, entries: &mut Entries) {
    entries.met_a_message = true;
    let words = without_injections(raw);
    if words.starts_with("<command-") {
        let name = element(&words, "command-name").unwrap_or_default();
        match element(&words, "command-args").filter(|arguments| !arguments.is_empty() && !SETTINGS.contains(&name)) {
            Some(arguments) => entries.say(Kind::Prompt, &format!("{name} {arguments}")),
            None => drop(entries.act(Kind::Other, name)),
        }
    } else if words.starts_with("<task-notification>") {
        entries.say_once(Kind::Report, element(&words, "result").or(element(&words, "summary")).unwrap_or(&words));
    } else if words.starts_with("<teammate-message") {
        entries.say(Kind::Report, &words);
    } else if words.starts_with("<bash-input>") {
        entries.act(Kind::Command, element(&words, "bash-input").unwrap_or_default());
    } else if words.starts_with("[Request interrupted by user") && !words.contains('\n') {
        entries.act(Kind::Other, "interrupted");
    } else if !words.starts_with("Caveat: The messages below were generated") {
        entries.say(Kind::Prompt, &words);
    }
}

fn without_injections(text: &str) -> String {
    static INJECTED: LazyLock<Regex> = LazyLock::new(|| {
        let name = "(?:system-reminder|local-command-[a-z]+|ide_[a-z_]+|bash-std(?:out|err)|user-prompt-submit-hook)";
        Regex::new(&format!("(?s)<{name}>.*?</{name}>")).expect("a valid pattern")
    });
    INJECTED.replace_all(text, "").trim().to_owned()
}
