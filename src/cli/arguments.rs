//! The commands and their flags. A job declares its own flags beside its code.

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};

use super::format::OutputFormat;
use crate::jobs::bootstrap::Bootstrap;
use crate::jobs::capture::Capture;
use crate::jobs::launch::{Options, Selection};
use crate::jobs::run::Task;

#[derive(Parser)]
#[command(name = "almanac", version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// With --resume or --continue: what to ask next
    pub follow_up: Option<String>,
    /// Print diagnostics on stderr; twice for more. RUST_LOG also works
    #[arg(long, short, action = ArgAction::Count, global = true)]
    pub verbose: u8,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write the first pages of this repository's wiki
    Bootstrap {
        /// With --resume or --continue: what to ask next
        #[arg(requires = "earlier")]
        follow_up: Option<String>,
        #[command(flatten)]
        job: Bootstrap,
        #[command(flatten)]
        shared: Shared,
    },
    /// Fold new coding sessions, notes or commits into the wiki
    Capture {
        /// A transcript or notes; with --resume or --continue, what to ask next
        transcript: Option<PathBuf>,
        #[command(flatten)]
        job: Capture,
        #[command(flatten)]
        shared: Shared,
    },
    /// Run an agent on any prompt, in any folder
    Run {
        /// What to do; `-` reads it from stdin
        prompt: Option<String>,
        #[command(flatten)]
        job: Task,
        #[command(flatten)]
        shared: Shared,
    },
    #[command(flatten)]
    Wiki(super::wiki::Command),
}

/// The flags of every command that uses a model.
#[derive(Args)]
pub struct Shared {
    #[command(flatten)]
    pub options: Options,
    /// Print only the answer, if one was asked for, and the receipt
    #[arg(long, short, help_heading = "Output")]
    pub quiet: bool,
    /// json prints the result record, stream-json every record
    #[arg(long, value_name = "FORMAT", default_value = "text", help_heading = "Output")]
    pub output_format: OutputFormat,
    /// With stream-json, also print the API's events as they arrive
    #[arg(long, help_heading = "Output")]
    pub include_partial_messages: bool,
    #[command(flatten)]
    pub selection: Selection,
}

impl Shared {
    /// A positional argument is a follow-up when an earlier session is asked for, and a path otherwise.
    pub fn follow_up_or(&self, given: Option<PathBuf>) -> (Option<String>, Option<PathBuf>) {
        match self.selection.asks_for_earlier() {
            true => (given.map(|words| words.to_string_lossy().into_owned()), None),
            false => (None, given),
        }
    }
}

/// The complaint for a first word that is no command.
pub fn no_such_command(word: Option<&str>) -> String {
    let Some(word) = word else { return "give a command, or --resume SESSION; `almanac --help` lists them".to_owned() };
    let likeness = |name: &String| strsim::jaro_winkler(&word.to_lowercase(), name);
    let program = <Arguments as clap::CommandFactory>::command();
    let names = program.get_subcommands().map(|command| command.get_name().to_owned());
    match names.filter(|name| likeness(name) > 0.8).max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(name) if !word.contains(' ') => format!("there is no command `{word}`; did you mean `almanac {name}`?"),
        _ => format!(
            "there is no command `{word}`; `almanac run PROMPT` runs a prompt, and `almanac --help` lists the rest"
        ),
    }
}
