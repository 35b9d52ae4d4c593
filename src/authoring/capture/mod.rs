//! `capture`: a writer and its reviewer fold new material into the wiki, one part at a time, each in a fresh context.

mod parts;
mod transcript_tool;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::parts::Capturing;
use super::context::Context;
use super::history::{self, History};
use super::job::{WikiCommand, WikiJob};
use super::{built_in, dry_run};
use crate::launch::{Defaults, Job, Launch, LaunchError};
use crate::session::{Receipt, State, Stop};
use crate::sources::Progress;
use crate::workspace::Workspace;

#[derive(Clone, Default, Serialize, Deserialize, clap::Args)]
#[group(skip)]
#[command(mut_group("material", |group| group.conflicts_with("earlier")))]
#[serde(default)]
pub struct Capture {
    #[arg(skip)]
    pub transcript: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    pub material: Material,
    /// Print what would be sent and an estimate of its cost. Needs no key and changes nothing
    #[arg(long, conflicts_with_all = ["earlier", "session_id"])]
    pub dry_run: bool,
    /// For the hook: fail, and leave the material waiting, unless this branch is still checked out
    #[arg(long, hide = true, value_name = "REF")]
    pub on_branch: Option<String>,
    /// For a task: the material is the conversation of the agent that asked.
    #[arg(skip)]
    pub this_session: bool,
}

// The flags that choose what to capture.
#[derive(Clone, Default, Serialize, Deserialize, clap::Args)]
#[group(id = "material")]
#[serde(default)]
pub struct Material {
    /// Capture the coding session with this ID, or a unique prefix of it
    #[arg(long, visible_alias = "session", value_name = "ID", conflicts_with = "transcript")]
    from_session: Option<String>,
    /// Capture the commits since the last capture, and no coding session
    #[arg(long, conflicts_with_all = ["transcript", "from_session"])]
    commits: bool,
    /// Capture the commits after this revision
    #[arg(long, value_name = "REV", conflicts_with_all = ["transcript", "from_session"])]
    since: Option<String>,
    /// Capture the commits, and this text file with their pull request's description and review. Can be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["transcript", "from_session"])]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    discussion: Vec<PathBuf>,
    /// Send sessions and notes although they were captured before
    #[arg(long, conflicts_with_all = ["commits", "since", "discussion"])]
    again: bool,
}

/// A piece's note.
#[derive(Serialize, Deserialize)]
pub struct PartNote {
    pub capturing: Progress,
    /// Whether parts were left after it.
    more: bool,
    /// Whether the user named the transcript.
    named: bool,
    /// Its sources, in a few words each.
    #[serde(default)]
    pub titles: Vec<String>,
}

impl Capture {
    /// Whether the user named one session or file.
    fn is_named(&self) -> bool {
        self.transcript.is_some() || self.material.from_session.is_some()
    }
}

impl Job for Capture {
    const NAME: &'static str = "capture";
    const DEFAULTS: Defaults = Defaults { turns: 150, ..Defaults::WIKI };
    const READS_SIBLINGS: bool = true;
    const IDENTITY_FLAGS: &'static [(&'static str, &'static str)] = &[
        ("transcript", "file"),
        ("from_session", "--from-session"),
        ("commits", "--commits"),
        ("since", "--since"),
        ("discussion", "--discussion"),
        ("again", "--again"),
    ];

    fn without_privileged_args(self, _: &Workspace) -> Self {
        let commits = self.material.commits || !self.material.discussion.is_empty();
        let material = Material { from_session: None, discussion: Vec::new(), commits, ..self.material };
        Self { transcript: None, material, ..self }
    }

    fn is_finished(state: &State) -> bool {
        history::is_finished(state)
    }

    async fn run(self, mut launch: Launch) -> Result<Receipt, LaunchError> {
        if !self.dry_run {
            return built_in::run(self, launch).await;
        }
        let cx = Context::new(&launch)?;
        let job = Capturing::plan(self, &cx, &History::default(), &mut launch.warnings).map_err(LaunchError::failed)?;
        let bytes_read = job.bytes_read;
        dry_run::report(launch, &cx, Box::new(job), None, bytes_read)
    }
}

impl WikiCommand for Capture {
    fn required_branch(&self) -> Option<String> {
        self.on_branch.clone()
    }

    fn plan(self, cx: &Context, history: &History, warnings: &mut Vec<String>) -> Result<Box<dyn WikiJob>, Stop> {
        Ok(Box::new(Capturing::plan(self, cx, history, warnings)?))
    }
}
