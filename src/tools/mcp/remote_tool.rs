//! One tool of an MCP server, with its name, schema and results put in forms that the API accepts.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::FutureExt;
use rmcp::model::CallToolRequestParams;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};

use crate::api::text_block;
use crate::policy::Access;
use crate::tools::toolbox::{Entry, Function};
use crate::tools::{Output, ToolError, Toolbox};
use crate::workspace::media::Media;
use crate::workspace::text::{digest, head};

const CALL_LIMIT: Duration = Duration::from_secs(600);
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 4000;

#[derive(Clone)]
pub struct Server {
    pub name: String,
    pub peer: Peer<RoleClient>,
    pub complaint: Option<super::Complaint>,
}

pub fn entry(server: Server, tool: &rmcp::model::Tool, toolbox: &Toolbox) -> Entry {
    let read_only = tool.annotations.as_ref().and_then(|hints| hints.read_only_hint).unwrap_or(false);
    let mut description = head(tool.description.as_deref().unwrap_or(&tool.name), MAX_DESCRIPTION_BYTES).to_owned();
    let mut schema = (*tool.input_schema).clone();
    schema.insert("type".to_owned(), json!("object"));
    // The API refuses these at the top of a schema.
    for keyword in ["oneOf", "anyOf", "allOf"] {
        if let Some(choices) = schema.shift_remove(keyword) {
            description += &format!("\nThe input must also fit {}", json!({keyword: choices}));
        }
    }
    let name = api_name(&format!("mcp__{}__{}", server.name, tool.name), toolbox);
    let tool = tool.name.clone();
    let run = move |input: Value| {
        let request =
            CallToolRequestParams::new(tool.clone()).with_arguments(input.as_object().cloned().unwrap_or_default());
        call(server.clone(), request).boxed()
    };
    let handler = Box::new(Function { access: Access::External { read_only }, run });
    Entry { name, description, schema: schema.into(), handler }
}

/// `full` in the API's alphabet. A name that is too long, or taken, ends in a digest.
fn api_name(full: &str, toolbox: &Toolbox) -> String {
    let name = full.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    if name.len() <= MAX_NAME_BYTES && toolbox.get(&name).is_none() {
        return name;
    }
    format!("{}_{}", head(&name, MAX_NAME_BYTES - 9), &digest(full.as_bytes())[..8])
}

async fn call(Server { name, peer, complaint }: Server, request: CallToolRequestParams) -> Result<Output, ToolError> {
    let failed = |cause: &str| ToolError::new(format!("The MCP server {name} failed: {cause}."));
    let result = match (tokio::time::timeout(CALL_LIMIT, peer.call_tool(request)).await, complaint) {
        (Ok(Ok(result)), _) => result,
        (Ok(Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_)))), Some(complaint)) => {
            let words = super::hear(complaint).await;
            return Err(failed(
                &words.map_or_else(|| super::describe(&error), |words| format!("it ended with: {words}")),
            ));
        }
        (Ok(Err(error)), _) => return Err(failed(&super::describe(&error))),
        (Err(_), _) => return Err(failed("it did not answer in time")),
    };
    let parts: Vec<Value> = result.content.iter().map(|part| json!(part)).collect();
    let mut content: Vec<Value> = parts.iter().map(block).collect();
    let structured = result.structured_content.filter(|value| !is_repeated(value, &parts));
    content.extend(structured.map(|value| text_block(value.to_string())));
    if result.is_error == Some(true) {
        let words: Vec<&str> = content.iter().filter_map(|block| block["text"].as_str()).collect();
        return Err(ToolError::new(words.join("\n")));
    }
    Ok(Output { content, stamp: None })
}

/// Most servers also give their structured result as content: whole, or the one value or list that it wraps.
fn is_repeated(structured: &Value, parts: &[Value]) -> bool {
    let is_said = |value: &Value| {
        let mut texts = parts.iter().filter_map(|part| part["text"].as_str());
        parts.contains(value)
            || texts.any(|text| value == text || serde_json::from_str(text).is_ok_and(|said: Value| said == *value))
    };
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    let items = wrapped.and_then(Value::as_array).filter(|items| !items.is_empty());
    is_said(structured) || wrapped.is_some_and(is_said) || items.is_some_and(|items| items.iter().all(is_said))
}

fn block(part: &Value) -> Value {
    let body = part.get("resource").unwrap_or(part);
    let Some(encoded) = body["data"].as_str().or(body["blob"].as_str()) else {
        return text_block(body["text"].as_str().map_or_else(|| part.to_string(), str::to_owned));
    };
    let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let kind = body["mimeType"].as_str().unwrap_or("binary");
    match Media::identify("", &bytes) {
        Ok(Some(image @ Media::Image { .. })) => image.block(&bytes),
        Ok(None) if kind.starts_with("text/") => text_block(String::from_utf8_lossy(&bytes)),
        Ok(_) => text_block(format!("[{} bytes of {kind} left out]", bytes.len())),
        Err(error) => text_block(format!("[{kind} left out: {error}]")),
    }
}
