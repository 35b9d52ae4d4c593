//! Arguments in, lines and an exit code out. Nothing outside this module prints.

mod arguments;
mod asker;
mod diagnostics;
mod drive;
mod format;
mod print;
mod signals;
mod wiki;

use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;

use crate::jobs::launch::LaunchError;

const WRONG_USAGE: u8 = 2;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    diagnostics::start(arguments.verbose);
    dispatch(arguments).unwrap_or_else(|error| {
        print::err(&format!("error: {error:#}"));
        match error.downcast_ref() {
            Some(LaunchError::Usage(_)) => ExitCode::from(WRONG_USAGE),
            _ => ExitCode::FAILURE,
        }
    })
}

fn dispatch(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Some(command) = arguments.command else { return drive::resume(arguments.shared, arguments.follow_up) };
    match command {
        Command::Bootstrap { follow_up, job, shared } => drive::job(job, shared, follow_up),
        Command::Capture { transcript, mut job, shared } => {
            let (follow_up, transcript) = shared.follow_up_or(transcript);
            job.transcript = transcript.map(std::path::absolute).transpose()?;
            drive::job(job, shared, follow_up)
        }
        Command::Run { prompt, job, shared } => drive::job(job, shared, prompt),
        Command::Wiki(command) => Ok(command.run()),
    }
}
