//! The `git` program, run so that a repository's settings cannot make it start another.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}")]
    Start(std::io::Error),
    #[error("git: {0}")]
    Failed(String),
}

/// Git, in one folder. Callers that diff also pass `--no-ext-diff` and `--no-textconv`.
#[derive(Clone, Debug)]
pub struct Git {
    folder: PathBuf,
}

const SETTINGS: &[&str] =
    &["core.fsmonitor=false", "core.quotePath=false", "color.ui=never", "log.showSignature=false"];

impl Git {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    /// `git` with no arguments yet, for callers that stream its input or output.
    pub fn command(&self) -> Command {
        let mut command = super::process::command("git");
        command.current_dir(&self.folder).args(["--no-pager", "--no-optional-locks"]);
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        command
    }

    /// Whether the folder is in a repository. One that git cannot open is an error, not a `false`.
    pub fn is_repository(&self) -> Result<bool, GitError> {
        match self.bytes(["rev-parse", "--git-dir"]) {
            Ok(_) => Ok(true),
            Err(GitError::Failed(message)) if message.contains("not a git repository (or any") => Ok(false),
            Err(error) if self.folder.ancestors().any(|folder| folder.join(".git").exists()) => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// What a successful command printed.
    pub fn bytes(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>, GitError> {
        let output = self.command().args(arguments).output().map_err(GitError::Start)?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(GitError::Failed(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
        }
    }

    /// What a successful command printed, without the final newline.
    pub fn text(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String, GitError> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments)?).trim_end_matches('\n').to_owned())
    }
}
