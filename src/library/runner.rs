//! The builder: `almanac run`, flag for flag.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::Value;

use super::{Permission, PermissionRequest, Records, Tool};
use crate::api::Money;
use crate::jobs::run::Task;
use crate::launch::{Invocation, LaunchError};
use crate::session::Record;
use crate::tools::Question;

/// Sets up one run. What is left unset comes from the environment and the config files, as for `almanac run`.
/// With nothing set the agent can only read. A bad value is reported when the run starts.
#[must_use]
pub struct Runner {
    invocation: Invocation,
    task: Task,
    mistake: Option<String>,
}

impl Runner {
    /// A run with this prompt, in the current folder.
    pub fn new(prompt: impl Into<String>) -> Self {
        let invocation = Invocation { prompt: Some(prompt.into()), ..Invocation::new(".".into()) };
        Self { invocation, task: Task::default(), mistake: None }
    }

    /// Works in the repository that holds this folder.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.invocation.folder = folder.into();
        self
    }

    /// `anthropic`, `bedrock`, `vertex`, `foundry` or `openai`.
    pub fn provider(mut self, name: &str) -> Self {
        self.invocation.options.provider = self.note(name.parse());
        self
    }

    /// Instead of `ANTHROPIC_API_KEY`, or of the key for the [`Self::provider`] given.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.invocation.api_key = Some(key.into().into());
        self
    }

    /// Instead of `ANTHROPIC_BASE_URL`, or of another provider's address.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.invocation.base_url = Some(url.into());
        self
    }

    /// `opus`, `sonnet`, `haiku` or a full ID.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.invocation.options.model = Some(model.into());
        self
    }

    /// Replaces the system prompt.
    pub fn system_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.task.system_prompt = Some(prompt.into());
        self
    }

    /// The built-in tools to offer, such as `["Read", "Grep", "Bash"]`.
    pub fn builtin_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.task.tools = vec![names.into_iter().map(Into::into).collect::<Vec<_>>().join(",")];
        self
    }

    /// Adds a tool of your own.
    pub fn tool(mut self, tool: Tool) -> Self {
        let added = tool.add_to(&mut self.invocation.tools);
        self.note(added);
        self
    }

    /// Allows calls that match a rule such as `Edit(docs/**)`, without asking.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.task.allowed_tools.push(rule.into());
        self
    }

    /// Denies calls that match a rule, whatever else allows them.
    pub fn deny(mut self, rule: impl Into<String>) -> Self {
        self.task.disallowed_tools.push(rule.into());
        self
    }

    /// `default`, `dontAsk`, `acceptEdits`, `plan`, `auto` or `bypassPermissions`.
    pub fn permission_mode(mut self, mode: &str) -> Self {
        self.task.permission_mode = self.note(mode.parse());
        self
    }

    /// Decides the calls that no hook, rule or mode does. Without it they are denied.
    pub fn on_permission<F: Future<Output = Permission> + Send + 'static>(
        mut self,
        decide: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
    ) -> Self {
        self.invocation.asker = Some(Arc::new(move |Question { tool, input, reason }| {
            let as_consent = |answer| match answer {
                Permission::Allow => Ok(()),
                Permission::Deny(reason) => Err(reason),
            };
            decide(PermissionRequest { tool, input, reason }).map(as_consent).boxed()
        }));
        self
    }

    /// The answer must match this JSON schema.
    pub fn json_schema(mut self, schema: Value) -> Self {
        self.task.json_schema = Some(schema);
        self
    }

    /// Stops after this many replies.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.invocation.options.max_turns = self.note(NonZeroU32::new(turns).ok_or("max_turns must be above zero"));
        self
    }

    /// Stops before spending more than this.
    pub fn max_budget_usd(mut self, dollars: f64) -> Self {
        self.invocation.options.max_budget_usd = self.note(Money::from_dollars(dollars));
        self
    }

    /// Stops after this long.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.invocation.options.timeout = self.note(limit.as_secs_f64().to_string().parse());
        self
    }

    /// Names the session. If it exists it is resumed, so a retry pays for nothing twice.
    pub fn session_id(mut self, key: &str) -> Self {
        self.invocation.selection.session_id = self.note(key.parse());
        self
    }

    /// Makes the prompt a follow-up in an earlier session. Give its in-process tools again.
    pub fn resume(mut self, session: impl Into<String>) -> Self {
        self.invocation.selection.resume = Some(session.into());
        self
    }

    /// Writes no log. The run cannot be resumed.
    pub fn without_log(mut self) -> Self {
        self.invocation.selection.no_session_persistence = true;
        self
    }

    /// The run, which begins when its first record is asked for.
    pub fn start(self) -> Records {
        let Self { invocation, task, mistake } = self;
        Records::of(invocation, Record::is_streamed, |invocation| match mistake {
            Some(mistake) => Box::pin(std::future::ready(Err(LaunchError::Usage(mistake)))),
            None => Box::pin(crate::library::execute(invocation, task)),
        })
    }

    fn note<T>(&mut self, value: Result<T, impl ToString>) -> Option<T> {
        value.map_err(|error| self.mistake.get_or_insert(error.to_string())).ok()
    }
}
