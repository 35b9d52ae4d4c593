//! A run as a stream. Polling the stream is what drives the run: nothing is spawned.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::agent::Halt;
use crate::launch::{Invocation, LaunchError};
use crate::session::{self, Event, Receipt, Stop};

const SIGINT: u8 = 2;

/// Why a run could not begin, such as a missing credential or a bad rule. Nothing was spent.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(pub(crate) LaunchError);

/// One line of `--output-format stream-json`.
#[derive(Clone, Debug)]
pub struct Record(pub(crate) session::Record);

impl Record {
    /// The record in the Agent SDK's shape. Its `type` is `system`, `assistant`, `user`, `stream_event` or `result`.
    pub fn to_json(&self) -> Value {
        json!(self.0)
    }

    /// How the run ended, if this is the `result` record, which is always the last.
    pub fn outcome(&self) -> Option<Outcome> {
        let Event::Result(receipt) = &self.0.event else { return None };
        Some(Outcome {
            session_id: self.0.session_id.clone(),
            exit_code: receipt.exit_code,
            result: receipt.report.result.clone(),
            structured_output: receipt.report.structured_output.clone(),
            errors: receipt.errors.clone(),
            cost_usd: receipt.total_cost_usd.map(|cost| cost.dollars()),
            turns: receipt.num_turns,
            changed_files: receipt.changed_files.clone(),
        })
    }
}

/// The end of a run that began, whether it succeeded or not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What [`Runner::resume`](super::Runner::resume) takes.
    pub session_id: String,
    /// What the command line would exit with: 0 done, 1 failed, 3 stopped at a cap, 130 interrupted.
    pub exit_code: u8,
    /// The answer, on success.
    pub result: Option<String>,
    /// The answer as JSON, if a schema was given.
    pub structured_output: Option<Value>,
    /// Why the run failed or stopped.
    pub errors: Vec<String>,
    /// The session's total, or `None` if a model has no price.
    pub cost_usd: Option<f64>,
    /// Replies in the main loop.
    pub turns: u32,
    /// Files that Write and Edit left different, from the repository's root.
    pub changed_files: Vec<String>,
}

/// The records of one run, from `system/init` to `result`, or else a single [`Error`].
///
/// Poll it inside a Tokio runtime with I/O and time enabled. Dropping it abandons the run, which can be resumed.
#[must_use = "the run makes progress only while its records are read"]
pub struct Records {
    work: Option<BoxFuture<'static, Result<Receipt, LaunchError>>>,
    failure: Option<Error>,
    arrived: UnboundedReceiver<session::Record>,
    halt: Halt,
}

impl Records {
    /// `keep` picks the records to yield.
    pub(crate) fn of(
        mut invocation: Invocation,
        keep: fn(&session::Record) -> bool,
        work: impl FnOnce(Invocation) -> BoxFuture<'static, Result<Receipt, LaunchError>>,
    ) -> Self {
        let (sender, arrived) = unbounded_channel();
        invocation.observer = Arc::new(move |record| {
            if keep(record) {
                // Nobody is listening once the stream has been dropped.
                let _ = sender.send(record.clone());
            }
        });
        let halt = invocation.halt.clone();
        Self { work: Some(work(invocation)), failure: None, arrived, halt }
    }

    /// The next record, without the need to import a stream trait.
    pub async fn next(&mut self) -> Option<Result<Record, Error>> {
        StreamExt::next(self).await
    }

    /// Runs to the end, passing over the records on the way.
    pub async fn outcome(mut self) -> Result<Outcome, Error> {
        while let Some(record) = self.next().await {
            if let Some(outcome) = record?.outcome() {
                return Ok(outcome);
            }
        }
        Err(Error(LaunchError::failed("the run's `result` record has already been taken")))
    }

    /// Stops the run as Ctrl-C would. Read on to get its `result`.
    pub fn interrupt(&self) {
        self.halt.trigger(Stop::Signal(SIGINT));
    }
}

impl Stream for Records {
    type Item = Result<Record, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.arrived.is_empty()
            && let Some(Poll::Ready(ended)) = self.work.as_mut().map(|work| work.poll_unpin(context))
        {
            self.work = None;
            self.failure = ended.err().map(Error);
        }
        match self.arrived.poll_recv(context) {
            Poll::Ready(Some(record)) => Poll::Ready(Some(Ok(Record(record)))),
            Poll::Pending if !self.arrived.is_empty() => Poll::Pending,
            _ if self.work.is_some() => Poll::Pending,
            _ => Poll::Ready(self.failure.take().map(Err)),
        }
    }
}
