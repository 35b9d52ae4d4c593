//! One request from start to bill: within the cap, retried, and moved to the fallback model if need be.

use std::time::Instant;

use serde_json::Value;

use super::Runtime;
use super::budget::Reservation;
use crate::api::{ApiError, Assembler, Backoff, Message, Money, Reply, Request, Role, Usage};
use crate::session::{Bill, Event, Level, PromptSize, Purpose, Stop, System};

const RETRIES_BEFORE_FALLBACK: u32 = 2;

/// A reply that is owed for. Record its [`Paid::bill`] before dropping it: until then it holds its money.
pub struct Paid<'r> {
    pub reply: Reply,
    /// Whether the dollar cap lowered `max_tokens`.
    pub shortened: bool,
    bill: Bill,
    _reservation: Reservation<'r>,
}

impl Paid<'_> {
    pub fn bill(&self, purpose: Purpose) -> Event {
        System::Bill(Box::new(Bill { purpose, ..self.bill.clone() })).into()
    }
}

/// An attempt under way. However it is abandoned, what the API had counted by then is billed.
struct Attempt<'a> {
    runtime: &'a Runtime,
    request: &'a Request,
    parent: Option<&'a str>,
    assembler: Assembler,
    began: Instant,
    completed: bool,
}

impl Attempt<'_> {
    fn bill(&self, reply: &Reply) -> Bill {
        Bill {
            purpose: Purpose::Lost,
            charges: reply.charges(&self.request.model, &self.runtime.services.models, self.request.cache_ttl),
            unreported: None,
            stop_reason: reply.stop_reason.clone(),
            duration_ms: self.began.elapsed().as_millis() as u64,
            request_id: self.assembler.request_id.clone(),
            parent_tool_use_id: self.parent.map(str::to_owned),
        }
    }

    /// The API counts output only at a reply's end, and charges for it either way.
    fn unreported(&self, part: &Reply) -> Option<Money> {
        let usage = Usage::from_wire(&part.usage, self.request.cache_ttl);
        let arrived = Message::new(Role::Assistant, &part.content).tokens().min(self.request.max_tokens);
        let price = self.request.model.price(usage.prompt_tokens())?;
        Some(price.output.times(arrived.checked_sub(usage.output_tokens)?))
    }

    async fn send(mut self) -> Result<(Reply, Bill), ApiError> {
        let (runtime, parent) = (self.runtime, self.parent);
        let show = |event: &Value| {
            if runtime.services.shows_partial_messages {
                let mut event = event.clone();
                runtime.redact(&mut event, false);
                runtime.session().show(Event::Partial { event, parent_tool_use_id: parent.map(str::to_owned) });
            }
        };
        let reply = runtime.services.client.stream(self.request, &mut self.assembler, show).await?;
        self.completed = true;
        let bill = self.bill(&reply);
        Ok((reply, bill))
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if !self.completed
            && let Some(part) = self.assembler.so_far()
        {
            let bill = Bill { unreported: self.unreported(&part), ..self.bill(&part) };
            // A failure to record halts the run by itself.
            let _ = self.runtime.record([System::Bill(Box::new(bill)).into()]);
        }
    }
}

impl Runtime {
    /// The outer error ends the run. The inner one is the API's last word on this request, which the caller
    /// may have an answer to. `size` is the prompt's size where it is known better than by estimate.
    pub async fn request(
        &self,
        mut request: Request,
        mut size: Option<PromptSize>,
        parent: Option<&str>,
    ) -> Result<Result<Paid<'_>, ApiError>, Stop> {
        let mut backoff = Backoff::new(self.services.client.endpoint.max_retries);
        let mut wanted = request.max_tokens;
        loop {
            request.max_tokens = wanted;
            let reservation = self.reserve(&request, size).await?;
            request.max_tokens = reservation.max_tokens;
            let (assembler, began) = (Assembler::default(), Instant::now());
            let attempt = Attempt { runtime: self, request: &request, parent, assembler, began, completed: false };
            let error = match self.unless_halted(attempt.send()).await? {
                Ok((reply, bill)) => {
                    return Ok(Ok(Paid {
                        reply,
                        shortened: request.max_tokens < wanted,
                        bill,
                        _reservation: reservation,
                    }));
                }
                Err(error) => error,
            };
            drop(reservation);
            let wait = backoff.after(&error);
            let unavailable = matches!(error.category(), "overloaded" | "server_error" | "model_not_found")
                && (wait.is_none() || backoff.retries > RETRIES_BEFORE_FALLBACK);
            match (&self.services.fallback_model, wait) {
                (Some(fallback), _) if unavailable && fallback.id != request.model.id => {
                    let notice = format!("{} is unavailable ({error}); using {}", request.model.id, fallback.id);
                    self.record([Event::notice(Level::Warning, self.services.redactor.redact(&notice))])?;
                    wanted = wanted.min(fallback.max_output);
                    request.model = fallback.clone();
                    size = size.map(|size| PromptSize { cached: 0, ..size });
                    backoff.retries = 0;
                }
                (_, Some(wait)) => self.wait_to_retry(&error, &backoff, wait).await?,
                (_, None) => return Ok(Err(error)),
            }
        }
    }

    /// A call that costs nothing and is safe to repeat, under the rule for retries. Its errors are as
    /// [`Self::request`]'s.
    pub async fn retrying<T, F>(&self, call: impl Fn() -> F) -> Result<Result<T, ApiError>, Stop>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let mut backoff = Backoff::new(self.services.client.endpoint.max_retries);
        loop {
            let error = match self.unless_halted(call()).await? {
                Ok(answer) => return Ok(Ok(answer)),
                Err(error) => error,
            };
            let Some(wait) = backoff.after(&error) else { return Ok(Err(error)) };
            self.wait_to_retry(&error, &backoff, wait).await?;
        }
    }

    pub async fn wait_to_retry(
        &self,
        error: &ApiError,
        backoff: &Backoff,
        wait: std::time::Duration,
    ) -> Result<(), Stop> {
        self.record([System::ApiRetry {
            attempt: backoff.retries,
            max_retries: backoff.max_retries,
            retry_delay_ms: wait.as_millis() as u64,
            error_status: error.status(),
            error: error.category().to_owned(),
            message: self.services.redactor.redact(&error.to_string()).into_owned(),
        }
        .into()])?;
        self.unless_halted(tokio::time::sleep(wait)).await
    }

    /// Hides secrets in every string of `value`: known values, and with `forms` all that looks like one.
    pub(super) fn redact(&self, value: &mut Value, forms: bool) {
        let redactor = &self.services.redactor;
        match value {
            Value::String(text) => {
                if let std::borrow::Cow::Owned(clean) =
                    if forms { redactor.redact(text) } else { redactor.redact_values(text) }
                {
                    *text = clean;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact(item, forms)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact(field, forms)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}
