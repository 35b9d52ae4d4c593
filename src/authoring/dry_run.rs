//! `--dry-run`: the messages that a job would send, and what they might cost.

use super::agents;
use super::built_in::nothing_to_do;
use super::context::{Context, open_wiki};
use super::history::History;
use super::job::{Room, WikiJob};
use crate::api::{Model, Money};
use crate::launch::{Launch, LaunchError};
use crate::session::{Receipt, Report};
use crate::workspace::text::{count, tokens_in};

/// Assumed for a part that ends in nothing: one short reply.
const DECLINING_TOKENS: u64 = 200;
/// Assumed for a part that ends in pages: the turns of writer and reviewer, what they read and what they write.
const WRITING_TURNS: u64 = 12;
const READ_TOKENS: u64 = 30_000;
const WRITTEN_TOKENS: u64 = 8_000;
/// Assumed for questions: a token is written for every so many of the pages', thinking included.
const READ_FOR_EACH_WRITTEN: u64 = 6;

/// `remark` is a line on what else the job would do. `bytes_read` is the size of what the messages were made from.
pub fn report(
    launch: Launch,
    cx: &Context,
    mut job: Box<dyn WikiJob>,
    remark: Option<String>,
    bytes_read: u64,
) -> Result<Receipt, LaunchError> {
    let (history, mut messages) = (History::default(), Vec::new());
    let idle_reason = job.idle_reason(&history);
    while let Some(draft) = job.next(cx, &history, Room::default()).map_err(LaunchError::failed)? {
        messages.push(launch.redactor.redact(&draft.brief).into_owned());
    }
    if messages.is_empty() {
        return Ok(nothing_to_do(launch, remark.as_deref().or(idle_reason).unwrap_or("nothing to send")));
    }
    let agent = agents::writer(&launch, cx, &open_wiki(&cx.workspace).map_err(LaunchError::failed)?, &job.writer())?;
    let preamble = agent.system.len() + agent.definitions().bytes();
    let prompts: Vec<u64> = messages.iter().map(|message| tokens_in(preamble + message.len())).collect();

    let bytes: usize = messages.iter().map(String::len).sum();
    let origin = if bytes_read > 0 { format!(" from {bytes_read} bytes") } else { String::new() };
    let cap = launch.settings.limits.dollars.map(|cap| format!("; the cap is {cap:.2}")).unwrap_or_default();
    let estimate = if job.writer().only_adds_questions { estimate_for_questions } else { estimate };
    let summary = format!(
        "would send {bytes} bytes{origin} in {}, about {} tokens with the instructions\nestimated cost on {}: {}{cap}",
        count(messages.len(), "part"),
        prompts.iter().sum::<u64>(),
        agent.model.id,
        estimate(&agent.model, &prompts).unwrap_or_else(|| "unknown".to_owned()),
    );
    let result = Some(format!("{}\n\n{summary}", messages.join("\n").trim_end()));
    Ok(launch.without_a_run(
        remark,
        Report { result, is_answer: true, pages: Some(0), ..Report::default() },
        Vec::new(),
    ))
}

fn estimate(model: &Model, prompts: &[u64]) -> Option<String> {
    let (mut declining, mut writing) = (Money::ZERO, Money::ZERO);
    for &tokens in prompts {
        let price = model.price(tokens)?;
        declining = declining + price.cache_write_5m.times(tokens) + price.output.times(DECLINING_TOKENS);
        writing = writing
            + price.cache_write_5m.times(tokens + READ_TOKENS)
            + price.cache_read.times((tokens + READ_TOKENS / 2) * WRITING_TURNS)
            + price.output.times(WRITTEN_TOKENS);
    }
    Some(format!("{declining} if nothing is worth a page, about {writing:.2} if pages are written"))
}

fn estimate_for_questions(model: &Model, prompts: &[u64]) -> Option<String> {
    let cost = |&tokens: &u64| {
        let (price, written) = (model.price(tokens)?, tokens / READ_FOR_EACH_WRITTEN);
        Some(
            price.cache_write_5m.times(tokens + written) + price.cache_read.times(tokens) + price.output.times(written),
        )
    };
    Some(format!("about {}", prompts.iter().map(cost).sum::<Option<Money>>()?))
}
