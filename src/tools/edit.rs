//! Edit: replaces exact text, and leaves every other byte of the file as it was.

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::Deserialize;

use super::text_file::{self, MAX_FILE_BYTES};
use super::{Context, Output, Tool, ToolError, blocking, line_endings, write};
use crate::policy::Access;
use crate::workspace::Redactor;
use crate::workspace::text::{count, head};

/// How much of a file is compared with a failed `old_string`, and how much of the nearest text is shown.
const MAX_COMPARED_LINES: usize = 50_000;
const MAX_SHOWN_LINES: usize = 12;
const MAX_LINE_BYTES: usize = 300;

pub struct Edit;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    /// Exactly as in the file, without Read's line numbers
    old_string: String,
    new_string: String,
    /// Replace every occurrence
    #[serde(default)]
    replace_all: bool,
}

#[derive(Debug, PartialEq)]
enum Miss {
    NotFound,
    /// The first lines that match, and the number of matches.
    Ambiguous(Vec<usize>, usize),
    TooLarge,
}

impl Tool for Edit {
    const NAME: &'static str = "Edit";
    type Input = Input;

    fn description(&self) -> String {
        "Replaces old_string with new_string in a file that you have read or written. old_string must occur exactly \
         once, unless replace_all is set. Line endings and encoding are kept."
            .to_owned()
    }

    fn access(&self, input: &Input, cx: &Context) -> Result<Access, ToolError> {
        Ok(Access::Write(cx.resolve(&input.file_path)?))
    }

    async fn call(&self, input: Input, cx: &Context) -> Result<Output, ToolError> {
        let plain = |text: &str| text.replace("\r\n", "\n");
        let (old, new) = (plain(input.old_string.trim_start_matches('\u{feff}')), plain(&input.new_string));
        if old == new {
            return Err(ToolError::new("old_string and new_string are the same, so there is nothing to change."));
        }
        blocking(cx, move |cx| {
            write::change(&input.file_path, cx, |path, text| match (text, old.is_empty()) {
                (None | Some([]), true) => Ok((input.new_string.into_bytes(), format!("Created {path}."))),
                (Some(_), true) => Err(ToolError::new("old_string is empty. Give the text to replace, or use Write.")),
                (None, false) => Err(text_file::missing(path, cx)),
                (Some(text), false) => match replace(text, &old, &new, input.replace_all) {
                    Ok((text, places)) => Ok((text, format!("Edited {path} ({}).", count(places, "replacement")))),
                    Err(Miss::NotFound) => Err(ToolError::new(format!(
                        "old_string is not in {path}. {}",
                        advice(text, &old, &cx.redactor)
                    ))),
                    Err(Miss::Ambiguous(lines, places)) => Err(ToolError::new(format!(
                        "old_string matches {places} places in {path}, first at lines {lines:?}. Add nearby lines to \
                         pick one, or set replace_all."
                    ))),
                    Err(Miss::TooLarge) => Err(ToolError::new(format!("{path} would be over {MAX_FILE_BYTES} bytes."))),
                },
            })
        })
        .await
    }
}

/// The new text and the number of replacements. `old` and `new` end their lines with LF, which also matches CRLF.
fn replace(text: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, usize), Miss> {
    let (plain, old, new) = (text.replace("\r\n", "\n"), old.as_bytes(), new.as_bytes());
    let starts: Vec<usize> = plain.find_iter(old).collect();
    let first = *starts.first().ok_or(Miss::NotFound)?;
    if !all && plain[first + 1..].contains_str(old) {
        let lines = starts.iter().take(5).map(|start| plain[..*start].find_iter("\n").count() + 1);
        return Err(Miss::Ambiguous(lines.collect(), starts.len().max(2)));
    }
    if starts.len().saturating_mul(new.len()) as u64 > MAX_FILE_BYTES {
        return Err(Miss::TooLarge);
    }
    // What the two strings share at either end is not rewritten, so a file of mixed line endings keeps them.
    let lead = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let trail = old[lead..].iter().rev().zip(new[lead..].iter().rev()).take_while(|(a, b)| a == b).count();
    let as_lf = &new[lead..new.len() - trail];
    let as_crlf = as_lf.replace("\n", "\r\n");
    let breaks: Vec<usize> = plain.find_iter("\n").collect();
    let crlf_breaks: Vec<usize> = text.find_iter("\r\n").enumerate().map(|(dropped, at)| at - dropped).collect();
    let in_text = |at: usize| at + crlf_breaks.partition_point(|crlf| *crlf < at);
    let (mut edited, mut done) = (Vec::with_capacity(text.len()), 0);
    for start in &starts {
        let ending = breaks.get(breaks.partition_point(|at| at < start)).or(breaks.last());
        let is_crlf = ending.is_some_and(|at| crlf_breaks.binary_search(at).is_ok());
        let gone = in_text(start + lead)..in_text(start + old.len() - trail);
        edited.extend(&text[done..gone.start]);
        match text[gone.clone()].contains(&b'\n') {
            true => edited.extend(line_endings::carry_over(&text[gone.clone()], as_lf)),
            false => edited.extend(if is_crlf { &as_crlf } else { as_lf }),
        }
        done = gone.end;
    }
    edited.extend(&text[done..]);
    Ok((edited, starts.len()))
}

/// Why `old` may have missed, with the text most like it.
fn advice(text: &[u8], old: &str, redactor: &Redactor) -> String {
    if old.contains(Redactor::MARK) {
        return format!("{} stands for a secret: choose text that does not include it.", Redactor::MARK);
    }
    if old.contains('\u{fffd}') && !text.is_utf8() {
        return "\u{fffd} stands for bytes that are not UTF-8: choose text that does not include it.".to_owned();
    }
    let text = text.to_str_lossy();
    let text = redactor.redact(&text);
    let lines: Vec<&str> = text.lines().take(MAX_COMPARED_LINES).map(|line| head(line, MAX_LINE_BYTES)).collect();
    let wanted: Vec<&str> = old.lines().take(MAX_SHOWN_LINES).map(|line| head(line, MAX_LINE_BYTES)).collect();
    let Some(start) = nearest(&lines, &wanted) else {
        return "Read the file again, and copy the text exactly.".to_owned();
    };
    let near = &lines[start..lines.len().min(start + wanted.len())];
    let only_in_file = |character: char| near.iter().any(|line| line.contains(character)) && !old.contains(character);
    let cause = if only_in_file('\t') {
        "The file has tabs where you sent spaces. "
    } else if only_in_file('\u{a0}') {
        "The file has a no-break space, U+00A0. "
    } else if old.contains('\t') && !near.iter().any(|line| line.contains('\t')) {
        "You sent tabs, and the file has none there. "
    } else if near.iter().zip(&wanted).any(|(line, sent)| line != sent && line.trim_end() == sent.trim_end()) {
        "The spaces at the ends of the lines differ. "
    } else if only_in_file('\r') {
        "The file has a CR with no LF after it. "
    } else {
        ""
    };
    format!("{cause}The nearest text starts at line {}:\n{}", start + 1, near.join("\n"))
}

/// Where `wanted` would start, going by the line most like its longest, white space aside.
fn nearest(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let (index, anchor) = wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let likeness = lines.iter().map(|line| strsim::sorensen_dice(line, anchor)).enumerate();
    let (at, best) = likeness.rev().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (best >= 0.4).then(|| at.saturating_sub(index))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, old: &str, new: &str) -> String {
        String::from_utf8(replace(text.as_bytes(), old, new, true).unwrap().0).unwrap()
    }

    #[test]
    fn new_lines_take_the_ending_of_the_line_they_join() {
        assert_eq!(edited("a\r\nb\r\n", "a\nb", "a\nx\nb"), "a\r\nx\r\nb\r\n");
        assert_eq!(edited("a\r\nb", "b", "b\nc"), "a\r\nb\r\nc");
        assert_eq!(edited("a\r\na\n", "a", "a\nx"), "a\r\nx\r\na\nx\n");
        assert_eq!(edited("a\r\nb\r\nc", "\nb", ""), "a\r\nc");
        assert_eq!(edited("a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nd"), "a\r\nb\nd\r\n");
    }

    #[test]
    fn matches_that_overlap_are_ambiguous() {
        assert_eq!(replace(b"x\nx\nx\n", "x\nx", "y", false), Err(Miss::Ambiguous(vec![1], 2)));
    }

    #[test]
    fn growth_past_the_file_limit_is_refused_before_it_is_built() {
        assert_eq!(replace(&[b'a'; 20_000], "a", &"b".repeat(20_000), true), Err(Miss::TooLarge));
    }

    #[test]
    fn every_byte_outside_the_match_is_left_alone() {
        let noise: [&[u8]; 10] =
            [b"a", b" ", b"\t", b"\n", b"\r\n", b"\r", b"\xe9", b"\0", "日".as_bytes(), "\u{feff}".as_bytes()];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let [before, after]: [Vec<u8>; 2] = std::array::from_fn(|_| {
                (0..random.usize(..20)).flat_map(|_| noise[random.usize(..noise.len())]).copied().collect()
            });
            let [old, new]: [String; 2] = std::array::from_fn(|_| {
                (0..random.usize(..6)).map(|_| ["x", "\n", "本", "木"][random.usize(..4)]).collect()
            });
            let (old, new) = (format!("<\n{old}>"), format!("{}{new}>", ["<", "("][random.usize(..2)]));
            let ending = ["\n", "\r\n"][random.usize(..2)];
            let file = |middle: &str| [&before, middle.replace('\n', ending).as_bytes(), &after].concat();
            assert_eq!(replace(&file(&old), &old, &new, false), Ok((file(&new), 1)), "{old:?} to {new:?}");
        }
    }
}
