//! Arguments in, lines and an exit code out. Nothing outside this module prints.

mod print;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "almanac", version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let outcome: anyhow::Result<ExitCode> = match Arguments::parse().command {
        None => Ok(ExitCode::from(2)),
        Some(command) => match command {},
    };
    outcome.unwrap_or_else(|error| {
        print::err(&format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
