//! What a model can call. Each tool declares what it would touch; [`Toolbox::run`] is the one gate.

mod bash;
mod edit;
mod gate;
mod git;
mod glob;
mod grep;
mod line_endings;
pub mod mcp;
mod outline;
mod read;
mod sandbox;
mod schema;
mod text_file;
mod toolbox;
mod walk;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use bstr::ByteVec;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use gate::CallResult;
pub use sandbox::warning as sandbox_warning;
pub use toolbox::Toolbox;

use crate::api::text_block;
use crate::policy::{Access, Policy};
use crate::session::Session;
use crate::workspace::{FileStamp, PathError, Redactor, RepoPath, Workspace};

/// A tool whose input type is its schema.
pub trait Tool: Send + Sync + 'static {
    const NAME: &'static str;
    type Input: DeserializeOwned + JsonSchema + Send;

    fn description(&self) -> String;

    /// What the call would touch. Must itself change nothing.
    fn access(&self, input: &Self::Input, cx: &Context) -> Result<Access, ToolError>;

    /// Runs an approved call. The future may be dropped at any await.
    fn call(&self, input: Self::Input, cx: &Context) -> impl Future<Output = Result<Output, ToolError>> + Send;
}

#[derive(Debug)]
pub struct Output {
    /// Content blocks, as the API takes them in a tool result.
    pub content: Vec<Value>,
    /// The file that the model has now seen or written.
    pub stamp: Option<FileStamp>,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![text_block(text)], stamp: None }
    }
}

/// A failure for the model to read. It says what to do next, and the run goes on.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    message: String,
    denied: bool,
}

impl ToolError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), denied: false }
    }

    fn denial(reason: &str) -> Self {
        let reason = reason.trim_end_matches('.');
        let message = format!("Permission denied: {reason}. Do not work around this; go on without it, and say so.");
        Self { message, denied: true }
    }
}

impl From<PathError> for ToolError {
    fn from(error: PathError) -> Self {
        match error {
            PathError::Outside(_) => Self::denial(&error.to_string()),
            PathError::LinkLoop(_) => Self::new(format!("{error}.")),
        }
    }
}

/// A call that needs someone's consent.
#[derive(Clone, Debug)]
pub struct Question {
    /// The name of the tool.
    pub tool: String,
    /// The input that it would run with.
    pub input: Value,
    /// Why it was not allowed outright.
    pub reason: String,
}

/// Consents to a call, or gives the reason why not.
pub type Asker = Arc<dyn Fn(Question) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

/// Stores a file's new content for a call. An error is for the model.
pub type SaveFile = Arc<dyn Fn(&RepoPath, &[u8], &Context) -> Result<(), String> + Send + Sync>;

/// What a call runs in. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub workspace: Workspace,
    pub policy: Arc<Policy>,
    pub redactor: Arc<Redactor>,
    /// The digest of each file when this conversation last read or wrote it, by shown path.
    pub seen: Arc<HashMap<String, String>>,
    pub asker: Option<Asker>,
    /// Stands in for the asker in `auto` mode.
    pub judge: Option<Asker>,
    pub session: Arc<Session>,
    /// The name of the subagent that made the call.
    pub subagent: Option<String>,
    /// The `parent_tool_use_id` of the conversation that made it.
    pub parent: Option<String>,
    pub call_id: String,
    pub save_file: Option<SaveFile>,
}

impl Context {
    /// Where a path from the model leads. A name that is not UTF-8 is taken as it was shown, with `\xff` escapes.
    fn resolve(&self, given: &str) -> Result<RepoPath, ToolError> {
        if let (Some(rest), Some(home)) = (given.strip_prefix("~/"), std::env::home_dir()) {
            return Ok(self.workspace.resolve(home.join(rest))?);
        }
        if given.contains("\\x")
            && let Ok(unescaped) = Vec::unescape_bytes(given).into_path_buf()
            && unescaped.to_str().is_none()
        {
            return Ok(self.workspace.resolve(unescaped)?);
        }
        Ok(self.workspace.resolve(given)?)
    }
}

/// Runs file work off the runtime's one thread.
async fn blocking<T: Send + 'static>(
    cx: &Context,
    work: impl FnOnce(&Context) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let cx = cx.clone();
    // Boxed, or each caller would get its own copy of Tokio's task code.
    let work: Box<dyn FnOnce() -> _ + Send> = Box::new(move || work(&cx));
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| ToolError::new(format!("The tool failed: {error}")))?
}
