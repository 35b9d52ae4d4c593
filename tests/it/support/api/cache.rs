//! The prompt cache: what a prompt reads from it and writes to it, and so what it is billed.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::prompt::{Position, Prompt};

const LOOKBACK_STEPS: usize = 20;

struct Entry {
    lifetime: Duration,
    last_used: Duration,
}

#[derive(Default)]
pub struct Cache(HashMap<u64, Entry>);

impl Cache {
    /// The prompt's side of the usage. A hit renews its entry.
    pub fn read(&mut self, prompt: &Prompt, smallest: u64, now: Duration) -> Value {
        let in_sight = |at: &Position| {
            breakpoints(prompt, smallest).any(|mark| mark.tokens >= at.tokens && mark.step - at.step < LOOKBACK_STEPS)
        };
        let hit = prompt.positions.iter().rev().find_map(|at| {
            let entry = self.0.get_mut(&at.digest).filter(|entry| now < entry.last_used + entry.lifetime)?;
            in_sight(at).then(|| entry.last_used = now).map(|()| at.tokens)
        });
        let read = hit.unwrap_or(0);
        let ends = breakpoints(prompt, smallest).map(|mark| (is_long(mark), mark.tokens));
        let long_end = ends.clone().filter(|(long, _)| *long).fold(read, |end, (_, tokens)| end.max(tokens));
        let end = ends.fold(read, |end, (_, tokens)| end.max(tokens));
        json!({
            "input_tokens": prompt.tokens() - end,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": end - read,
            "cache_creation": {"ephemeral_5m_input_tokens": end - long_end, "ephemeral_1h_input_tokens": long_end - read},
        })
    }

    /// Called as the reply begins: requests that were already under way gain nothing from it.
    pub fn write(&mut self, prompt: &Prompt, smallest: u64, now: Duration) {
        for mark in breakpoints(prompt, smallest) {
            let lifetime = Duration::from_secs(if is_long(mark) { 3600 } else { 300 });
            self.0.insert(mark.digest, Entry { lifetime, last_used: now });
        }
    }
}

fn breakpoints(prompt: &Prompt, smallest: u64) -> impl Iterator<Item = &Position> + Clone {
    prompt.positions.iter().filter(move |at| at.breakpoint.is_some() && at.tokens >= smallest)
}

fn is_long(mark: &Position) -> bool {
    mark.breakpoint.as_deref() == Some("1h")
}
