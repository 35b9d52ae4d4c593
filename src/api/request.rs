//! A request and its history. Blocks are encoded once, so each request repeats the last byte for byte.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::backend::{PHASE, REASONING_PREFIX};
use super::models::Thinking;
use super::payload::Payload;
use super::{Definitions, Effort, Model};
use crate::workspace::text::tokens_in;

/// The cache looks this many blocks back from a breakpoint for an earlier entry.
const CACHE_LOOKBACK: usize = 20;
const DEFAULT_MAX_TOKENS: u64 = 32_000;
/// What the API adds around a prompt, most of it to explain tool use.
const FRAMING_TOKENS: u64 = 400;
const MIN_THINKING_BUDGET: u64 = 1024;
/// A high estimate for an image, and for a page of a PDF, which is sent as text and as a picture.
pub const PICTURE_TOKENS: u64 = 4800;
const PDF_BYTES_PER_TOKEN: usize = 30;
const PAGE_COUNT: &str = "Pages: ";

/// How long the API keeps a cached prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheTtl {
    #[default]
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    OneHour,
}

impl CacheTtl {
    /// The value of a block's `cache_control`.
    pub fn marker(self) -> Value {
        match self {
            Self::FiveMinutes => json!({"type": "ephemeral"}),
            Self::OneHour => json!({"type": "ephemeral", "ttl": "1h"}),
        }
    }

    pub fn seconds(self) -> i64 {
        match self {
            Self::FiveMinutes => 300,
            Self::OneHour => 3600,
        }
    }
}

impl FromStr for CacheTtl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_value(text.into()).map_err(|_| "use 5m or 1h".to_owned())
    }
}

pub fn text_block(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

/// A PDF's block with its page count, which neither its size nor a file ID tells. The count is in a field that
/// the API takes, so it stays with the block through every log and rewrite of the history.
pub fn with_page_count(mut block: Value, pages: usize) -> Value {
    block["context"] = format!("{PAGE_COUNT}{pages}").into();
    block
}

fn page_count(block: &Value) -> Option<u16> {
    block["context"].as_str()?.strip_prefix(PAGE_COUNT)?.parse().ok()
}

/// A reply's citations name the uploaded file that they cite, but a request's may not.
fn without_cited_file_ids(block: &Value) -> Cow<'_, Value> {
    let mut block = Cow::Borrowed(block);
    if block["citations"].is_array() {
        let citations = block.to_mut()["citations"].as_array_mut().into_iter().flatten();
        citations.filter_map(Value::as_object_mut).for_each(|citation| drop(citation.shift_remove("file_id")));
    }
    block
}

/// One content block, already encoded. Cheap to clone.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Block {
    json: Arc<RawValue>,
    #[serde(skip)]
    tokens: u64,
    #[serde(skip)]
    pdf_margin: u64,
    #[serde(skip)]
    most_tokens: u64,
    #[serde(skip)]
    is_thinking: bool,
    #[serde(skip)]
    is_document: bool,
    #[serde(skip)]
    is_marked: bool,
    /// Whether it holds something that only OpenAI takes back.
    #[serde(skip)]
    is_openai: bool,
}

impl Block {
    pub fn new(value: &Value) -> Self {
        let value = &*without_cited_file_ids(value);
        let json: Arc<RawValue> = serde_json::value::to_raw_value(value).expect("JSON encodes as JSON").into();
        let nested = value["content"].as_array().into_iter().flatten();
        let (mut bytes, mut tokens, mut pdf_margin) = (json.get().len(), 0, 0);
        for part in nested.chain([value]) {
            let encoded = part["source"]["data"].as_str().filter(|_| part["source"]["type"] == "base64").map(str::len);
            let by_size = match encoded {
                None => 0,
                Some(_) if part["type"] == "image" => PICTURE_TOKENS,
                Some(encoded) => PICTURE_TOKENS.max((encoded / PDF_BYTES_PER_TOKEN) as u64),
            };
            bytes -= encoded.unwrap_or(0);
            tokens += by_size;
            pdf_margin += (PICTURE_TOKENS * u64::from(page_count(part).unwrap_or(0))).saturating_sub(by_size);
        }
        let is_thinking = value["type"] == "thinking" || value["type"] == "redacted_thinking";
        Self {
            json,
            is_marked: value.get("cache_control").is_some(),
            tokens: tokens + tokens_in(bytes),
            pdf_margin,
            most_tokens: tokens + pdf_margin + bytes as u64,
            is_thinking,
            is_document: value["type"] == "document",
            is_openai: value.get(PHASE).is_some()
                || value["signature"].as_str().is_some_and(|signature| signature.starts_with(REASONING_PREFIX)),
        }
    }

    /// The block as Claude takes it, in a session that began with OpenAI.
    fn for_claude(&self) -> Option<Self> {
        if !self.is_openai {
            return Some(self.clone());
        }
        (!self.is_thinking).then(|| Self::new(&text_block(self.value()["text"].as_str().unwrap_or_default())))
    }

    /// Adds a cache breakpoint as the last field, without decoding the rest.
    fn mark(&mut self, ttl: CacheTtl) {
        let fields = self.json.get().strip_suffix('}').filter(|_| !self.is_marked);
        let marked = fields.map(|fields| format!("{fields},\"cache_control\":{}}}", ttl.marker()));
        if let Some(Ok(json)) = marked.map(RawValue::from_string) {
            (self.json, self.is_marked) = (json.into(), true);
        }
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }

    /// A high estimate.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    pub fn is_thinking(&self) -> bool {
        self.is_thinking
    }

    pub fn is_document(&self) -> bool {
        self.is_document
    }
}

impl<'de> Deserialize<'de> for Block {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(&Value::Object(Deserialize::deserialize(deserializer)?)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub content: Arc<Vec<Block>>,
}

impl Message {
    pub fn new(role: Role, content: &[Value]) -> Self {
        Self { role, content: Arc::new(content.iter().map(Block::new).collect()) }
    }

    pub fn tokens(&self) -> u64 {
        self.content.iter().map(Block::tokens).sum()
    }

    /// What its PDFs may take beyond [`Self::tokens`] if every page is dense.
    pub fn pdf_margin(&self) -> u64 {
        self.content.iter().map(|block| block.pdf_margin).sum()
    }

    /// Hands its JSON to `out`, without copying its blocks.
    pub(super) fn write(&self, mut out: impl FnMut(&[u8])) {
        out(match self.role {
            Role::User => br#"{"role":"user","content":["#,
            Role::Assistant => br#"{"role":"assistant","content":["#,
        });
        for (index, block) in self.content.iter().enumerate() {
            out(if index > 0 { b"," } else { b"" });
            out(block.json.get().as_bytes());
        }
        out(b"]}");
    }

    /// Sets a breakpoint on the last block that is `wanted`.
    fn mark(&mut self, ttl: CacheTtl, wanted: fn(&Block) -> bool) {
        if let Some(block) = Arc::make_mut(&mut self.content).iter_mut().rfind(|block| wanted(block)) {
            block.mark(ttl);
        }
    }
}

/// What to ask. Fields left as [`Request::new`] sets them are not sent.
#[derive(Clone, Debug)]
pub struct Request {
    pub model: Model,
    pub max_tokens: u64,
    pub system: String,
    pub tools: Definitions,
    pub messages: Vec<Message>,
    pub effort: Option<Effort>,
    /// A JSON schema that the API accepts, for `output_config.format`.
    pub format: Option<Value>,
    /// Send the tools, so that their cache entry is used, but let none be called.
    pub forbid_tools: bool,
    /// Let the server retry a refusal on another model.
    pub refusal_fallback: bool,
    pub cache_ttl: CacheTtl,
    /// Whether to set a breakpoint after the system prompt.
    pub cache_system: bool,
    /// Whether to set breakpoints in the history: at its end, and on its last document.
    pub cache_history: bool,
}

/// The fields of a Messages body that differ between the routes that take one.
pub(super) struct Envelope<'r> {
    pub anthropic_version: Option<&'static str>,
    /// `None` where the URL names the model.
    pub model: Option<&'r str>,
    pub stream: bool,
}

impl<'r> Envelope<'r> {
    /// For Anthropic's own API, without streaming.
    pub fn of(request: &'r Request) -> Self {
        Self { anthropic_version: None, model: Some(&request.model.id), stream: false }
    }
}

/// The fields of a Messages body that come before its messages.
#[derive(Serialize)]
struct Head<'r> {
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'r str>,
    max_tokens: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stream: bool,
    #[serde(flatten)]
    optional: serde_json::Map<String, Value>,
    #[serde(skip_serializing_if = "<[Value]>::is_empty")]
    tools: &'r Definitions,
}

impl Request {
    pub fn new(model: &Model, system: impl Into<String>, messages: Vec<Message>) -> Self {
        Self {
            max_tokens: DEFAULT_MAX_TOKENS.min(model.max_output),
            model: model.clone(),
            system: system.into(),
            tools: Definitions::default(),
            messages,
            effort: None,
            format: None,
            forbid_tools: false,
            refusal_fallback: false,
            cache_ttl: CacheTtl::default(),
            cache_system: true,
            cache_history: true,
        }
    }

    /// A high estimate of the prompt's size, from its bytes.
    pub fn prompt_tokens(&self) -> u64 {
        tokens_in(self.preamble_bytes()) + self.messages.iter().map(Message::tokens).sum::<u64>()
    }

    /// The most tokens that the prompt can hold: one for each byte of text that the API has not counted.
    /// `counted` is the API's count up to the end of the last reply.
    pub fn most_tokens(&self, counted: Option<u64>) -> u64 {
        let uncounted =
            self.messages.iter().rev().take_while(|message| counted.is_none() || message.role == Role::User);
        let blocks = uncounted.flat_map(|message| message.content.iter());
        let before = counted.unwrap_or_else(|| self.preamble_bytes() as u64);
        before + FRAMING_TOKENS + blocks.map(|block| block.most_tokens).sum::<u64>()
    }

    fn preamble_bytes(&self) -> usize {
        self.system.len() + self.tools.bytes() + self.format.as_ref().map_or(0, |schema| schema.to_string().len())
    }

    pub fn beta(&self) -> Option<&'static str> {
        self.refusal_fallback.then_some("server-side-fallback-2026-07-01")
    }

    /// The messages without any thinking that ends a reply, which no provider takes back.
    pub(super) fn history(&self) -> Vec<Message> {
        let mut messages = self.messages.clone();
        messages.retain_mut(|message| {
            while message.content.last().is_some_and(Block::is_thinking) {
                Arc::make_mut(&mut message.content).pop();
            }
            !message.content.is_empty()
        });
        messages
    }

    /// The body in the Messages format.
    pub(super) fn body(&self, envelope: Envelope) -> Payload {
        let mut optional = serde_json::Map::new();
        let mut set = |key: &str, value: Value| drop(optional.insert(key.to_owned(), value));
        if !self.system.trim().is_empty() {
            let mut block = text_block(&self.system);
            if self.cache_system {
                block["cache_control"] = self.cache_ttl.marker();
            }
            set("system", json!([block]));
        }
        if let Some(thinking) = self.thinking() {
            set("thinking", thinking);
        }
        let effort = self.effort.and_then(|wanted| self.model.effort(wanted)).map(|level| ("effort", json!(level)));
        let format = self.format.as_ref().map(|schema| ("format", json!({"type": "json_schema", "schema": schema})));
        if effort.is_some() || format.is_some() {
            set("output_config", effort.into_iter().chain(format).collect());
        }
        if self.forbid_tools && !self.tools.is_empty() {
            set("tool_choice", json!({"type": "none"}));
        }
        if self.refusal_fallback {
            set("fallbacks", json!("default"));
        }
        let mut messages = self.history();
        for message in messages.iter_mut().filter(|message| message.content.iter().any(|block| block.is_openai)) {
            message.content = Arc::new(message.content.iter().filter_map(Block::for_claude).collect());
        }
        if self.cache_history {
            self.set_breakpoints(&mut messages);
        }
        let Envelope { anthropic_version, model, stream } = envelope;
        let head = Head { anthropic_version, model, max_tokens: self.max_tokens, stream, optional, tools: &self.tools };
        Payload::with_messages(serde_json::to_vec(&head).expect("JSON encodes as JSON"), messages)
    }

    /// Turns thinking on, when an effort is given, for a model that has it off by default.
    fn thinking(&self) -> Option<Value> {
        let effort = self.effort?;
        match self.model.thinking {
            Thinking::Default => None,
            Thinking::Adaptive => Some(json!({"type": "adaptive"})),
            Thinking::Budget => {
                let budget = (MIN_THINKING_BUDGET << effort as u32).min(self.max_tokens / 2);
                (effort > Effort::Low && budget >= MIN_THINKING_BUDGET)
                    .then(|| json!({"type": "enabled", "budget_tokens": budget}))
            }
        }
    }

    fn set_breakpoints(&self, messages: &mut [Message]) {
        // The last request ended just before the last reply. Mark that place too if it is beyond the lookback.
        if let Some(reply) = messages.iter().rposition(|message| message.role == Role::Assistant)
            && reply > 0
            && messages[reply..].iter().map(|message| message.content.len()).sum::<usize>() >= CACHE_LOOKBACK
        {
            messages[reply - 1].mark(self.cache_ttl, |block| !block.is_thinking);
        }
        // Another question, even in another session, shares all up to the last document.
        if let Some(message) = messages.iter_mut().rfind(|message| message.content.iter().any(Block::is_document)) {
            message.mark(self.cache_ttl, Block::is_document);
        }
        if let Some(last) = messages.last_mut() {
            last.mark(self.cache_ttl, |block| !block.is_thinking);
        }
    }
}
