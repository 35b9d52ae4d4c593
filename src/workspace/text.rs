//! Measures and cuts of text that every layer must agree on.

use std::borrow::Cow;
use std::io::{self, Read};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

/// Bytes as text. A byte-order mark picks the encoding and is dropped; without one it is UTF-8.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// All of `source`, or a `FileTooLarge` error as soon as it has given more than `limit` bytes.
pub fn read_at_most(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match source.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        true => Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over the limit of {limit} bytes"))),
        false => Ok(bytes),
    }
}

/// At most the first `bytes` bytes, ending on a character boundary.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// At most the last `bytes` bytes, starting on a character boundary.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// About `bytes` bytes of `text`: its start and end, with a count of what is left out between them.
pub fn abridge(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let (start, end) = (head(text, bytes - bytes / 3), tail(text, bytes / 3));
    format!("{start}\n[{} bytes omitted]\n{end}", text.len() - start.len() - end.len()).into()
}

/// `text` or, if it is longer than `bytes`, the words that fit and an ellipsis.
pub fn shorten(text: &str, bytes: usize) -> Cow<'_, str> {
    match head(text, bytes) {
        cut if cut.len() < text.len() => format!("{}…", cut.rsplit_once(' ').map_or(cut, |(words, _)| words)).into(),
        whole => whole.into(),
    }
}

/// A high estimate of the tokens in `bytes` bytes of prose or code, for keeping within a limit.
pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(3) as u64
}

/// SHA-256 in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// `1 page`, `2 pages`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Parses JSON as JavaScript writes it: half of a surrogate pair, which Rust strings cannot hold, becomes U+FFFD.
pub fn parse_json<T: serde::de::DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("a valid pattern")
    });
    serde_json::from_str(json).or_else(|error| {
        if !error.is_syntax() {
            return Err(error);
        }
        let mend = |found: &Captures| if found.get(1).is_some() { "\u{fffd}".to_owned() } else { found[0].to_owned() };
        serde_json::from_str(&ESCAPE.replace_all(json, mend))
    })
}
