//! A job's handle on one invocation: open it, give the agent work, and close it with a receipt.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::subagent::AgentTool;
use super::turn::Thread;
use super::{Agent, Runtime, Services};
use crate::api::{Credential, Message, Request};
use crate::session::{Event, Init, LOG_VERSION, Level, Origin, Receipt, Report, Session, Setup, Stop, System};

/// What the first records of an invocation say.
pub struct Opening {
    pub job: String,
    /// Its system prompt and tools are filled in from the agent, or from the log.
    pub setup: Setup,
    /// Whether the agent's prompt and tools replace the logged ones, at the price of the cache.
    pub replaces_prompt: bool,
    pub renews_caps: bool,
    /// `{name, status}` for each MCP server.
    pub mcp_servers: Value,
    pub warnings: Vec<String>,
}

pub struct Run {
    pub runtime: Arc<Runtime>,
    agent: Agent,
    definitions: Vec<Value>,
}

impl Run {
    pub fn open(services: Services, session: Session, mut agent: Agent, opening: Opening) -> Result<Self, Stop> {
        let logged = session.state.setup.clone();
        let runtime = Arc::new(Runtime::new(services, session));
        if !agent.subagents.is_empty() {
            agent.tools.add(AgentTool { runtime: runtime.clone(), subagents: agent.subagents.clone() });
        }
        let mut definitions = agent.definitions();
        if let Some(logged) = logged.clone().filter(|_| !opening.replaces_prompt) {
            agent.system = logged.system;
            definitions = logged.tools;
            // The API runs a server tool without asking, so a log's word for one is not enough.
            definitions.retain(|tool| tool.get("type").is_none() || agent.server_tools.contains(tool));
        }
        agent.system = runtime.services.redactor.redact_values(&agent.system).into_owned();
        let run = Self { runtime, agent, definitions };
        let environment = run.environment(opening.mcp_servers);
        let label = run.agent.label.clone();
        let init =
            Init { log_version: LOG_VERSION, job: opening.job, label, renews_caps: opening.renews_caps, environment };
        let mut setup = Setup { system: run.agent.system.clone(), tools: run.definitions.clone(), ..opening.setup };
        run.runtime.redact(&mut setup.arguments, false);
        let setup =
            Some(setup).filter(|setup| Some(setup) != logged.as_ref()).map(|setup| System::Setup(Box::new(setup)));
        let redactor = &run.runtime.services.redactor;
        let warnings = opening.warnings.iter().map(|warning| Event::notice(Level::Warning, redactor.redact(warning)));
        run.runtime.record([System::Init(Box::new(init))].into_iter().chain(setup).map(Event::from).chain(warnings))?;
        run.thread().abandon_calls("the process ended")?;
        Ok(run)
    }

    /// Begins a fresh conversation. `with` is logged in the same write, so that both are there or neither.
    pub fn begin(&self, content: Vec<Value>, with: impl IntoIterator<Item = Event>) -> Result<(), Stop> {
        self.runtime.record([self.prompt(Origin::Task, content)].into_iter().chain(with))
    }

    /// Adds the user's words to the conversation so far.
    pub fn follow_up(&self, content: Vec<Value>) -> Result<(), Stop> {
        self.runtime.record([self.prompt(Origin::FollowUp, content)])
    }

    pub fn has_task(&self) -> bool {
        !self.runtime.session().state.main.messages.is_empty()
    }

    /// Runs the agent until it has finished and its work has been checked.
    pub async fn converse(&self) -> Result<Report, Stop> {
        if !self.has_task() {
            return Err(Stop::failed("this session ended before its task was logged; give the command again"));
        }
        self.thread().converse().await
    }

    /// For a job that succeeds although its agent was told to wrap up.
    pub fn warn_if_hurried(&self) -> Result<(), Stop> {
        const HURRIED: &str = "the agent was told to wrap up near a limit, so it may have left work undone";
        let was_hurried = self.runtime.session().state.main.told_to_wrap_up;
        self.runtime.record(was_hurried.then(|| Event::notice(Level::Warning, HURRIED)))
    }

    /// A request with the agent's model, prompt, tools and schema, for [`Runtime::request`].
    pub fn request(&self, messages: Vec<Message>) -> Request {
        self.thread().request(messages)
    }

    /// Logs the `result` record. `stop` is `None` when the work is done.
    pub fn finish(&self, stop: Option<Stop>, report: Report) -> Receipt {
        let Services { models, started, redactor, .. } = &self.runtime.services;
        let mut session = self.runtime.session();
        let mut receipt = Receipt::new(&session.state, stop.as_ref(), report, models, started.elapsed());
        for message in receipt.errors.iter_mut().chain(&mut receipt.report.problems) {
            *message = redactor.redact(message).into_owned();
        }
        if let Err(error) = session.record([Event::Result(Box::new(receipt.clone()))]) {
            session.show(Event::notice(Level::Warning, error.to_string()));
        }
        receipt
    }

    fn prompt(&self, origin: Origin, mut content: Vec<Value>) -> Event {
        for block in &mut content {
            let pointer = if block["source"]["type"] == "text" { "/source/data" } else { "/text" };
            if let Some(text) = block.pointer_mut(pointer) {
                self.runtime.redact(text, true);
            }
        }
        content.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
        Event::prompt(origin, content, None)
    }

    fn thread(&self) -> Thread<'_> {
        let max_turns = self.runtime.services.limits.turns;
        Thread { runtime: &self.runtime, agent: &self.agent, definitions: &self.definitions, parent: None, max_turns }
    }

    /// The fields of the Agent SDK's `init`.
    fn environment(&self, mcp_servers: Value) -> Map<String, Value> {
        let (services, agent) = (&self.runtime.services, &self.agent);
        let key_source = match services.client.endpoint.credential {
            Credential::ApiKey(_) => "ANTHROPIC_API_KEY",
            Credential::Bearer(_) => "none",
        };
        let sdk_name = |tool: &Value| match tool["name"].as_str() {
            Some("web_search") => json!("WebSearch"),
            Some("web_fetch") => json!("WebFetch"),
            _ => tool["name"].clone(),
        };
        let fields = [
            ("cwd", json!(services.workspace.root().to_string_lossy())),
            ("model", json!(agent.model.id)),
            ("effort", json!(agent.effort)),
            ("permissionMode", json!(agent.policy.mode())),
            ("tools", self.definitions.iter().map(sdk_name).collect()),
            ("agents", agent.subagents.iter().map(|subagent| subagent.agent.label.as_str()).collect()),
            ("mcp_servers", mcp_servers),
            ("apiKeySource", json!(key_source)),
            ("almanac_version", json!(env!("CARGO_PKG_VERSION"))),
            ("claude_code_version", json!(concat!("almanac/", env!("CARGO_PKG_VERSION")))),
            ("output_style", json!("default")),
            ("slash_commands", json!([])),
            ("skills", json!([])),
            ("plugins", json!([])),
        ];
        fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value)).collect()
    }
}
