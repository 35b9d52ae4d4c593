//! The dollar cap. Each request holds the most it can cost until it is billed,
//! so requests in flight together cannot pass the cap either.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;

use super::Runtime;
use crate::api::{CacheTtl, Message, Money, Request, Role, WEB_SEARCH};
use crate::session::{PromptSize, Stop};

/// A shorter reply than this is not worth its prompt.
const MIN_REPLY_TOKENS: u64 = 256;
/// What the API adds around a prompt, most of it to explain tool use.
const FRAMING_TOKENS: u64 = 400;

#[derive(Default)]
pub struct Reservations {
    picodollars: AtomicU64,
    released: Notify,
}

pub struct Reservation<'r> {
    of: &'r Reservations,
    amount: Money,
    pub max_tokens: u64,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.of.picodollars.fetch_sub(self.amount.0, Ordering::SeqCst);
        self.of.released.notify_waiters();
    }
}

/// The most that the prompt may hold. A `known` size has the API's own count of all up to the last reply.
fn at_most(request: &Request, known: Option<PromptSize>) -> PromptSize {
    let uncounted = request.messages.iter().rev().take_while(|message| known.is_none() || message.role == Role::User);
    let size = known.unwrap_or_else(|| PromptSize { tokens: request.prompt_tokens() + FRAMING_TOKENS, cached: 0 });
    PromptSize { tokens: size.tokens + uncounted.map(Message::pdf_margin).sum::<u64>(), ..size }
}

impl Runtime {
    /// Sets money aside for `request`, with `max_tokens` lowered to what is left. Halts the run if too little is.
    pub(super) async fn reserve(&self, request: &Request, size: Option<PromptSize>) -> Result<Reservation<'_>, Stop> {
        let of = &self.reservations;
        let unlimited = || Reservation { of, amount: Money::ZERO, max_tokens: request.max_tokens };
        let Some(cap) = self.services.limits.dollars else { return Ok(unlimited()) };
        let size = at_most(request, size);
        let Some(price) = request.model.price(size.tokens) else { return Ok(unlimited()) };
        let fresh = match request.cache_ttl {
            CacheTtl::FiveMinutes => price.cache_write_5m,
            CacheTtl::OneHour => price.cache_write_1h,
        };
        let searches = request
            .tools
            .iter()
            .filter(|tool| tool["name"] == "web_search")
            .filter_map(|tool| tool["max_uses"].as_u64());
        let prompt = price.cache_read.times(size.cached)
            + fresh.max(price.input).times(size.tokens.saturating_sub(size.cached))
            + WEB_SEARCH.times(searches.sum());
        loop {
            let released = of.released.notified();
            let held = Money(of.picodollars.load(Ordering::SeqCst));
            let left = cap.less(self.session().state.capped_spending() + held);
            let affordable = left.less(prompt).0.checked_div(price.output.0).unwrap_or(u64::MAX);
            let max_tokens = if left < prompt { 0 } else { affordable.min(request.max_tokens) };
            if max_tokens < request.max_tokens && held > Money::ZERO {
                // Most of what the others hold will come back.
                self.unless_halted(released).await?;
            } else if max_tokens < MIN_REPLY_TOKENS.min(request.max_tokens) {
                return Err(self.halt_at_budget());
            } else {
                let amount = prompt + price.output.times(max_tokens);
                of.picodollars.fetch_add(amount.0, Ordering::SeqCst);
                return Ok(Reservation { of, amount, max_tokens });
            }
        }
    }

    pub fn halt_at_budget(&self) -> Stop {
        self.services.halt.trigger(Stop::Budget(self.services.limits.dollars.unwrap_or_default()))
    }
}
