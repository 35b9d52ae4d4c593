//! Message Batches: filling one within the limits, submitting, listing, and reading results a line at a time.
//! Every call is one attempt.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use jiff::Timestamp;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Method};
use serde::Deserialize;
use serde_json::Value;

use super::client::is_path_segment;
use super::request::Envelope;
use super::transport::Response;
use super::{ApiError, Client, Reply, Request};
use crate::workspace::text::{decode, parse_json};

const PATH: &str = "/v1/messages/batches";
const OPENING: &[u8] = br#"{"requests":["#;
const CLOSING: &[u8] = b"]}";
const CHUNK_BYTES: usize = 256 << 10;
/// Far more than the longest reply, so that a body with no line ends cannot fill memory.
const MAX_RESULT_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub requests: usize,
    pub bytes: usize,
}

impl BatchLimits {
    pub const API: Self = Self { requests: 100_000, bytes: 256_000_000 };
}

/// The body of a batch, as it is filled. It is kept in a temporary file, since it may be 256 MB.
pub struct BatchBody {
    file: File,
    bytes: usize,
    requests: usize,
    limits: BatchLimits,
}

impl BatchBody {
    pub fn new(limits: BatchLimits) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        file.write_all(OPENING)?;
        Ok(Self { file, bytes: OPENING.len() + CLOSING.len(), requests: 0, limits })
    }

    /// Adds a request, or gives false if the batch has no room for it. An empty batch takes any.
    pub fn push(&mut self, custom_id: &str, request: &Request) -> io::Result<bool> {
        let comma = if self.requests > 0 { "," } else { "" };
        let mut item = format!(r#"{comma}{{"custom_id":{},"params":"#, Value::from(custom_id)).into_bytes();
        request.body(Envelope::of(request)).write(|bytes| item.extend_from_slice(bytes));
        item.push(b'}');
        if self.requests > 0 && (self.requests == self.limits.requests || self.bytes + item.len() > self.limits.bytes) {
            return Ok(false);
        }
        self.file.write_all(&item)?;
        self.bytes += item.len();
        self.requests += 1;
        Ok(true)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn reader(mut self) -> io::Result<impl Read + Send> {
        self.file.rewind()?;
        Ok(self.file.chain(CLOSING))
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Batch {
    pub id: String,
    pub created_at: Timestamp,
    processing_status: String,
    request_counts: Counts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Counts {
    processing: u32,
    succeeded: u32,
    errored: u32,
    canceled: u32,
    expired: u32,
}

impl Batch {
    pub fn has_ended(&self) -> bool {
        self.processing_status == "ended"
    }

    /// How many requests it was created with.
    pub fn size(&self) -> usize {
        let Counts { processing, succeeded, errored, canceled, expired } = self.request_counts;
        [processing, succeeded, errored, canceled, expired].into_iter().map(|count| count as usize).sum()
    }
}

/// One page of the account's batches, newest first.
#[derive(Deserialize)]
pub struct BatchPage {
    pub data: Vec<Batch>,
    pub has_more: bool,
}

#[derive(Debug, Deserialize)]
pub struct BatchResult {
    pub custom_id: String,
    pub result: BatchOutcome,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum BatchOutcome {
    Succeeded {
        message: Reply,
    },
    Errored {
        /// The whole envelope, as [`ApiError::from_event`] takes it.
        error: Value,
    },
    Canceled,
    Expired,
    #[serde(other)]
    Unknown,
}

/// The results of a batch, in no order. Only the line being read is held in memory.
pub struct BatchResults {
    response: Response,
    unread: Vec<u8>,
}

impl BatchResults {
    pub async fn next(&mut self) -> Result<Option<BatchResult>, ApiError> {
        while let Some(line) = self.line().await? {
            let line = decode(&line);
            if !line.trim().is_empty() {
                let unreadable = |error| ApiError::Broken(format!("a batch result cannot be read: {error}"));
                return parse_json(&line).map(Some).map_err(unreadable);
            }
        }
        Ok(None)
    }

    async fn line(&mut self) -> Result<Option<Vec<u8>>, ApiError> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                return Ok(Some(self.unread.drain(..=searched + end).collect()));
            }
            searched = self.unread.len();
            if searched > MAX_RESULT_BYTES {
                return Err(ApiError::Broken(format!("a batch result is over {MAX_RESULT_BYTES} bytes")));
            }
            match self.response.chunk().await.map_err(|error| ApiError::broken(&error))? {
                Some(chunk) => self.unread.extend_from_slice(&chunk),
                None => return Ok(Some(std::mem::take(&mut self.unread)).filter(|rest| !rest.is_empty())),
            }
        }
    }
}

impl ApiError {
    /// Whether the API is known to have refused the call without acting on it.
    pub fn had_no_effect(&self) -> bool {
        matches!(self, Self::Setup(_)) || matches!(self.status(), Some(400..=407 | 409..=498 | 529))
    }
}

impl Client {
    /// Unless [`ApiError::had_no_effect`], the batch may exist in spite of an error.
    pub async fn create_batch(&self, body: BatchBody) -> Result<Batch, ApiError> {
        let post = self
            .request(Method::POST, PATH)?
            .header(CONTENT_TYPE, "application/json")
            .header(CONTENT_LENGTH, body.bytes);
        let mut reader =
            body.reader().map_err(|error| ApiError::Setup(format!("cannot read the batch back: {error}")))?;
        let chunks = std::iter::from_fn(move || {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            let read = reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
            read.map(|bytes| (bytes > 0).then_some(chunk)).transpose()
        });
        self.fetch(post.body(Body::wrap_stream(futures_util::stream::iter(chunks)))).await
    }

    pub async fn batch(&self, id: &str) -> Result<Batch, ApiError> {
        self.fetch(self.request(Method::GET, &format!("{PATH}/{}", checked(id)?))?).await
    }

    /// The page that follows the batch `after`, or the first.
    pub async fn batches(&self, after: Option<&str>) -> Result<BatchPage, ApiError> {
        let after = after.map(checked).transpose()?.map(|id| format!("&after_id={id}")).unwrap_or_default();
        self.fetch(self.request(Method::GET, &format!("{PATH}?limit=100{after}"))?).await
    }

    /// The batch's own `results_url` is not followed, since the credential would go wherever it points.
    pub async fn batch_results(&self, id: &str) -> Result<BatchResults, ApiError> {
        let response = self.send(self.request(Method::GET, &format!("{PATH}/{}/results", checked(id)?))?).await?;
        Ok(BatchResults { response, unread: Vec::new() })
    }
}

fn checked(id: &str) -> Result<&str, ApiError> {
    is_path_segment(id).then_some(id).ok_or_else(|| ApiError::Setup(format!("{id:?} is not the ID of a batch")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Message, Models, Role, text_block};

    fn request(text: &str) -> Request {
        Request::new(&Models::default().get("haiku"), "", vec![Message::new(Role::User, &[text_block(text)])])
    }

    /// How many of `count` like requests a batch takes, and its body.
    fn fill(limits: BatchLimits, count: usize) -> (usize, Vec<u8>) {
        let (mut body, request, mut json) = (BatchBody::new(limits).unwrap(), request("x"), Vec::new());
        let taken = (0..count).take_while(|number| body.push(&number.to_string(), &request).unwrap()).count();
        let declared = body.bytes;
        assert_eq!(body.reader().unwrap().read_to_end(&mut json).unwrap(), declared);
        (taken, json)
    }

    #[test]
    fn a_body_is_full_at_exactly_the_byte_limit() {
        let (_, three) = fill(BatchLimits::API, 3);
        assert_eq!(serde_json::from_slice::<Value>(&three).unwrap()["requests"][2]["custom_id"], "2");
        assert_eq!(fill(BatchLimits { bytes: three.len(), ..BatchLimits::API }, 9).0, 3);
        assert_eq!(fill(BatchLimits { bytes: three.len() - 1, ..BatchLimits::API }, 9).0, 2);
    }

    #[test]
    fn a_body_is_full_at_the_request_limit() {
        assert_eq!(fill(BatchLimits { requests: 4, ..BatchLimits::API }, 9).0, 4);
    }
}
