//! The records behind a reference in condensed material: their words, without IDs, signatures or images.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use serde_json::Value;

use super::file::Lines;
use crate::sources::Places;
use crate::workspace::{Redactor, is_env_file, text};

const PAGE_BYTES: usize = 12_000;

const NOISE: &[&str] = &["type", "role", "model", "signature", "encrypted_content", "usage", "source", "image_url"];

/// A page of the records from `line` on, less the first `skip` bytes. It ends by saying where the next one starts.
pub fn excerpt(path: &Path, line: usize, skip: usize, redactor: &Redactor, places: &Places) -> io::Result<String> {
    let places = places.with_session_folder(super::folder_of(path).as_deref().and_then(Path::to_str));
    let mut lines = Lines::open(path)?;
    let are_records = lines.are_records;
    let (mut page, mut env_calls) = (String::new(), HashSet::new());
    while let Some((number, raw)) = lines.next()? {
        if number < line && !raw.contains(".env") {
            continue;
        }
        let mut words = String::new();
        if are_records {
            let record: Value = text::parse_json(&raw).unwrap_or_default();
            let parts = [&record["message"], &record["payload"], &record["attachment"]["prompt"]];
            if !matches!(super::string(&record["type"]), "session_meta" | "turn_context" | "world_state" | "compacted")
            {
                parts.into_iter().for_each(|part| gather(part, "", &mut env_calls, &mut words));
            }
        }
        if number < line || words.is_empty() {
            continue;
        }
        let words = places.shorten(&redactor.redact(&words));
        let skip = if number == line { words.floor_char_boundary(skip) } else { 0 };
        let shown = text::head(&words[skip..], PAGE_BYTES.saturating_sub(page.len()));
        page.push_str(&format!("L{number}: {shown}"));
        if skip + shown.len() < words.len() {
            return Ok(format!("{page}\n[to go on: line {number}, skip {}]", skip + shown.len()));
        }
    }
    Ok(page + "[end of the transcript]")
}

/// Appends the strings in `value`. A call that names an env file is withheld, and so is its result.
fn gather(value: &Value, key: &str, env_calls: &mut HashSet<String>, words: &mut String) {
    match value {
        Value::String(string) if !string.is_empty() => words.push_str(&format!("{key}: {string}\n")),
        Value::Array(items) => items.iter().for_each(|item| gather(item, key, env_calls, words)),
        Value::Object(fields) => {
            let id = ["tool_use_id", "call_id", "id"].iter().find_map(|key| fields.get(*key)?.as_str());
            let input = ["input", "arguments", "command"].iter().find_map(|key| fields.get(*key));
            if let Some(id) = id.filter(|_| input.is_some_and(names_an_env_file)) {
                env_calls.insert(id.to_owned());
            }
            if id.is_some_and(|id| env_calls.contains(id)) {
                return words.push_str("(withheld: it concerns an env file)\n");
            }
            let wanted = |key: &str| !NOISE.contains(&key) && key != "id" && !key.ends_with("_id");
            fields.iter().filter(|(key, _)| wanted(key)).for_each(|(key, value)| gather(value, key, env_calls, words));
        }
        _ => {}
    }
}

fn names_an_env_file(input: &Value) -> bool {
    let input = input.to_string();
    let mut names = input.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
    names.any(|name| name.starts_with('.') && is_env_file(name))
}
