//! One invocation of a job: its session, client, limits and main agent, which all of its conversations share.

use std::sync::{Arc, MutexGuard};

use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::turn::Thread;
use super::{Agent, Halt, Limits};
use crate::api::{CacheTtl, Client, Definitions, Message, Model, Models, Request};
use crate::session::{Event, Limit, Origin, Receipt, Report, Session, Setup, State, Stop, System};
use crate::tools::Asker;
use crate::workspace::{Redactor, Workspace};

pub struct Run {
    pub session: Arc<Session>,
    /// The system prompt and tool definitions that are sent for it are the logged ones.
    pub agent: Agent,
    pub client: Client,
    pub models: Models,
    pub workspace: Workspace,
    pub redactor: Arc<Redactor>,
    pub limits: Limits,
    /// When the time limit began to run.
    pub started: Instant,
    pub halt: Halt,
    pub asker: Option<Asker>,
    pub cache_ttl: CacheTtl,
    /// Takes over a request that its own model is too busy for.
    pub fallback_model: Option<Model>,
    pub judge_model: Model,
    pub refusal_fallback: bool,
    pub shows_partial_messages: bool,
    /// Wakes the requests that wait for another's reservation to end.
    pub money_released: Notify,
    /// Cancelled once any reply has begun, and so the API has cached that request's prompt.
    pub first_reply: CancellationToken,
}

impl Run {
    /// Hold it briefly: never across an `await` or a call of [`Self::record`].
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.session.state()
    }

    /// Logs `events` in one write. A log that cannot be written halts the run: nothing is bought unrecorded.
    pub fn record(&self, events: impl IntoIterator<Item = Event>) -> Result<(), Stop> {
        self.session.record(events).map_err(|error| self.halt.trigger(error.into()))
    }

    /// Why no more work may start, if that is so.
    pub fn halted(&self) -> Option<Stop> {
        match self.limits.time {
            Some(limit) if self.started.elapsed() >= limit => Some(self.halt.trigger(Stop::At(Limit::Time(limit)))),
            _ => self.halt.reason(),
        }
    }

    /// Does `work`, or drops it at a signal, at the time limit, or when another agent reaches the dollar cap.
    pub async fn unless_halted<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        match self.halted() {
            Some(stop) => Err(stop),
            None => self.halt.race(work, self.started, self.limits.time).await,
        }
    }

    /// Whether the main conversation has begun.
    pub fn has_task(&self) -> bool {
        !self.state().main.messages.is_empty()
    }

    /// The main agent on the main conversation.
    pub fn main(self: &Arc<Self>) -> Thread<'_> {
        Thread::with_logged_prompt(self, None)
    }

    /// Replaces the logged system prompt and tools with the agent's, for a conversation that has had no reply.
    pub fn log_current_prompt(&self) -> Result<(), Stop> {
        let logged = self.state().setup.clone().unwrap_or_default();
        let current = Setup { system: self.agent.system.clone(), tools: self.agent.definitions(), ..logged.clone() };
        self.record((current != logged).then(|| System::Setup(Box::new(current)).into()))
    }

    /// Gives the main agent the user's prompt: as its task or, if it has one, as a follow-up.
    pub fn prompt(self: &Arc<Self>, mut content: Vec<Value>) -> Result<(), Stop> {
        for block in &mut content {
            let pointer = if block["source"]["type"] == "text" { "/source/data" } else { "/text" };
            if let Some(text) = block.pointer_mut(pointer) {
                self.redactor.redact_json(text, true);
            }
        }
        content.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
        let origin = if self.has_task() { Origin::FollowUp } else { Origin::Task };
        self.main().add_prompt(origin, content)
    }

    /// A request with the main agent's model, prompt, tools and schema, for [`Self::send`].
    pub fn request(&self, messages: Vec<Message>) -> Request {
        let setup = self.state().setup.clone().unwrap_or_default();
        self.request_for(&self.agent, &setup.system, setup.tools, messages)
    }

    pub(super) fn request_for(
        &self,
        agent: &Agent,
        system: &str,
        tools: Definitions,
        messages: Vec<Message>,
    ) -> Request {
        Request {
            tools,
            effort: agent.effort,
            format: agent.schema.as_ref().and_then(|schema| schema.for_api.clone()),
            cache_ttl: self.cache_ttl,
            cache_system: agent.caches,
            cache_history: agent.caches,
            refusal_fallback: self.refusal_fallback,
            ..Request::new(&agent.model, system, messages)
        }
    }

    /// Logs the `result` record. `stop` is `None` when the work is done.
    pub fn finish(&self, stop: Option<Stop>, report: Report) -> Receipt {
        let receipt = Receipt::new(&self.state(), stop.as_ref(), report, &self.models, self.started.elapsed());
        self.session.finish(receipt, &self.redactor)
    }
}
