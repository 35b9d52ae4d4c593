//! The loop, for the main agent and for subagents alike.

use std::sync::Arc;

use serde_json::Value;

use super::step::{self, Gauges, Step};
use super::{Agent, Run};
use crate::api::{Definitions, Message, Money, Reply, Request, StopReason, text_block};
use crate::session::{
    Conversation, Event, Failure, Level, Limit, Origin, Purpose, Report, Stop, System, without_thinking,
};
use crate::tools::Toolbox;
use crate::workspace::text::abridge;

const MAX_HANDBACKS: u32 = 2;
/// A conversation with a budget of its own may finish what it began up to this multiple of it.
const MAX_OVERSPEND: f64 = 1.5;
const MAX_PROBLEMS_SHOWN: usize = 40;

/// One agent at work on one conversation.
pub struct Thread<'a> {
    pub(super) run: &'a Arc<Run>,
    pub(super) agent: &'a Agent,
    pub(super) tools: Toolbox,
    /// The conversation's `parent_tool_use_id`; `None` for the main one.
    pub(super) parent: Option<&'a str>,
    system: String,
    definitions: Definitions,
    max_turns: u32,
    /// What this conversation should spend. It is told to wrap up near that, and stopped well past it.
    budget: Option<Money>,
}

impl<'a> Thread<'a> {
    pub fn new(run: &'a Arc<Run>, agent: &'a Agent, parent: Option<&'a str>, max_turns: u32) -> Self {
        let (tools, definitions) = (agent.toolbox(Arc::downgrade(run)), agent.definitions());
        Self { run, agent, tools, parent, system: agent.system.clone(), definitions, max_turns, budget: None }
    }

    /// The main agent, with the system prompt and tool definitions in the log, so that a resume sends the same bytes.
    pub fn with_logged_prompt(run: &'a Arc<Run>, parent: Option<&'a str>) -> Self {
        let (agent, setup) = (&run.agent, run.state().setup.clone().unwrap_or_default());
        let tools = agent.toolbox(Arc::downgrade(run));
        let (system, definitions) = (setup.system, setup.tools);
        Self { run, agent, tools, parent, system, definitions, max_turns: run.limits.turns, budget: None }
    }

    pub fn with_budget(self, budget: Option<Money>) -> Self {
        Self { budget, ..self }
    }

    /// Whether it has a conversation or a budget of its own, and so can stop while the run goes on.
    pub fn is_one_of_many(&self) -> bool {
        self.parent.is_some() || self.budget.is_some()
    }

    /// Runs the agent until it has finished.
    pub async fn converse(&self) -> Result<Report, Stop> {
        if self.with(|conversation| conversation.messages.is_empty()) {
            return Err(Stop::failed("this session ended before its task was logged; give the command again"));
        }
        self.recover_calls()?;
        loop {
            let gauges = self.gauges();
            match self.with(|conversation| step::next(conversation, &gauges, self.agent.must_finish)) {
                Step::Ask => self.ask().await?,
                Step::Call(calls) => self.call(&calls).await?,
                Step::Tell(origin, text) => self.tell(origin, text)?,
                Step::Compact => self.compact(None).await?,
                Step::Stop(stop) => return Err(stop),
                Step::Close => {
                    if let Some(report) = self.close()? {
                        return Ok(report);
                    }
                }
            }
        }
    }

    pub fn with<T>(&self, look: impl FnOnce(&Conversation) -> T) -> T {
        look(self.run.state().conversation(self.parent).unwrap_or(&Conversation::default()))
    }

    /// Adds a message of almanac's own to the conversation.
    pub fn tell(&self, origin: Origin, text: &str) -> Result<(), Stop> {
        self.add_prompt(origin, vec![text_block(self.run.redactor.redact(text))])
    }

    pub(super) fn add_prompt(&self, origin: Origin, content: Vec<Value>) -> Result<(), Stop> {
        // Nothing may come between a call and its result.
        self.abandon_calls("the process ended")?;
        self.run.record([Event::prompt(origin, content, self.parent)])
    }

    pub(super) fn request(&self, messages: Vec<Message>) -> Request {
        self.run.request_for(self.agent, &self.system, self.definitions.clone(), messages)
    }

    pub(super) fn prompt_tokens(&self) -> u64 {
        let estimate = || self.request(self.with(|conversation| conversation.messages.clone())).prompt_tokens();
        self.with(Conversation::estimated_tokens).unwrap_or_else(estimate)
    }

    fn gauges(&self) -> Gauges {
        let (limits, spent) = (self.run.limits, self.run.state().capped_spending());
        let turns = match self.parent {
            None => self.run.state().capped_turns(),
            Some(_) => self.with(Conversation::capped_turns),
        };
        let own = self.budget.map(|budget| (budget, self.with(|conversation| conversation.spent)));
        let money = own
            .or(limits.dollars.zip(Some(spent)))
            .map(|(cap, spent)| (Limit::Dollars(cap), spent.dollars() / cap.dollars()));
        let time = limits.time.map(|limit| (Limit::Time(limit), self.run.started.elapsed().div_duration_f64(limit)));
        let window_share = self.prompt_tokens() as f64 / self.agent.model.window as f64;
        let overspent =
            money.filter(|(_, share)| self.budget.is_some() && *share > MAX_OVERSPEND).map(|(limit, _)| limit);
        Gauges {
            turns,
            max_turns: self.max_turns,
            shares: money.into_iter().chain(time).collect(),
            overspent,
            window_share,
        }
    }

    async fn ask(&self) -> Result<(), Stop> {
        let (messages, cuts) = self.with(|conversation| (conversation.messages.clone(), conversation.cuts_in_a_row));
        let has_thinking = |message: &Message| message.content.iter().any(|block| block.is_thinking());
        let mut request = self.request(messages);
        request.max_tokens = (request.max_tokens << cuts.min(2)).min(request.model.max_output);
        let prompt_tokens = request.most_tokens(self.with(Conversation::counted_tokens));
        let mut paid = match self.run.send(request, prompt_tokens, self.parent).await? {
            Ok(paid) => paid,
            Err(error) if error.prompt_overflow().is_some() && self.with(Conversation::has_replies) => {
                return self.compact(Some(&error)).await;
            }
            Err(error) if error.rejects_thinking() && self.with(|now| now.messages.iter().any(has_thinking)) => {
                let messages = self.with(|conversation| without_thinking(&conversation.messages));
                return self.run.record([
                    Event::notice(Level::Warning, "the API refused the model's earlier thinking; going on without it"),
                    System::History { messages, parent_tool_use_id: self.parent.map(str::to_owned) }.into(),
                ]);
            }
            Err(error) => return Err(error.into()),
        };
        let reply = std::mem::take(&mut paid.reply);
        let stop = match reply.stop_reason {
            Some(StopReason::Refusal) => Some(Stop::Failed(Failure::Model, reply.refusal())),
            Some(StopReason::MaxTokens) if paid.shortened => Some(self.run.stop_at_budget(self.parent)),
            _ => None,
        };
        let blocks = Event::blocks_of(self.fit_for_history(reply), self.parent);
        self.run.record(blocks.into_iter().chain([paid.bill(Purpose::Turn)]))?;
        stop.map_or(Ok(()), Err)
    }

    /// The reply without secrets, or without content if none of it may be used.
    fn fit_for_history(&self, mut reply: Reply) -> Reply {
        let usable = match &reply.stop_reason {
            Some(StopReason::MaxTokens) => {
                !reply.text().trim().is_empty() && !reply.content.iter().any(|block| block["type"] == "tool_use")
            }
            Some(StopReason::EndTurn | StopReason::StopSequence | StopReason::ToolUse) => true,
            Some(StopReason::PauseTurn | StopReason::Compaction) => true,
            Some(StopReason::Refusal | StopReason::SchemaEnforcementFailed | StopReason::Other(_)) => false,
            Some(StopReason::ModelContextWindowExceeded) | None => false,
        };
        if !usable {
            reply.content.clear();
        }
        reply.make_replayable();
        for block in &mut reply.content {
            let key = if block["type"] == "tool_use" { "input" } else { "text" };
            if let Some(written) = block.get_mut(key) {
                self.run.redactor.redact_json(written, self.agent.redacts_replies);
            }
        }
        reply
    }

    /// The report, or `None` if the answer went back to the model for not matching its schema.
    fn close(&self) -> Result<Option<Report>, Stop> {
        let (answer, ended_by) = self.with(|conversation| (conversation.answer.clone(), conversation.ended_by.clone()));
        let parsed = match ended_by {
            Some(StopReason::SchemaEnforcementFailed) => Err(vec!["the reply broke the required format".to_owned()]),
            _ => self.agent.schema.as_ref().map(|schema| schema.parse(&answer)).transpose(),
        };
        match parsed {
            Ok(structured_output) => {
                let result = Some(structured_output.as_ref().map_or(answer, Value::to_string));
                Ok(Some(Report { result, structured_output, ..Report::default() }))
            }
            Err(schema_errors) if self.with(|conversation| conversation.checks < MAX_HANDBACKS) => {
                self.hand_back(&schema_errors, "give the whole answer again, as JSON alone").map(|()| None)
            }
            Err(schema_errors) => {
                let errors = abridge(&schema_errors.join("; "), 1000).into_owned();
                Err(Stop::Failed(
                    Failure::StructuredOutput,
                    format!("the answer still does not match the schema: {errors}"),
                ))
            }
        }
    }

    /// Whether the model may be asked once more to fix its work.
    pub fn can_repair(&self) -> bool {
        let gauges = self.gauges();
        gauges.turns < gauges.max_turns && self.with(|conversation| conversation.checks < MAX_HANDBACKS)
    }

    /// Asks the model to fix `problems`. `then` is what it should do next.
    pub fn hand_back(&self, problems: &[String], then: &str) -> Result<(), Stop> {
        let list: String = problems.iter().take(MAX_PROBLEMS_SHOWN).map(|problem| format!("\n- {problem}")).collect();
        self.tell(Origin::Check, &format!("An automatic check found problems. Fix them, then {then}.{list}"))
    }

    /// The limit that made the model wrap up, if its last reply was a wrap-up.
    pub fn wrapped_up_at(&self) -> Option<Limit> {
        self.gauges().near_limit().filter(|_| self.with(|conversation| conversation.is_wrapping_up))
    }
}
