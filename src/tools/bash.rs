//! Bash: one command in a fresh shell, with no input, no credentials, a time limit and bounded output.

use std::sync::OnceLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tempfile::TempDir;

use super::{Context, Output, Tool, ToolError, sandbox};
use crate::policy::{Access, Mode};
use crate::workspace::child::{Captured, Child, Finished};
use crate::workspace::text::{abridge, head, tail};
use crate::workspace::{Redactor, process};

const DEFAULT_MILLISECONDS: u64 = 120_000;
const MAX_MILLISECONDS: u64 = 600_000;
const MAX_COMMAND_BYTES: usize = 100_000;
const SHOWN_BYTES: usize = 30_000;
/// More than is shown, so that a secret is whole when it is redacted.
const CAPTURED_BYTES: usize = 64_000;
/// Joins the two output streams, to keep them in order, and leaves a watcher on the pipe that is its stdin.
/// Only almanac holds the other end, so the group is killed even if almanac gets no chance to do it.
const LAUNCHER: &str = r#"exec 2>&1 9<&0 </dev/null
({ read -r _ <&9; kill -s KILL 0; } >/dev/null 2>&1 &)
exec bash -c "$1" 9<&-"#;
/// Makes programs fail or go on, where they would wait for a person.
const UNATTENDED: &[(&str, &str)] = &[
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_SEQUENCE_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
];

#[derive(Default)]
pub struct Bash {
    /// `$TMPDIR` for every command of the run; made at the first.
    scratch: OnceLock<std::io::Result<TempDir>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    command: String,
    /// Milliseconds; default 120000, at most 600000
    timeout: Option<u64>,
    #[serde(default)]
    #[schemars(skip)]
    run_in_background: bool,
}

impl Tool for Bash {
    const NAME: &'static str = "Bash";
    type Input = Input;

    fn description(&self) -> String {
        let writes = match cfg!(target_os = "linux") {
            true => "It can write only where you may, and in $TMPDIR.",
            false => "It is not sandboxed.",
        };
        format!(
            "Runs a command in a new bash at the repository root, with no input. Background jobs end with it. Long \
             output is cut in the middle. {writes}"
        )
    }

    fn access(&self, input: &Input, _: &Context) -> Result<Access, ToolError> {
        if input.run_in_background {
            return Err(ToolError::new(
                "Commands cannot run in the background. Run it in the foreground, with a timeout.",
            ));
        }
        if input.command.trim().is_empty() || input.command.len() > MAX_COMMAND_BYTES {
            return Err(ToolError::new(format!("The command must have 1 to {MAX_COMMAND_BYTES} bytes.")));
        }
        Ok(Access::Command(input.command.clone()))
    }

    async fn call(&self, input: Input, cx: &Context) -> Result<Output, ToolError> {
        let limit = input.timeout.filter(|limit| *limit > 0).unwrap_or(DEFAULT_MILLISECONDS).min(MAX_MILLISECONDS);
        let running = async {
            let (watched, _held) = std::io::pipe()?;
            self.start(&input.command, watched, cx)?.finish(&[], Duration::from_millis(limit), CAPTURED_BYTES).await
        };
        let Finished { status, stdout, stderr } =
            running.await.map_err(|error| ToolError::new(format!("Cannot run bash: {error}.")))?;
        let printed = shown(&stdout, &cx.redactor) + &shown(&stderr, &cx.redactor);
        let ending = match status {
            _ if stdout.overflowed() => "Cut off after 1 GiB of output".to_owned(),
            Some(status) if status.success() => return Ok(Output::text(printed)),
            Some(status) => {
                status.code().map_or_else(|| format!("Ended by {status}"), |code| format!("Exit code {code}"))
            }
            None => format!("Timed out after {limit} ms, and was killed"),
        };
        Err(ToolError::new(format!("{ending}\n{printed}").trim_end()))
    }
}

impl Bash {
    fn start(&self, line: &str, watched: std::io::PipeReader, cx: &Context) -> std::io::Result<Child> {
        let scratch = self.scratch.get_or_init(|| TempDir::with_prefix("almanac-"));
        let scratch =
            scratch.as_ref().map_err(|error| std::io::Error::other(format!("no temporary folder: {error}")))?;
        let mut command = process::command("sh");
        command.args(["-c", LAUNCHER, "sh", line]).stdin(watched).current_dir(cx.workspace.root());
        command.envs(UNATTENDED.iter().copied()).env("TMPDIR", scratch.path());
        let may_go_without = !cfg!(target_os = "linux") || cx.policy.mode() == Mode::BypassPermissions;
        if may_go_without && sandbox::warning().is_some() {
            return Child::spawn(command);
        }
        let mut writable = cx.policy.writable_places(&cx.workspace);
        writable.push(scratch.path().to_owned());
        sandbox::confined(&writable, || Child::spawn(command))
    }
}

fn shown(output: &Captured, redactor: &Redactor) -> String {
    if output.omitted == 0 {
        return abridge(&redactor.redact(&output.text()), SHOWN_BYTES).into_owned();
    }
    let clean = |bytes: &[u8]| redactor.redact(&String::from_utf8_lossy(bytes)).into_owned();
    let (start, end) = (clean(&output.head), clean(&Vec::from(output.tail.clone())));
    let (start, end) = (head(&start, SHOWN_BYTES * 2 / 3), tail(&end, SHOWN_BYTES / 3));
    let omitted = output.omitted + (output.head.len() + output.tail.len() - start.len() - end.len()) as u64;
    format!("{start}\n[{omitted} bytes omitted]\n{end}")
}
