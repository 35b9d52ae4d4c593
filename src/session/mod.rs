//! The log is the state: an event is appended, then applied, and a resume replays it through the same function.

mod conversation;
mod id;
mod ledger;
mod log;
mod outcome;
mod record;
mod state;
pub mod store;

use std::path::PathBuf;
use std::sync::Arc;

pub use conversation::{
    Conversation, PromptSize, split_at_closing_words, spoken, without_pending_server_calls, without_thinking,
};
pub use id::SessionId;
pub use ledger::Ledger;
pub use log::{Log, LogError};
pub use outcome::{Denial, Failure, Receipt, Report, Stop};
pub use record::{Bill, CompactMetadata, Event, Init, LOG_VERSION, Level, Origin, Purpose, Record, Setup, System};
pub use state::State;

/// Sees every record as it happens.
pub type Observer = Arc<dyn Fn(&Record) + Send + Sync>;

pub struct Session {
    pub id: SessionId,
    pub state: State,
    /// `None` when nothing is to be kept.
    log: Option<Log>,
    observer: Observer,
}

impl Session {
    pub fn new(id: SessionId, state: State, log: Option<Log>, observer: Observer) -> Self {
        Self { id, state, log, observer }
    }

    pub fn log_path(&self) -> Option<PathBuf> {
        self.log.as_ref().map(|log| log.path.absolute())
    }

    /// Logs `events` in one write, then applies them. They are applied even if the disk refuses them,
    /// so that the receipt still counts what was paid for.
    pub fn record(&mut self, events: impl IntoIterator<Item = Event>) -> Result<(), LogError> {
        let records: Vec<Record> = events.into_iter().map(|event| Record::new(event, &self.id)).collect();
        // Disk first: a crash may lose a progress line, never a paid reply.
        let written = self.log.as_mut().map_or(Ok(()), |log| log.append(&records));
        for record in records {
            (self.observer)(&record);
            self.state.apply(record);
        }
        written
    }

    /// Shows an event that changes no state and is not worth keeping.
    pub fn show(&self, event: Event) {
        (self.observer)(&Record::new(event, &self.id));
    }
}
