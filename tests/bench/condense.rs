//! `capture --dry-run` on 100 MB transcripts, and the time that the SessionEnd hook keeps its host waiting.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::Repo;

const FILE_BYTES: usize = 100_000_000;
const RUNS: usize = 7;

pub fn run() {
    let repo = Repo::new();
    repo.put(".almanac/README.md", "# Wiki\n");
    let transcript = repo.outside("session.jsonl");
    for (name, step) in [("Claude Code", claude_step as fn(usize) -> Vec<Value>), ("Codex", codex_step)] {
        write_transcript(&transcript, step);
        let mut runs: Vec<_> =
            (0..RUNS).map(|_| measure(repo.command(&["capture", "--dry-run"]).arg(&transcript))).collect();
        runs.sort();
        let (time, peak, printed) = runs[RUNS / 2];
        let peak = peak.map_or_else(|| "unknown".to_owned(), |kilobytes| format!("{} MB", kilobytes / 1000));
        println!("{name}, 100 MB: median {time:.0?}, peak memory {peak}, {} times smaller", FILE_BYTES / printed);
    }

    // With no key the detached half ends at once, so it does not slow the next run.
    let event = repo.outside("event.json");
    std::fs::write(&event, json!({"transcript_path": transcript, "cwd": repo.root}).to_string()).unwrap();
    let mut times: Vec<_> =
        (0..RUNS).map(|_| measure(repo.command(&["hook", "run"]).stdin(File::open(&event).unwrap())).0).collect();
    times.sort();
    println!("hook: median {:.1?}, slowest {:.1?}", times[RUNS / 2], times[RUNS - 1]);
}

/// The time, the peak memory in kilobytes where Linux tells it, and the bytes printed.
fn measure(command: &mut Command) -> (Duration, Option<u64>, usize) {
    let started = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut buffer) = (child.stdout.take().unwrap(), vec![0; 1 << 16]);
    let (mut peak, mut printed) = (None, 0);
    // The output is many times a pipe's size, so the process is still there to be asked, with its work done.
    while let length @ 1.. = stdout.read(&mut buffer).unwrap() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = peak.max(line.and_then(|line| line.split_whitespace().next()?.parse().ok()));
        printed += length;
    }
    assert!(child.wait().unwrap().success());
    (started.elapsed(), peak, printed)
}

fn write_transcript(path: &Path, step: fn(usize) -> Vec<Value>) {
    let (mut file, mut bytes) = (BufWriter::new(File::create(path).unwrap()), 0);
    for line in (0..).flat_map(step).map(|record| format!("{record}\n")) {
        file.write_all(line.as_bytes()).unwrap();
        bytes += line.len();
        if bytes >= FILE_BYTES {
            return file.flush().unwrap();
        }
    }
}

fn code(lines: usize) -> String {
    "    let total = round(\"half-even\", amount);\n".repeat(lines)
}

fn prose(step: usize) -> String {
    format!(
        "Step {step}: the total in /home/kim/app/src/ledger.rs is rounded once. {}",
        "The tests agree with that. ".repeat(6)
    )
}

/// One tool call with what surrounds it. As in real sessions, speech is about 2% of the bytes.
fn claude_step(step: usize) -> Vec<Value> {
    let record = |line: usize, role: &str, block: Value| {
        json!({
            "parentUuid": format!("{step:036}"), "isSidechain": false, "cwd": "/home/kim/app", "version": "2.1.0",
            "sessionId": format!("{:036}", 0), "gitBranch": "main", "type": role, "uuid": format!("{step:034}-{line}"),
            "timestamp": "2026-03-02T09:00:00.000Z",
            "message": {"role": role, "content": [block], "usage": {"input_tokens": 3, "cache_read_input_tokens": 90_000}},
        })
    };
    let input = json!({"command": format!("cargo test step_{step} 2>&1 | tail -30"), "description": code(12)});
    let failed = step.is_multiple_of(25);
    let mut result =
        record(3, "user", json!({"type": "tool_result", "tool_use_id": "t", "content": code(45), "is_error": failed}));
    result["toolUseResult"] = json!({"stdout": code(100)});
    let mut records = vec![
        record(0, "assistant", json!({"type": "thinking", "thinking": "", "signature": "c2ln".repeat(350)})),
        record(1, "assistant", json!({"type": "text", "text": prose(step)})),
        record(2, "assistant", json!({"type": "tool_use", "id": "t", "name": "Bash", "input": input})),
        result,
        json!({"type": "progress", "data": {"output": code(25)}}),
    ];
    records.extend(step.is_multiple_of(8).then(|| record(4, "user", json!({"type": "text", "text": prose(step)}))));
    records
}

fn codex_step(step: usize) -> Vec<Value> {
    let record =
        |kind: &str, payload: Value| json!({"timestamp": "2026-03-02T09:00:00.000Z", "type": kind, "payload": payload});
    let (id, exit_code) = (format!("call_{step}"), u8::from(step.is_multiple_of(25)));
    let arguments = json!({"cmd": format!("cargo test step_{step}"), "justification": code(12)}).to_string();
    let output = format!("Process exited with code {exit_code}\nOutput:\n{}", code(110));
    let role = if step.is_multiple_of(8) { "user" } else { "assistant" };
    vec![
        record("response_item", json!({"type": "message", "role": role, "content": [{"text": prose(step)}]})),
        record(
            "response_item",
            json!({"type": "function_call", "name": "exec_command", "call_id": id, "arguments": arguments}),
        ),
        record(
            "event_msg",
            json!({"type": "exec_command_end", "call_id": id, "exit_code": exit_code, "aggregated_output": code(70)}),
        ),
        record("response_item", json!({"type": "function_call_output", "call_id": id, "output": output})),
        record(
            "event_msg",
            json!({"type": "token_count", "info": {"total": {"input_tokens": 90_000, "output_tokens": 80}}}),
        ),
        record("turn_context", json!({"user_instructions": code(25)})),
    ]
}
