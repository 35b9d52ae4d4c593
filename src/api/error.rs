//! What can go wrong with a request, and whether trying again can help.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::workspace::text::{head, parse_json};

const EXCERPT_BYTES: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The API's own error, as a status or as an event in a stream.
    #[error("the API answered {0}")]
    Rejected(Box<Rejection>),
    #[error("cannot reach the API: {0}")]
    Unreachable(String),
    #[error("the API's reply broke off: {0}")]
    Broken(String),
    /// The address, the certificates or a header cannot work, however often it is tried.
    #[error("{0}")]
    Setup(String),
}

#[derive(Debug, Default)]
pub struct Rejection {
    /// `None` for an error event after HTTP 200.
    status: Option<u16>,
    kind: String,
    code: String,
    message: String,
    request_id: Option<String>,
    should_retry: Option<bool>,
    retry_after: Option<Duration>,
}

impl std::fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let status = self.status.map(|status| status.to_string()).unwrap_or_default();
        let label = [status.as_str(), &self.kind, &self.code].into_iter().filter(|part| !part.is_empty());
        write!(formatter, "{}: {}", label.collect::<Vec<_>>().join(" "), self.message)?;
        if let Some(wait) = self.retry_after {
            write!(formatter, " (retry after {} s)", wait.as_secs_f64())?;
        }
        self.request_id.iter().try_for_each(|id| write!(formatter, " (request {id})"))
    }
}

impl Rejection {
    fn from_envelope(envelope: &Value) -> Self {
        let text = |pointer| envelope.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        Self {
            kind: text("/error/type"),
            code: text("/error/details/error_code"),
            message: text("/error/message"),
            ..Self::default()
        }
    }

    fn is(&self, status: u16, kind: &str) -> bool {
        self.status == Some(status) || self.kind == kind
    }

    fn is_spend_cap(&self) -> bool {
        self.code.ends_with("spend_limit_reached")
    }
}

impl ApiError {
    pub fn from_event(envelope: &Value) -> Self {
        Self::Rejected(Box::new(Rejection::from_envelope(envelope)))
    }

    /// A response that is not what was asked for. A body that is not the API's envelope is quoted in short.
    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let mut rejection = Rejection::from_envelope(&parse_json(body).unwrap_or_default());
        if rejection.message.is_empty() {
            let excerpt = head(body, EXCERPT_BYTES).split_whitespace().collect::<Vec<_>>().join(" ");
            rejection.message = format!("not a Messages API reply: {excerpt:?}");
        }
        let seconds = |text: &str| {
            text.parse().ok().or_else(|| {
                let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
                Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64())
            })
        };
        let milliseconds = header("retry-after-ms").and_then(|text| text.parse::<f64>().ok());
        let wait = milliseconds.map(|ms| ms / 1000.0).or_else(|| seconds(header("retry-after")?));
        Self::Rejected(Box::new(Rejection {
            status: Some(status),
            request_id: header("request-id").map(str::to_owned),
            should_retry: header("x-should-retry").and_then(|text| text.parse().ok()),
            retry_after: wait.filter(|wait| *wait > 0.0).and_then(|wait| Duration::try_from_secs_f64(wait).ok()),
            ..rejection
        }))
    }

    pub fn from_transport(error: &reqwest::Error) -> Self {
        let causes = causes(error);
        if error.is_builder() || causes.contains("certificate") {
            return Self::Setup(format!("cannot reach the API: {causes}"));
        }
        Self::Unreachable(causes)
    }

    fn rejection(&self) -> Option<&Rejection> {
        match self {
            Self::Rejected(rejection) => Some(rejection),
            Self::Unreachable(_) | Self::Broken(_) | Self::Setup(_) => None,
        }
    }

    pub fn status(&self) -> Option<u16> {
        self.rejection()?.status
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.rejection()?.retry_after
    }

    pub fn is_transient(&self) -> bool {
        let rejection = match self {
            Self::Rejected(rejection) => rejection,
            Self::Unreachable(_) | Self::Broken(_) => return true,
            Self::Setup(_) => return false,
        };
        let by_kind = match rejection.status {
            Some(status) => matches!(status, 408 | 409 | 429 | 500..),
            None => matches!(self.category(), "overloaded" | "rate_limit" | "server_error"),
        };
        !rejection.is_spend_cap() && rejection.should_retry.unwrap_or(by_kind)
    }

    /// The Agent SDK's name for this kind of error.
    pub fn category(&self) -> &'static str {
        match self.rejection() {
            None => "unknown",
            Some(r) if r.is_spend_cap() || r.is(402, "billing_error") => "billing_error",
            Some(r) if r.is(401, "authentication_error") || r.is(403, "permission_error") => "authentication_failed",
            Some(r) if r.is(404, "not_found_error") => "model_not_found",
            Some(r) if r.is(429, "rate_limit_error") => "rate_limit",
            Some(r) if r.is(529, "overloaded_error") => "overloaded",
            Some(r) if r.is(400, "invalid_request_error") || r.is(413, "request_too_large") => "invalid_request",
            Some(_) => "server_error",
        }
    }

    /// `Some` if the prompt was too large, holding the share of it that would have fitted, when the message tells.
    pub fn prompt_overflow(&self) -> Option<Option<f64>> {
        let rejection = self.rejection()?;
        // Images and PDFs that are each within the limits can pass them together.
        let says = |words| rejection.status == Some(400) && rejection.message.contains(words);
        if rejection.is(413, "request_too_large") || ["many-image", "much media", "PDF pages"].into_iter().any(says) {
            return Some(None);
        }
        if rejection.kind != "exceed_context_size_error" && !rejection.message.contains("prompt is too long") {
            return None;
        }
        let mut numbers = rejection.message.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse::<f64>().ok());
        Some(numbers.next().zip(numbers.next()).map(|(size, most)| most / size).filter(|share| *share < 1.0))
    }

    /// Whether the API refused an earlier thinking block, as it does after a change of model or prompt.
    pub fn rejects_thinking(&self) -> bool {
        self.rejection().is_some_and(|rejection| {
            let says = |words| rejection.message.contains(words);
            rejection.status == Some(400)
                && (says("signature") || says("different conversation") || says("thinking` block"))
        })
    }
}

/// An error and all that led to it, since the top one alone rarely names the cause.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let mut messages: Vec<String> = chain.map(ToString::to_string).collect();
    messages.dedup_by(|cause, effect| effect.contains(cause.as_str()));
    messages.join(": ")
}
