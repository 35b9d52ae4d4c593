//! Read: numbered lines of a text file, within a byte budget.

use std::fmt::Write as _;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, ToolError, blocking, text_file};
use crate::policy::Access;
use crate::workspace::text::{count, decode, head};

const DEFAULT_LINES: usize = 2000;
const MAX_OUTPUT_BYTES: usize = 60_000;
const MAX_LINE_BYTES: usize = 4000;

pub struct Read;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// Absolute, or relative to the repository root
    file_path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Byte of the first line to start at, to go on with a line that was cut
    column: Option<usize>,
}

impl Tool for Read {
    const NAME: &'static str = "Read";
    type Input = Input;

    fn description(&self) -> String {
        "Reads a text file, an image or a PDF. Text comes as a line number, a tab and the line, up to 2000 lines at a \
         time. Read several files in one reply when you can."
            .to_owned()
    }

    fn access(&self, input: &Input, cx: &Context) -> Result<Access, ToolError> {
        Ok(Access::Read(cx.workspace.resolve(&input.file_path)?))
    }

    async fn call(&self, input: Input, cx: &Context) -> Result<Output, ToolError> {
        blocking(cx, move |cx| {
            let path = cx.workspace.resolve(&input.file_path)?;
            let bytes = text_file::load(&path, cx)?;
            let output = Output::text(numbered(&decode(&bytes), &input));
            Ok(Output { stamp: Some(text_file::stamp_as_read(&path, &bytes)), ..output })
        })
        .await
    }
}

fn numbered(text: &str, input: &Input) -> String {
    let (first, total) = (input.offset.unwrap_or(1).max(1), text.lines().count());
    if total == 0 {
        return "[The file is empty.]".to_owned();
    }
    if first > total {
        return format!("[Offset {first} is past the end: the file has {}.]", count(total, "line"));
    }
    let limit = input.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES);
    let (mut shown, mut last) = (String::new(), first);
    for (number, line) in (1..).zip(text.lines()).skip(first - 1).take(limit) {
        let (start, room) = match input.column.filter(|_| number == first) {
            Some(column) => (line.floor_char_boundary(column.saturating_sub(1)), MAX_OUTPUT_BYTES),
            None => (0, MAX_LINE_BYTES),
        };
        let part = head(&line[start..], room);
        if number > first && shown.len() + part.len() > MAX_OUTPUT_BYTES {
            break;
        }
        let _ = write!(shown, "{number}\t{part}");
        let end = start + part.len();
        if end < line.len() {
            let _ = write!(shown, "… [{} more bytes: Read with offset={number}, column={}]", line.len() - end, end + 1);
        }
        shown.push('\n');
        last = number;
    }
    if last < total {
        let _ = write!(shown, "[Lines {first}-{last} of {total}. Read with offset={} for more.]", last + 1);
    }
    shown
}
