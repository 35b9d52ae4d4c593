//! Reads a coding session, a line at a time, into what was said and done. Any other text is read as notes.

mod claude;
mod codex;
mod condense;
mod entry;
mod excerpt;
mod file;

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::entry::{Entries, Entry, Kind};
pub use self::excerpt::excerpt;
use self::file::Lines;
use super::SourceError;
use super::material::pieces;
use crate::workspace::{Redactor, text};

const MAX_NOTES_BYTES: u64 = 16 * 1024 * 1024;
/// A longer one is split, so that a capture can stop and go on inside it.
const PARAGRAPH_BYTES: usize = 8000;

/// How far into a file its folder is looked for.
const HEAD_LINES: usize = 200;

pub struct Transcript {
    /// The program that wrote it, or `notes`.
    kind: &'static str,
    /// The folder the session began in.
    pub cwd: Option<String>,
    date: Option<String>,
    entries: Vec<Entry>,
    /// The size of the file, unpacked.
    pub bytes: u64,
    /// Lines that could not be read. A last line still being written does not count.
    pub skipped_lines: usize,
    /// Whether these are notes with bytes that are not UTF-8.
    pub is_garbled: bool,
}

/// The fields of a line that either format needs. The rest, most of the bytes, are never built.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Record<'a> {
    #[serde(rename = "type")]
    kind: Value,
    uuid: Value,
    cwd: Value,
    timestamp: Value,
    is_meta: Value,
    is_sidechain: Value,
    is_compact_summary: Value,
    is_api_error_message: Value,
    operation: Value,
    #[serde(rename = "log_version")]
    log_version: Value,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    attachment: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

impl Transcript {
    pub fn read(path: &Path, redactor: &Redactor) -> Result<Self, SourceError> {
        let unreadable = |error| SourceError::Read(path.to_owned(), error);
        let mut lines = Lines::open(path).map_err(unreadable)?;
        if !lines.are_records {
            return Self::notes(path, lines, redactor);
        }
        let mut entries = Entries::new(redactor);
        let (mut claude, mut codex) = (claude::Reader::default(), codex::Reader::default());
        let (mut kind, mut cwd, mut date) = ("Claude Code", None, None);
        let mut record_types = Vec::new();
        let mut offset = 0;
        while let Some((number, line)) = lines.next().map_err(unreadable)? {
            (entries.line, entries.offset) = (number, offset);
            offset += line.len() as u64;
            let Ok(record) = serde_json::from_str::<Record>(&line) else {
                entries.skipped_lines += usize::from((line.ends_with('\n') || number == 1) && !line.trim().is_empty());
                continue;
            };
            if !record.log_version.is_null() {
                return Err(SourceError::OwnLog(path.to_owned()));
            }
            cwd = cwd.or_else(|| record.folder());
            date = date.or_else(|| Some(record.timestamp.as_str()?.get(..10)?.to_owned()));
            if codex.read(&record, &line, &mut entries) {
                kind = "Codex";
            } else {
                claude.read(&record, &mut entries);
            }
            if record_types.len() < 5 && record.kind.is_string() && !record_types.contains(&record.kind) {
                record_types.push(record.kind);
            }
        }
        if !entries.met_a_message && lines.bytes > 0 {
            if record_types.is_empty() && entries.skipped_lines > 0 {
                return Err(SourceError::NotJsonLines(path.to_owned()));
            }
            let types = text::head(&Value::from(record_types).to_string(), 200).to_owned();
            return Err(SourceError::NoMessages { path: path.to_owned(), types });
        }
        let date = date.or_else(|| day_modified(path));
        let Entries { list: entries, skipped_lines, .. } = entries;
        Ok(Self { kind, cwd, date, entries, bytes: lines.bytes, skipped_lines, is_garbled: false })
    }

    fn notes(path: &Path, lines: Lines, redactor: &Redactor) -> Result<Self, SourceError> {
        let mut bytes = Vec::new();
        let read = lines.into_reader().take(MAX_NOTES_BYTES + 1).read_to_end(&mut bytes);
        read.map_err(|error| SourceError::Read(path.to_owned(), error))?;
        if bytes.contains(&0) {
            return Err(SourceError::NotText(path.to_owned()));
        }
        if bytes.len() as u64 > MAX_NOTES_BYTES {
            return Err(SourceError::NotesTooLarge(path.to_owned(), MAX_NOTES_BYTES >> 20));
        }
        // Redacted whole, since a private key can span paragraphs.
        let notes = text::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
        let notes = redactor.redact(&notes).lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
        let mut entries = Entries::new(redactor);
        for paragraph in notes.split("\n\n").flat_map(|paragraph| pieces(paragraph, PARAGRAPH_BYTES)) {
            entries.say(Kind::Note, paragraph);
        }
        let (date, is_garbled, bytes) = (day_modified(path), str::from_utf8(&bytes).is_err(), bytes.len() as u64);
        Ok(Self { kind: "notes", cwd: None, date, entries: entries.list, bytes, skipped_lines: 0, is_garbled })
    }
}

impl Record<'_> {
    fn folder(&self) -> Option<String> {
        match self.kind == "session_meta" {
            true => parse(self.payload)["cwd"].as_str().map(str::to_owned),
            false => self.cwd.as_str().map(str::to_owned),
        }
    }
}

/// The folder a session began in. A subagent's own file has none: its report is in its parent's.
pub fn folder_of(path: &Path) -> Option<PathBuf> {
    let mut lines = Lines::open(path).ok()?;
    while let Some((_, line)) = lines.next().ok()?.filter(|(number, _)| *number <= HEAD_LINES) {
        let record: Record = serde_json::from_str(&line).unwrap_or_default();
        if let Some(folder) = record.folder() {
            let is_subagent = record.is_sidechain == true || !parse(record.payload)["source"]["subagent"].is_null();
            return (!is_subagent).then(|| folder.into());
        }
    }
    None
}

fn day_modified(path: &Path) -> Option<String> {
    let modified = jiff::Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok()?;
    Some(jiff::tz::TimeZone::UTC.to_datetime(modified).date().to_string())
}

fn parse(json: Option<&RawValue>) -> Value {
    json.and_then(|json| text::parse_json(json.get()).ok()).unwrap_or_default()
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The texts in a message's content, be it a string, a block or a list of blocks.
fn texts(content: &Value) -> impl Iterator<Item = &str> {
    let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    blocks.iter().filter_map(|block| block.as_str().or(block["text"].as_str()))
}

fn joined(content: &Value) -> Cow<'_, str> {
    content.as_str().map_or_else(|| texts(content).collect::<Vec<_>>().join("\n").into(), Cow::from)
}

/// The string under `key` in each object of a list.
fn each<'v>(list: &'v Value, key: &'v str) -> impl Iterator<Item = &'v str> {
    list.as_array().into_iter().flatten().map(move |object| string(&object[key]))
}

/// The words of a command that could be paths.
fn words_of(command: &str) -> impl Iterator<Item = &str> {
    command.split(|c: char| c.is_whitespace() || "\"'`;|&<>()=,*".contains(c)).filter(|word| !word.is_empty())
}

/// What lies between `<name>` and `</name>`.
fn element<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    Some(text.split_once(&format!("<{name}>"))?.1.rsplit_once(&format!("</{name}>"))?.0.trim())
}

#[cfg(test)]
mod tests;
