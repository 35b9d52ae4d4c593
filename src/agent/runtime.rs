//! What all the agents of one invocation share: the session, the client, the limits and the order to halt.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::budget::Reservations;
use crate::api::{CacheTtl, Client, Model, Models, Money};
use crate::session::{Event, Session, Stop};
use crate::tools::Asker;
use crate::workspace::{Redactor, Workspace};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub turns: u32,
    pub dollars: Option<Money>,
    pub time: Option<Duration>,
}

/// Stops every agent of a run. The first reason given stands.
#[derive(Clone, Default)]
pub struct Halt {
    reason: Arc<OnceLock<Stop>>,
    token: CancellationToken,
}

impl Halt {
    pub fn trigger(&self, stop: Stop) -> Stop {
        let first = self.reason.get_or_init(|| stop).clone();
        self.token.cancel();
        first
    }

    pub fn reason(&self) -> Option<Stop> {
        self.reason.get().cloned()
    }

    /// Does `work`, unless the halt comes first, or `limit` has passed since `started`.
    pub async fn race<T>(
        &self,
        work: impl Future<Output = T>,
        started: Instant,
        limit: Option<Duration>,
    ) -> Result<T, Stop> {
        let length = limit.unwrap_or_default();
        tokio::select! {
            biased;
            done = work => Ok(done),
            stop = self.wait() => Err(stop),
            () = tokio::time::sleep_until(started + length), if limit.is_some() => Err(self.trigger(Stop::Time(length))),
        }
    }

    pub async fn wait(&self) -> Stop {
        loop {
            if let Some(stop) = self.reason() {
                return stop;
            }
            self.token.cancelled().await;
        }
    }
}

pub struct Services {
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
}

pub struct Runtime {
    pub services: Services,
    session: Mutex<Session>,
    pub(super) reservations: Reservations,
}

impl Runtime {
    pub(super) fn new(services: Services, session: Session) -> Self {
        Self { services, session: Mutex::new(session), reservations: Reservations::default() }
    }

    /// Hold it briefly, and never across an `await`.
    pub fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Logs `events` in one write. A log that cannot be written halts the run: nothing is bought unrecorded.
    pub fn record(&self, events: impl IntoIterator<Item = Event>) -> Result<(), Stop> {
        self.session().record(events).map_err(|error| self.services.halt.trigger(error.into()))
    }

    /// Why no more work may start, if that is so.
    pub fn halted(&self) -> Option<Stop> {
        let Services { limits, started, halt, .. } = &self.services;
        match limits.time {
            Some(limit) if started.elapsed() >= limit => Some(halt.trigger(Stop::Time(limit))),
            _ => halt.reason(),
        }
    }

    /// Does `work`, or drops it at a signal, at the time limit, or when another agent reaches the dollar cap.
    pub async fn unless_halted<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        if let Some(stop) = self.halted() {
            return Err(stop);
        }
        let Services { limits, started, halt, .. } = &self.services;
        halt.race(work, *started, limits.time).await
    }
}
