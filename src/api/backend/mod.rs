//! How a Messages request goes to each provider, and how the answer comes back as Messages events.
//! Nothing above this module knows another format.

mod bedrock;
mod openai;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::{Value, json};

pub(super) use self::openai::{PHASE, REASONING_PREFIX};
use super::payload::Payload;
use super::request::Envelope;
use super::sse::{self, Events};
use super::transport::ByteStream;
use super::{Provider, Request};

const API_VERSION: &str = "2023-06-01";
/// What is escaped in a model's ID, which a repository may choose, so that it stays one segment of the path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':').remove(b'@');

#[derive(Clone, Debug)]
pub enum Backend {
    Anthropic,
    Bedrock,
    Vertex { project: String, region: String },
    Foundry,
    Openai,
}

impl Backend {
    pub fn provider(&self) -> Provider {
        match self {
            Self::Anthropic => Provider::Anthropic,
            Self::Bedrock => Provider::Bedrock,
            Self::Vertex { .. } => Provider::Vertex,
            Self::Foundry => Provider::Foundry,
            Self::Openai => Provider::Openai,
        }
    }

    /// The headers of every call.
    pub(super) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if matches!(self, Self::Anthropic | Self::Foundry) {
            headers.insert("anthropic-version", HeaderValue::from_static(API_VERSION));
        }
        headers
    }

    /// Where a streamed request goes, under the base URL.
    pub(super) fn path(&self, model: &str) -> String {
        let segment = |text| utf8_percent_encode(text, ESCAPED);
        match self {
            Self::Anthropic | Self::Foundry => "/v1/messages".to_owned(),
            Self::Bedrock => format!("/model/{}/invoke-with-response-stream", segment(model)),
            Self::Vertex { project, region } => format!(
                "/projects/{}/locations/{region}/publishers/anthropic/models/{}:streamRawPredict",
                segment(project),
                segment(model)
            ),
            Self::Openai => "/responses".to_owned(),
        }
    }

    /// Where the provider lists its models, if it does.
    pub fn models_path(&self) -> Option<&'static str> {
        match self {
            Self::Anthropic => Some("/v1/models?limit=1"),
            Self::Openai => Some("/models"),
            Self::Bedrock | Self::Vertex { .. } | Self::Foundry => None,
        }
    }

    pub(super) fn body(&self, request: &Request) -> Payload {
        let in_cloud = |version, stream| Envelope { anthropic_version: Some(version), model: None, stream };
        request.body(match self {
            Self::Anthropic | Self::Foundry => Envelope { stream: true, ..Envelope::of(request) },
            Self::Bedrock => in_cloud("bedrock-2023-05-31", false),
            Self::Vertex { .. } => in_cloud("vertex-2023-10-16", true),
            Self::Openai => return Payload::whole(openai::body(request).to_string()),
        })
    }

    pub(super) fn events(&self, body: ByteStream, request: &Request) -> Events {
        match self {
            Self::Anthropic | Self::Vertex { .. } | Self::Foundry => sse::events(body),
            Self::Bedrock => bedrock::events(body),
            Self::Openai => openai::events(sse::events(body), request.max_tokens),
        }
    }

    /// The events of a reply that came in one piece. `None` if `reply` is something else.
    pub(super) fn events_of_whole(&self, mut reply: Value, request: &Request) -> Option<Vec<Value>> {
        if matches!(self, Self::Openai) {
            return openai::events_of_whole(reply, request.max_tokens);
        }
        let blocks = std::mem::take(reply.get_mut("content")?.as_array_mut()?);
        let end = json!({"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}});
        let mut events = vec![json!({"type": "message_start", "message": reply})];
        for (index, block) in blocks.into_iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.extend([end, json!({"type": "message_stop"})]);
        Some(events)
    }
}
