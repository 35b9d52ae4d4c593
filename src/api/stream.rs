//! Turns a stream of server-sent events into one whole reply.

use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::{Stream, StreamExt, stream};
use serde_json::{Map, Value, json};
use sse_stream::SseByteStream;
use tokio_util::bytes::Bytes;

use super::error::causes;
use super::{ApiError, Reply};
use crate::workspace::text::{head, parse_json};

const KNOWN_EVENTS: &[&str] = &[
    "message_start",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
    "message_delta",
    "message_stop",
    "error",
];
/// Far more than the longest reply, with its framing.
const MAX_STREAM_BYTES: usize = 128 << 20;

/// A reply as far as it has arrived. It outlives a broken or cancelled stream, whose usage is still owed.
#[derive(Default)]
pub struct Assembler {
    pub request_id: Option<String>,
    message: Option<Map<String, Value>>,
    usage: Map<String, Value>,
    /// By index, since some servers interleave blocks.
    blocks: BTreeMap<u64, OpenBlock>,
}

struct OpenBlock {
    fields: Map<String, Value>,
    input_json: String,
}

impl Assembler {
    /// Reads up to `message_stop`, showing each event to `observe`. A stream that ends sooner is an error.
    pub async fn read<E: std::error::Error + Send + Sync + 'static>(
        &mut self,
        bytes: impl Stream<Item = Result<Bytes, E>>,
        mut observe: impl FnMut(&Value),
    ) -> Result<Reply, ApiError> {
        let mut size = 0;
        let bounded = bytes.take_while(|chunk| {
            size += chunk.as_ref().map_or(0, Bytes::len);
            std::future::ready(size <= MAX_STREAM_BYTES)
        });
        // Some servers leave off the blank line that ends the last event.
        let closed = bounded.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
        let mut events = pin!(SseByteStream::new(closed));
        while let Some(sse) = events.next().await {
            let sse = sse.map_err(|error| ApiError::Broken(causes(&error)))?;
            let Some(data) = sse.data else { continue };
            let malformed = || ApiError::Broken(format!("malformed event: {}", head(&data, 200)));
            let event: Value = match parse_json(&data) {
                Ok(event) => event,
                Err(_) if sse.event.as_deref().is_some_and(|name| !KNOWN_EVENTS.contains(&name)) => continue,
                Err(_) => return Err(malformed()),
            };
            let kind = event["type"].as_str().or(sse.event.as_deref()).unwrap_or_default();
            if kind == "error" {
                return Err(ApiError::from_event(&event));
            }
            self.apply(kind, &event).ok_or_else(malformed)?;
            if kind != "ping" {
                observe(&event);
            }
            if kind == "message_stop" {
                let reply = self.so_far().filter(|reply| reply.stop_reason.is_some());
                return reply.ok_or_else(|| ApiError::Broken("it ended with no stop reason".to_owned()));
            }
        }
        Err(ApiError::Broken("the stream ended before message_stop".to_owned()))
    }

    /// What has arrived, if the message has begun. Tool input that is not whole JSON is left as a string.
    pub fn so_far(&self) -> Option<Reply> {
        let mut reply: Reply = serde_json::from_value(self.message.clone()?.into()).ok()?;
        reply.usage = self.usage.clone().into();
        for block in self.blocks.values() {
            let mut fields = block.fields.clone();
            if !block.input_json.trim().is_empty() {
                let input = parse_json(&block.input_json).unwrap_or_else(|_| block.input_json.as_str().into());
                fields.insert("input".to_owned(), input);
            }
            reply.content.push(fields.into());
        }
        Some(reply)
    }

    /// `None` if an event of a known kind lacks what that kind must have.
    fn apply(&mut self, kind: &str, event: &Value) -> Option<()> {
        match kind {
            "message_start" => {
                let mut message = event["message"].as_object()?.clone();
                message.retain(|key, value| !value.is_null() || key.starts_with("stop_"));
                overwrite(&mut self.usage, &event["message"]["usage"]);
                self.message = Some(message);
                self.blocks.clear();
            }
            "content_block_start" => {
                let block =
                    OpenBlock { fields: event["content_block"].as_object()?.clone(), input_json: String::new() };
                self.blocks.insert(event["index"].as_u64()?, block);
            }
            "content_block_delta" => self.blocks.get_mut(&event["index"].as_u64()?)?.apply(&event["delta"])?,
            "message_delta" => {
                overwrite(self.message.as_mut()?, event.get("delta")?);
                overwrite(&mut self.usage, &event["usage"]);
            }
            _ => {}
        }
        Some(())
    }
}

impl OpenBlock {
    fn apply(&mut self, delta: &Value) -> Option<()> {
        match delta["type"].as_str()? {
            "text_delta" => self.append("text", delta)?,
            "thinking_delta" => self.append("thinking", delta)?,
            "input_json_delta" => self.input_json.push_str(delta["partial_json"].as_str()?),
            "signature_delta" => drop(self.fields.insert("signature".to_owned(), delta["signature"].as_str()?.into())),
            "citations_delta" => {
                let citations = self.fields.entry("citations").or_insert(Value::Null);
                if citations.is_null() {
                    *citations = json!([]);
                }
                citations.as_array_mut()?.push(delta.get("citation")?.clone());
            }
            "compaction_delta" => {
                for key in ["content", "encrypted_content"] {
                    self.fields.insert(key.to_owned(), delta[key].clone());
                }
            }
            _ => {}
        }
        Some(())
    }

    fn append(&mut self, key: &str, delta: &Value) -> Option<()> {
        let Value::String(text) = self.fields.entry(key).or_insert_with(|| "".into()) else { return None };
        text.push_str(delta[key].as_str()?);
        Some(())
    }
}

/// Counts in a delta are totals so far, so the latest that is not null wins.
fn overwrite(fields: &mut Map<String, Value>, update: &Value) {
    let present = update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.extend(present.map(|(key, value)| (key.clone(), value.clone())));
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn decode(chunks: Vec<&[u8]>) -> Result<Reply, ApiError> {
        let chunks = chunks.into_iter().map(|chunk| Ok::<_, std::io::Error>(Bytes::copy_from_slice(chunk)));
        Assembler::default().read(stream::iter(chunks), |_| {}).now_or_never().unwrap()
    }

    fn sample(line_end: &str) -> Vec<u8> {
        let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        let events = [
            json!({"type": "message_start", "message": {"id": "m", "usage": {"input_tokens": 9, "output_tokens": 1}}}),
            start(0, json!({"type": "thinking", "thinking": ""})),
            delta(0, json!({"type": "signature_delta", "signature": "sig"})),
            start(1, json!({"type": "text", "text": "", "citations": null})),
            start(2, json!({"type": "tool_use", "id": "t", "name": "Read"})),
            delta(2, json!({"type": "input_json_delta", "partial_json": "{\"a\": \"🦀\\ud83d"})),
            delta(1, json!({"type": "text_delta", "text": "日本語"})),
            delta(1, json!({"type": "citations_delta", "citation": {"cited_text": "x"}})),
            delta(1, json!({"type": "novel_delta"})),
            delta(2, json!({"type": "input_json_delta", "partial_json": "\"}"})),
            start(3, json!({"type": "novel", "kept": true})),
            json!({"type": "novel_event"}),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": null, "output_tokens": 7}}),
            json!({"type": "message_stop"}),
        ];
        let frame = |event: &Value| {
            format!("event: {}{line_end}data: {event} {line_end}{line_end}", event["type"].as_str().unwrap())
        };
        events.iter().map(frame).collect::<String>().into_bytes()
    }

    #[test]
    fn interleaved_and_unknown_blocks_are_assembled_by_index() {
        let reply = decode(vec![&sample("\n")]).unwrap();
        let expected = json!([
            {"type": "thinking", "thinking": "", "signature": "sig"},
            {"type": "text", "text": "日本語", "citations": [{"cited_text": "x"}]},
            {"type": "tool_use", "id": "t", "name": "Read", "input": {"a": "🦀\u{fffd}"}},
            {"type": "novel", "kept": true},
        ]);
        assert_eq!(json!(reply.content), expected);
        assert_eq!(reply.usage, json!({"input_tokens": 9, "output_tokens": 7}));
    }

    #[test]
    fn any_split_of_a_stream_decodes_alike() {
        let whole = decode(vec![&sample("\n")]).unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..300 {
            let bytes = sample(["\n", "\r\n", "\r"][round % 3]);
            let (mut rest, mut chunks) = (&bytes[..], Vec::new());
            while !rest.is_empty() {
                let (chunk, after) = rest.split_at(random.usize(1..=rest.len().min(1 + round / 3)));
                chunks.push(chunk);
                rest = after;
            }
            assert_eq!(decode(chunks).unwrap(), whole, "round {round}");
        }
    }

    #[test]
    fn a_stream_cut_anywhere_is_an_error() {
        let bytes = sample("\n");
        for end in 0..bytes.trim_ascii_end().len() {
            assert!(matches!(decode(vec![&bytes[..end]]), Err(ApiError::Broken(_))), "cut at {end}");
        }
    }
}
