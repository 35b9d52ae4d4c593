//! How every job starts or resumes: [`find_session`], then [`start`], which hands the job a [`Launch`] to open.

mod agent;
mod arguments;
pub mod config;
mod connection;
mod grant;
mod invocation;
mod open;
mod options;
mod selection;
mod settings;
mod start;

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::arguments::Arguments;
pub use self::connection::Connection;
pub use self::grant::Grant;
pub use self::invocation::Invocation;
pub use self::options::{Options, Wait, absolute_path, json_argument, typed};
pub use self::selection::{FoundSession, Selection, find_session, records_of, workspace_at};
pub use self::settings::{Defaults, Settings, narrower};
pub use self::start::start;
use crate::api::{Client, Credential, Feature, Provider};
use crate::session::{Event, Level, Log, LogError, Receipt, Record, SessionId, State, Stop};
use crate::workspace::{Redactor, Workspace};

/// Why a run could not begin. Once it has begun, it ends with a receipt instead.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error(
        "ANTHROPIC_API_KEY is required for almanac {0}.\nexport ANTHROPIC_API_KEY=sk-ant-...\nMake a key at {url}\n\
         ALMANAC_API_KEY works too, and other programs do not read it.{hint}",
        hint = without_a_key(.0),
        url = Self::KEYS_URL
    )]
    NoCredential(&'static str),
    #[error("OPENAI_API_KEY is required for almanac {0} on openai.\nexport OPENAI_API_KEY=sk-...{hint}", hint = without_a_key(.0))]
    NoOpenaiKey(&'static str),
    /// The command line itself is wrong.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Log(#[from] LogError),
}

/// The line that tells of `almanac task`, for the jobs that it can do.
fn without_a_key(job: &str) -> String {
    match job {
        "bootstrap" | "capture" | "refresh" => {
            format!(
                "\nWith no key, your coding agent can do it: run `almanac setup`, or tell it to run `almanac task {job}` \
                 with any arguments that say what to work on"
            )
        }
        _ => String::new(),
    }
}

impl LaunchError {
    pub const KEYS_URL: &str = "https://platform.claude.com/settings/keys";

    pub fn failed(error: impl ToString) -> Self {
        Self::Failed(error.to_string())
    }
}

/// A command's own arguments, and its work. They are logged, and a resume fills in those it does not repeat:
/// a field counts as given unless it is null, false or an empty list.
pub trait Job: Clone + Default + Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;
    const DEFAULTS: Defaults;
    /// The fields, with their flags, that say what a session is about. A retry under its key may not change them.
    const IDENTITY_FLAGS: &'static [(&'static str, &'static str)] = &[];
    /// Whether it may read the rest of the git repository when its root is one package of that.
    const READS_SIBLINGS: bool = false;

    /// The arguments that are safe to take from an untrusted log: none that widens a permission, starts a
    /// program or names a file outside the workspace. The rest are remembered in a [`Grant`].
    fn without_privileged_args(self, _workspace: &Workspace) -> Self {
        self
    }

    /// Whether a resume without a follow-up has only the receipt to show again.
    fn is_finished(state: &State) -> bool {
        state.receipt.as_ref().is_some_and(|receipt| !receipt.is_error)
    }

    /// Does the work, fresh or resumed. The receipt comes from the run that [`Launch::open`] gives, or from [`Launch::without_a_run`].
    fn run(self, launch: Launch) -> impl Future<Output = Result<Receipt, LaunchError>> + Send;
}

/// An invocation whose session is found and whose settings are settled. It has changed no file yet.
pub struct Launch {
    pub invocation: Invocation,
    pub workspace: Workspace,
    pub settings: Settings,
    /// The session so far; empty when it is new.
    pub state: State,
    /// The user's prompt, question or follow-up, unless a retry finds it already logged.
    pub prompt: Option<String>,
    pub redactor: Arc<Redactor>,
    pub arguments: Arguments,
    /// Logged when the session opens.
    pub warnings: Vec<String>,
    /// Whether the agent's system prompt and tools replace the logged ones, at the price of the cache.
    pub replaces_prompt: bool,
    /// `{name, status}` for each MCP server.
    pub mcp_servers: Value,
    job: &'static str,
    /// The shared flags, given now or remembered.
    flags: Options,
    id: SessionId,
    log: Option<Log>,
    /// Records from a fork's parent or an imported log, to be copied into the session's own.
    inherited: Vec<Record>,
    /// Whether the caps count from this invocation.
    renews_caps: bool,
    /// The name of the session's grant, or a new grant to save when the session opens.
    grant_name: Option<String>,
    new_grant: Option<Grant>,
}

impl Launch {
    /// Whether the session's conversation has begun, in an earlier invocation.
    pub fn has_task(&self) -> bool {
        !self.state.main.messages.is_empty()
    }

    pub fn session_id(&self) -> &SessionId {
        &self.id
    }

    /// Whether the session can be resumed.
    pub fn keeps_a_log(&self) -> bool {
        !self.invocation.selection.no_session_persistence
    }

    /// Call it before touching any file; [`Launch::open`] calls it too.
    pub fn client(&self) -> Result<Client, LaunchError> {
        let endpoint = self.settings.endpoint().map_err(LaunchError::Failed)?.ok_or(match self.provider() {
            Provider::Openai => LaunchError::NoOpenaiKey(self.job),
            _ => LaunchError::NoCredential(self.job),
        })?;
        if self.settings.refusal_fallback {
            self.require(Feature::RefusalFallback, "--refusal-fallback")?;
        }
        Client::new(endpoint, self.redactor.clone()).map_err(LaunchError::failed)
    }

    pub fn provider(&self) -> Provider {
        self.settings.connection.provider
    }

    /// Refuses `option` if it needs a feature that the provider lacks.
    pub fn require(&self, feature: Feature, option: &str) -> Result<(), LaunchError> {
        let provider = self.provider();
        let refusal = || LaunchError::Usage(format!("{option} is not available on {provider}; leave it out"));
        provider.has(feature).then_some(()).ok_or_else(refusal)
    }

    /// For a job that will send no request. With no credential it then runs all the same, and logs nothing.
    pub fn waive_credential(&mut self) {
        if self.settings.connection.credential.is_none() {
            self.settings.connection.credential = Some(Credential::NotNeeded);
            self.invocation.selection.no_session_persistence = true;
        }
    }

    /// Shows a warning that cannot wait for the session to open. It is not logged.
    pub fn warn_now(&self, message: &str) {
        (self.invocation.observer)(&Record::new(Event::notice(Level::Warning, message), &self.id));
    }

    /// Waits for `work` before the session opens, but not past a signal or the time limit.
    pub async fn unless_halted<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        self.invocation.halt.race(work, self.invocation.started, self.settings.limits.time).await
    }
}
