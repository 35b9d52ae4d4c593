//! Opens a launch's session: the log, its first records and the run. From there on, every end has a receipt.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Grant, Launch, LaunchError};
use crate::agent::{Agent, Run};
use crate::api::{Client, Definitions, Money};
use crate::session::{Event, Init, LOG_VERSION, Level, LogError, Receipt, Record, Report, Session, Setup, State};
use crate::session::{System, store};

impl Launch {
    pub fn open(mut self, agent: Agent) -> Result<Arc<Run>, LaunchError> {
        let client = self.client()?;
        self.check_prices(&agent)?;
        self.check_web_tools(&agent)?;
        let (system, tools) = match self.state.setup.clone().filter(|_| !self.replaces_prompt) {
            None => (agent.system.clone(), agent.definitions()),
            Some(Setup { system, tools, .. }) => {
                // The API runs a server tool without asking, so an untrusted log may not add one.
                let safe = tools.iter().filter(|tool| tool.get("type").is_none() || agent.server_tools.contains(tool));
                (self.redactor.redact_values(&system).into_owned(), safe.cloned().collect::<Vec<_>>().into())
            }
        };
        let init = self.init(&agent.label, self.sdk_fields(&agent, &tools, &client));
        let session = self.open_session(init, system, tools)?;
        let Self { invocation, settings, workspace, redactor, .. } = self;
        Ok(Arc::new(Run {
            session,
            agent,
            client,
            workspace,
            redactor,
            models: settings.models,
            limits: settings.limits,
            cache_ttl: settings.cache_ttl,
            fallback_model: settings.fallback_model,
            judge_model: settings.judge_model,
            refusal_fallback: settings.refusal_fallback,
            started: invocation.started,
            halt: invocation.halt,
            asker: invocation.asker,
            shows_partial_messages: invocation.shows_partial_messages,
            money_released: Default::default(),
            first_reply: Default::default(),
        }))
    }

    /// Ends a job that needed no model: `lines` as progress, then a receipt with no cost, no log and no session.
    pub fn without_a_run(
        self,
        lines: impl IntoIterator<Item = String>,
        report: Report,
        changed_files: Vec<String>,
    ) -> Receipt {
        let elapsed = self.invocation.started.elapsed();
        let receipt = Receipt::new(&State::default(), None, report, &self.settings.models, elapsed);
        let receipt = Receipt { changed_files, ..receipt };
        let events = [self.init(self.job, json!({}))]
            .into_iter()
            .chain(self.warning_events())
            .chain(lines.into_iter().map(|line| Event::notice(Level::Info, line)))
            .chain([Event::Result(Box::new(receipt.clone()))]);
        for event in events {
            (self.invocation.observer)(&Record { session_id: String::new(), ..Record::new(event, &self.id) });
        }
        receipt
    }

    /// Logs `init`, the setup if it has changed, and the warnings so far.
    fn open_session(&mut self, init: Event, system: String, tools: Definitions) -> Result<Arc<Session>, LaunchError> {
        if self.keeps_a_log() && self.log.is_none() {
            let (log, contents) = store::open(&self.workspace, &self.id)?;
            if !contents.records.is_empty() {
                return Err(LogError::Busy(log.path.to_string()).into());
            }
            self.log = Some(log);
        }
        if let Some(log) = &mut self.log {
            log.append(&self.inherited)?;
            self.grant_name = self.new_grant.as_ref().map(Grant::save_or_warn).or(self.grant_name.take());
        }
        let forfeited = self.state.ledger.reserved;
        if forfeited > Money::ZERO && !self.renews_caps {
            self.warnings
                .push(format!("requests cut off by a kill may have cost {forfeited}, which counts against the cap"));
        }
        let mut arguments = self.arguments.for_log.clone();
        self.redactor.redact_json(&mut arguments, false);
        let setup = Setup { system, tools, options: json!(self.flags), arguments, grant: self.grant_name.take() };
        let setup = (self.state.setup.as_ref() != Some(&setup)).then(|| System::Setup(Box::new(setup)).into());
        let (state, observer) = (std::mem::take(&mut self.state), self.invocation.observer.clone());
        let session = Session::new(self.id.clone(), state, self.log.take(), observer);
        session.record([init].into_iter().chain(setup).chain(self.warning_events()))?;
        Ok(Arc::new(session))
    }

    fn init(&self, label: &str, fields: Value) -> Event {
        let mut environment =
            serde_json::Map::from_iter([("cwd".into(), self.workspace.root().to_string_lossy().into())]);
        environment
            .extend(fields.as_object().cloned().unwrap_or_default().into_iter().filter(|(_, value)| !value.is_null()));
        let (job, label) = (self.job.to_owned(), label.to_owned());
        let init = Init { log_version: LOG_VERSION, job, label, renews_caps: self.renews_caps, environment };
        System::Init(Box::new(init)).into()
    }

    fn warning_events(&self) -> impl Iterator<Item = Event> {
        self.warnings.iter().map(|warning| Event::notice(Level::Warning, self.redactor.redact(warning)))
    }

    /// The fields of the Agent SDK's `init`.
    fn sdk_fields(&self, agent: &Agent, tools: &[Value], client: &Client) -> Value {
        let sdk_name = |tool: &Value| match tool["name"].as_str() {
            Some("web_search") => json!("WebSearch"),
            Some("web_fetch") => json!("WebFetch"),
            _ => tool["name"].clone(),
        };
        json!({
            "model": agent.model.id,
            "provider": client.provider(),
            "effort": agent.effort,
            "permissionMode": agent.policy.mode(),
            "tools": tools.iter().map(sdk_name).collect::<Value>(),
            "agents": agent.subagents.iter().map(|subagent| subagent.agent.label.as_str()).collect::<Value>(),
            "mcp_servers": self.mcp_servers,
            "apiKeySource": client.key_source(),
            "almanac_version": env!("CARGO_PKG_VERSION"),
            "claude_code_version": concat!("almanac/", env!("CARGO_PKG_VERSION")),
            "output_style": "default",
            "slash_commands": [],
            "skills": [],
            "plugins": [],
        })
    }
}
