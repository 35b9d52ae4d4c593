//! Drives a job through the library's stream of records, and hands each to the formatter.

use std::process::ExitCode;

use anyhow::Context;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};

use super::arguments::Shared;
use super::format::{Formatter, OutputFormat, Spinner};
use super::{asker, signals};
use crate::launch::{Invocation, Job, LaunchError};
use crate::session::Receipt;
use crate::workspace::text;
use crate::{Record, Records};

/// Records that are ready together go to the printer together, up to so many, which wakes it less often.
const BURST: usize = 64;
const MAX_PROMPT_BYTES: u64 = 8 << 20;

type Work = Box<dyn FnOnce(Invocation) -> BoxFuture<'static, Result<Receipt, LaunchError>>>;

pub fn job(job: impl Job, shared: Shared, prompt: Option<String>) -> anyhow::Result<ExitCode> {
    drive(shared, prompt, Box::new(|invocation| crate::library::execute(invocation, job).boxed()))
}

/// `almanac --resume`, with no command.
pub fn resume(shared: Shared, prompt: Option<String>) -> anyhow::Result<ExitCode> {
    if !shared.selection.asks_for_earlier() {
        return Err(LaunchError::Usage(super::arguments::no_such_command(prompt.as_deref())).into());
    }
    drive(shared, prompt, Box::new(|invocation| crate::library::resume(invocation).boxed()))
}

fn drive(shared: Shared, prompt: Option<String>, work: Work) -> anyhow::Result<ExitCode> {
    let Shared { options, selection, quiet, output_format, include_partial_messages } = shared;
    if include_partial_messages && output_format != OutputFormat::StreamJson {
        return Err(LaunchError::Usage("--include-partial-messages needs --output-format stream-json".into()).into());
    }
    let prompt = if prompt.as_deref() == Some("-") { Some(read_stdin()?) } else { prompt };
    let folder = std::env::current_dir().context("cannot tell the current folder")?;
    let mut invocation = Invocation { options, selection, prompt, ..Invocation::new(folder) };
    let spinner = Spinner::new(!quiet && output_format == OutputFormat::Text);
    invocation.asker = asker::at_terminal(spinner.clone());
    invocation.shows_partial_messages = include_partial_messages;
    signals::halt_on_signal(invocation.halt.clone())?;

    // A slow reader must hold up neither the run nor its limits, so printing has a thread of its own.
    let mut formatter =
        Formatter::new(output_format, quiet, spinner).resumable(!invocation.selection.no_session_persistence);
    let (sender, receiver) = std::sync::mpsc::channel::<Vec<_>>();
    let printer = std::thread::Builder::new()
        .spawn(move || receiver.iter().flatten().for_each(|record| formatter.show(&record)))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(async move {
        let (mut bursts, mut code) = (Records::of(invocation, |_| true, work).ready_chunks(BURST), ExitCode::FAILURE);
        while let Some(burst) = bursts.next().await {
            let (mut records, mut failure) = (Vec::new(), None);
            burst
                .into_iter()
                .for_each(|item| item.map_or_else(|error| failure = Some(error.0), |record| records.push(record)));
            code = records.iter().find_map(Record::outcome).map_or(code, |outcome| outcome.exit_code.into());
            // The log is whole even if the printer has died.
            let _ = sender.send(records.into_iter().map(|record| record.0).collect());
            failure.map_or(Ok(()), Err)?;
        }
        Ok(code)
    });
    // A question left waiting at the keyboard must not hold the process.
    runtime.shutdown_background();
    printer.join().ok().context("the output could not be printed")?;
    ended
}

fn read_stdin() -> Result<String, LaunchError> {
    let bytes = text::read_at_most(std::io::stdin(), MAX_PROMPT_BYTES);
    Ok(text::decode(&bytes.map_err(|error| LaunchError::Usage(format!("cannot read the prompt: {error}")))?)
        .into_owned())
}
