//! A request as the model reads it: one row of blocks, each with its size and a digest of all before it.
//! The cache and the thinking signatures both hang on those digests.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::files::Files;
use super::models::Model;

const BYTES_PER_TOKEN: usize = 4;
/// For an image, and for each page of a PDF.
const PICTURE_TOKENS: u64 = 1500;

/// Why the real service would answer 400.
pub type Checked<T = ()> = Result<T, String>;

pub fn require(holds: bool, problem: impl std::fmt::Display) -> Checked {
    if holds { Ok(()) } else { Err(problem.to_string()) }
}

pub fn only_fields(object: &Value, known: &str) -> Checked {
    let fields = object.as_object().ok_or_else(|| format!("{object:.80}: Input should be a valid dictionary"))?;
    let extra = fields.keys().find(|field| !known.split_whitespace().any(|name| name == *field));
    extra.map_or(Ok(()), |field| Err(format!("{field}: Extra inputs are not permitted")))
}

/// The form of tool names, call IDs and a batch's custom IDs.
pub fn is_identifier(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Content as blocks; a bare string is one text block.
pub fn blocks(content: &Value) -> Cow<'_, [Value]> {
    match content {
        Value::String(text) => vec![json!({"type": "text", "text": text})].into(),
        other => list(other).into(),
    }
}

pub fn tokens_in(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub struct Position {
    /// Of the model and everything up to and including this block.
    pub digest: u64,
    /// Likewise a running total.
    pub tokens: u64,
    /// Its distance from the start as the cache counts it: a run of calls or results is one step.
    pub step: usize,
    /// The `ttl` of its breakpoint.
    pub breakpoint: Option<String>,
}

#[derive(Default)]
pub struct Prompt {
    pub positions: Vec<Position>,
    model: String,
    /// A digest of all but the thinking blocks.
    context: u64,
    /// Each `context` since the user last spoke, since a paused turn is several replies in one.
    turn_contexts: Vec<u64>,
    last_signature: Option<u64>,
    last_kind: String,
    pages: usize,
    images: usize,
}

impl Prompt {
    pub fn read(body: &Value, files: &Files) -> Checked<Self> {
        let mut prompt = Self { model: string(&body["model"]).to_owned(), ..Self::default() };
        list(&body["tools"]).iter().try_for_each(|tool| prompt.push("tools", tool, files))?;
        blocks(&body["system"]).iter().try_for_each(|block| prompt.push("system", block, files))?;
        // These settings are part of what the cache matches, from the messages on.
        let settings = json!([body["tool_choice"], body["thinking"], body["output_config"]]).to_string();
        let first_message = prompt.positions.len();
        for message in list(&body["messages"]) {
            let role = string(&message["role"]);
            blocks(&message["content"]).iter().try_for_each(|block| prompt.push(role, block, files))?;
        }
        for position in &mut prompt.positions[first_message..] {
            position.digest = digest((position.digest, &settings));
        }
        let most = Model::named(&prompt.model).media_limit();
        require(prompt.pages <= most, format_args!("A maximum of {most} PDF pages may be provided"))?;
        require(prompt.images <= most, format_args!("A maximum of {most} images may be provided"))?;
        prompt.check_breakpoints(&body["cache_control"])?;
        Ok(prompt)
    }

    pub fn tokens(&self) -> u64 {
        self.positions.last().map_or(0, |last| last.tokens)
    }

    fn push(&mut self, role: &str, block: &Value, files: &Files) -> Checked {
        let fields = block.as_object().into_iter().flatten().filter(|(name, _)| *name != "cache_control");
        let encoded = serde_json::to_string(&fields.collect::<Vec<_>>()).unwrap();
        let own = digest((role, &encoded));
        let kind = string(&block["type"]);
        match kind {
            "thinking" => self.verify(block)?,
            "redacted_thinking" => {}
            _ => self.context = digest((self.context, own)),
        }
        if role != "assistant" {
            self.turn_contexts.clear();
        }
        self.turn_contexts.push(self.context);

        let mut tokens = tokens_in(&encoded);
        for media in list(&block["content"]).iter().chain([block]).filter(|part| part.get("source").is_some()) {
            let pages = files.pages(media)?;
            *if media["type"] == "image" { &mut self.images } else { &mut self.pages } += pages;
            if pages > 0 {
                tokens = tokens - tokens_in(string(&media["source"]["data"])) + pages as u64 * PICTURE_TOKENS;
            }
        }
        let same_run = kind == self.last_kind && matches!(kind, "tool_use" | "tool_result");
        let (before, step) = self.positions.last().map_or((digest(&self.model), 0), |last| (last.digest, last.step));
        self.positions.push(Position {
            digest: digest((before, own)),
            tokens: self.tokens() + tokens,
            step: step + usize::from(!same_run),
            breakpoint: lifetime(&block["cache_control"])?,
        });
        self.last_kind = kind.to_owned();
        Ok(())
    }

    fn check_breakpoints(&mut self, automatic: &Value) -> Checked {
        let automatic = lifetime(automatic)?;
        let marked = self.positions.iter().filter(|position| position.breakpoint.is_some()).count();
        let count = marked + usize::from(automatic.is_some());
        require(count <= 4, format_args!("A maximum of 4 blocks with cache_control may be provided. Found {count}."))?;
        if let Some((ttl, last)) = automatic.zip(self.positions.last_mut()) {
            let agreed = *last.breakpoint.get_or_insert(ttl.clone()) == ttl;
            require(agreed, "cache_control: the top-level ttl differs from the last block's")?;
        }
        let lifetimes = self.positions.iter().filter_map(|position| position.breakpoint.as_deref());
        require(lifetimes.is_sorted_by_key(|ttl| ttl == "5m"), "cache_control: ttl='1h' must not come after ttl='5m'")
    }

    /// Signs the thinking blocks of a reply to this prompt, unless the script did.
    pub fn sign(&self, content: &mut [Value]) {
        let mut previous = self.last_signature;
        for block in content.iter_mut().filter(|block| block["type"] == "thinking") {
            if block.get("signature").is_none() {
                let words = digest(string(&block["thinking"]));
                let parts = [words, digest(&self.model), self.context, previous.unwrap_or(0)];
                block["signature"] = parts.map(|part| format!("{part:016x}")).join("/").into();
            }
            previous = Some(digest(string(&block["signature"])));
        }
    }

    /// The oldest and the newest thinking may be left out, but those that stay must be as they were,
    /// with no gap, after the same conversation.
    fn verify(&mut self, block: &Value) -> Checked {
        const INVALID: &str = "Invalid `signature` in `thinking` block";
        let signature = string(&block["signature"]);
        let parts: Vec<u64> = signature.split('/').filter_map(|part| u64::from_str_radix(part, 16).ok()).collect();
        let [words, model, context, previous] = parts[..] else { return Err(INVALID.to_owned()) };
        require(block["thinking"].as_str().map(digest) == Some(words), INVALID)?;
        let in_sequence = self.last_signature.replace(digest(signature)).is_none_or(|last| last == previous);
        // Another model's thinking is dropped unread.
        let bound = model == digest(&self.model) && Model::named(&self.model).binds_thinking;
        let in_place = in_sequence && self.turn_contexts.contains(&context);
        require(!bound || in_place, format_args!("{INVALID}. It is bound to a different conversation."))
    }
}

fn lifetime(marker: &Value) -> Checked<Option<String>> {
    if marker.is_null() {
        return Ok(None);
    }
    only_fields(marker, "type ttl")?;
    let ttl = marker.get("ttl").map_or("5m", string);
    require(marker["type"] == "ephemeral" && matches!(ttl, "5m" | "1h"), "cache_control: unknown type or ttl")?;
    Ok(Some(ttl.to_owned()))
}
