//! The loop, for the main agent and for subagents alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::step::{self, Gauges, Step};
use super::{Agent, Runtime, judge};
use crate::api::{Call, INVALID_INPUT, Message, Reply, Request, StopReason, text_block};
use crate::session::{
    Conversation, Event, Failure, Level, Origin, PromptSize, Purpose, Report, Stop, System, spoken, without_thinking,
};
use crate::tools::{CallResult, Context};
use crate::workspace::text::abridge;

const MAX_HANDBACKS: u32 = 2;
const MAX_PARALLEL_CALLS: usize = 8;
const MAX_PROBLEMS_SHOWN: usize = 40;
const PARTIAL_REPORT_BYTES: usize = 8000;

/// One agent at work on one conversation.
pub struct Thread<'a> {
    pub runtime: &'a Arc<Runtime>,
    pub agent: &'a Agent,
    /// The tool definitions as they were logged.
    pub definitions: &'a [Value],
    /// The Agent call that this thread answers; `None` for the main loop.
    pub parent: Option<&'a str>,
    pub max_turns: u32,
}

impl Thread<'_> {
    pub async fn converse(&self) -> Result<Report, Stop> {
        loop {
            let gauges = self.gauges();
            match self.with(|conversation| step::next(conversation, &gauges)) {
                Step::Ask => self.ask().await?,
                Step::Call(calls) => self.call(&calls).await?,
                Step::Tell(origin, words) => self.tell(origin, words)?,
                Step::Compact => self.compact(None).await?,
                Step::Stop(stop) => return Err(stop),
                Step::Close => {
                    if let Some(report) = self.close(gauges.turns < gauges.max_turns)? {
                        return Ok(report);
                    }
                }
            }
        }
    }

    pub(super) fn with<T>(&self, look: impl FnOnce(&Conversation) -> T) -> T {
        look(self.runtime.session().state.conversation(self.parent).unwrap_or(&Conversation::default()))
    }

    pub(super) fn request(&self, messages: Vec<Message>) -> Request {
        Request {
            tools: self.definitions.to_vec(),
            effort: self.agent.effort,
            format: self.agent.schema.as_ref().and_then(|schema| schema.for_api.clone()),
            cache_ttl: self.runtime.services.cache_ttl,
            cache_system: self.agent.caches,
            cache_history: self.agent.caches,
            refusal_fallback: self.runtime.services.refusal_fallback,
            ..Request::new(&self.agent.model, &self.agent.system, messages)
        }
    }

    pub(super) fn measured_size(&self) -> Option<PromptSize> {
        self.with(|conversation| conversation.prompt_size(self.runtime.services.cache_ttl))
    }

    pub(super) fn prompt_tokens(&self) -> u64 {
        let estimate = || self.request(self.with(|conversation| conversation.messages.clone())).prompt_tokens();
        self.measured_size().map_or_else(estimate, |size| size.tokens)
    }

    fn gauges(&self) -> Gauges {
        let (limits, started) = (self.runtime.services.limits, self.runtime.services.started);
        let turns = match self.parent {
            None => self.runtime.session().state.capped_turns(),
            Some(_) => self.with(|conversation| conversation.turns),
        };
        let spent = self.runtime.session().state.capped_spending();
        let money = limits.dollars.map_or(0.0, |cap| spent.dollars() / cap.dollars());
        let time = limits.time.map_or(0.0, |limit| started.elapsed().div_duration_f64(limit));
        let window_share = self.prompt_tokens() as f64 / self.agent.model.window as f64;
        Gauges { turns, max_turns: self.max_turns, cap_share: money.max(time), window_share }
    }

    fn tell(&self, origin: Origin, words: &str) -> Result<(), Stop> {
        let words = self.runtime.services.redactor.redact(words);
        self.runtime.record([Event::prompt(origin, vec![text_block(words)], self.parent)])
    }

    async fn ask(&self) -> Result<(), Stop> {
        let (messages, cuts) = self.with(|conversation| (conversation.messages.clone(), conversation.cuts_in_a_row));
        let has_thinking = |message: &Message| message.content.iter().any(|block| block.is_thinking());
        let mut request = self.request(messages);
        request.max_tokens = (request.max_tokens << cuts.min(2)).min(request.model.max_output);
        let mut paid = match self.runtime.request(request, self.measured_size(), self.parent).await? {
            Ok(paid) => paid,
            Err(error) if error.prompt_overflow().is_some() && self.with(Conversation::has_replies) => {
                return self.compact(Some(&error)).await;
            }
            Err(error) if error.rejects_thinking() && self.with(|now| now.messages.iter().any(has_thinking)) => {
                let messages = self.with(|conversation| without_thinking(&conversation.messages));
                return self.runtime.record([
                    Event::notice(Level::Warning, "the API refused the model's earlier thinking; going on without it"),
                    System::History { messages, parent_tool_use_id: self.parent.map(str::to_owned) }.into(),
                ]);
            }
            Err(error) => return Err(error.into()),
        };
        let reply = std::mem::take(&mut paid.reply);
        let stop = match reply.stop_reason {
            Some(StopReason::Refusal) => Some(Stop::Failed(Failure::Model, reply.refusal())),
            Some(StopReason::MaxTokens) if paid.shortened => Some(self.runtime.halt_at_budget()),
            _ => None,
        };
        let blocks = Event::blocks_of(self.fit_for_history(reply), self.parent);
        self.runtime.record(blocks.into_iter().chain([paid.bill(Purpose::Turn)]))?;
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
                self.runtime.redact(written, self.agent.redacts_replies);
            }
        }
        reply
    }

    /// Runs the first call, and with it all that follow while none must run alone.
    async fn call(&self, calls: &[Call]) -> Result<(), Stop> {
        let cx = self.context();
        let together = calls.iter().take_while(|call| !self.agent.tools.runs_alone(call, &cx)).count();
        let running = calls[..together.max(1)].iter().enumerate().map(|(index, call)| self.call_one(index, call, &cx));
        let running: Vec<_> = running.collect();
        // Results are logged in the order of their calls. Those that finish early wait here, and outlive a halt.
        let mut early = BTreeMap::new();
        let work = async {
            let (mut results, mut next) = (stream::iter(running).buffer_unordered(MAX_PARALLEL_CALLS), 0);
            while let Some((index, result)) = results.next().await {
                early.insert(index, result);
                while let Some(result) = early.remove(&next) {
                    self.record_result(&calls[next], result)?;
                    next += 1;
                }
            }
            Ok(())
        };
        let outcome = self.runtime.unless_halted(work).await.flatten();
        let kept = early.into_iter().try_for_each(|(index, result)| self.record_result(&calls[index], result));
        let outcome = outcome.and(kept);
        if let Err(stop) = &outcome {
            self.abandon_calls(&stop.to_string())?;
        }
        outcome
    }

    async fn call_one(&self, index: usize, call: &Call, cx: &Context) -> (usize, CallResult) {
        if call.input.get(INVALID_INPUT).is_some() {
            let content = vec![text_block("The input was not a JSON object, so nothing ran. Send the call again.")];
            return (index, CallResult { content, is_error: true, ..CallResult::default() });
        }
        (index, self.agent.tools.run(call, &Context { call_id: call.id.clone(), ..cx.clone() }).await)
    }

    fn record_result(&self, call: &Call, result: CallResult) -> Result<(), Stop> {
        let denial = result.denied.then(|| System::PermissionDenied {
            tool_name: call.name.clone(),
            tool_use_id: call.id.clone(),
            tool_input: call.input.clone(),
            message: result.content.iter().filter_map(|block| block["text"].as_str()).collect(),
        });
        let answer = Event::tool_result(&call.id, result.content, result.is_error, result.stamp, self.parent);
        let warnings = result.warnings.into_iter().map(|warning| Event::notice(Level::Warning, warning));
        self.runtime.record(warnings.chain(denial.map(Event::from)).chain([answer]))?;
        result
            .halt
            .map_or(Ok(()), |reason| Err(self.runtime.services.halt.trigger(Stop::Failed(Failure::Hook, reason))))
    }

    /// Gives every open call an error result. None is run again, since it may already have had its effect.
    pub(super) fn abandon_calls(&self, cause: &str) -> Result<(), Stop> {
        let results: Vec<Event> = self
            .with(|conversation| conversation.open_calls.clone())
            .iter()
            .map(|call| {
                let words = format!(
                    "Interrupted ({cause}): outcome unknown. Check what this call did before you repeat it.{}",
                    partial_report(self.runtime, &call.id)
                );
                Event::tool_result(&call.id, vec![text_block(words)], true, None, self.parent)
            })
            .collect();
        if results.is_empty() { Ok(()) } else { self.runtime.record(results) }
    }

    fn context(&self) -> Context {
        let services = &self.runtime.services;
        let seen = self.with(|conversation| conversation.seen.clone());
        let session = self.runtime.session();
        Context {
            workspace: services.workspace.clone(),
            policy: self.agent.policy.clone(),
            redactor: services.redactor.clone(),
            seen,
            asker: services.asker.clone(),
            judge: Some(judge::asker(self.runtime.clone())),
            session_id: session.id.to_string(),
            log_path: session.log_path(),
            subagent: self.parent.map(|_| self.agent.label.clone()),
            call_id: String::new(),
        }
    }

    /// The report, or `None` if problems went back to the model.
    fn close(&self, has_turns_left: bool) -> Result<Option<Report>, Stop> {
        let (answer, checks, broke_format) = self.with(|conversation| {
            (
                conversation.answer.clone(),
                conversation.checks,
                conversation.ended_by == Some(StopReason::SchemaEnforcementFailed),
            )
        });
        let mut report = Report::default();
        let mut misfits = Vec::from_iter(broke_format.then(|| "the reply broke the required format".to_owned()));
        match self.agent.schema.as_ref().filter(|_| !broke_format).map(|schema| schema.parse(&answer)) {
            Some(Ok(value)) => report.structured_output = Some(value),
            Some(Err(problems)) => misfits = problems,
            None => {}
        }
        if let Some(check) = &self.agent.check {
            let changed = self.runtime.session().state.changed_files();
            report.problems = check(&changed);
        }
        let problems: Vec<&String> = misfits.iter().chain(&report.problems).take(MAX_PROBLEMS_SHOWN).collect();
        if !problems.is_empty() && checks < MAX_HANDBACKS && (has_turns_left || !misfits.is_empty()) {
            let list: String = problems.iter().map(|problem| format!("\n- {problem}")).collect();
            let again = if misfits.is_empty() {
                "then finish again"
            } else {
                "then give the whole answer again, as JSON alone"
            };
            self.tell(Origin::Check, &format!("An automatic check found problems. Fix them, {again}.{list}"))?;
            return Ok(None);
        }
        if !misfits.is_empty() {
            let message = format!("the answer still does not match the schema: {}", abridge(&misfits.join("; "), 1000));
            return Err(Stop::Failed(Failure::StructuredOutput, message));
        }
        report.result = Some(report.structured_output.as_ref().map_or(answer, |value| json!(value).to_string()));
        Ok(Some(report))
    }
}

/// What the subagent of call `id` had said before it stopped, as a sentence to append, or nothing.
pub(super) fn partial_report(runtime: &Runtime, id: &str) -> String {
    let said = runtime.session().state.subagents.get(id).map(|subagent| spoken(&subagent.messages)).unwrap_or_default();
    match said.is_empty() {
        true => String::new(),
        false => format!("\nThe subagent had said:\n{}", abridge(&said.join("\n"), PARTIAL_REPORT_BYTES)),
    }
}
