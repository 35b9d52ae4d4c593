//! What counts as a word, in any script, and how an identifier comes apart.

use std::borrow::Cow;
use std::ops::Range;

use icu_normalizer::properties::CanonicalCombiningClassMapBorrowed;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

/// A letter, a digit, or a mark that belongs to one.
pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || !c.is_ascii() && CanonicalCombiningClassMapBorrowed::new().get_u8(c) != 0
}

/// `text` in Unicode's composed form, so that an accent compares equal however it was typed.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { ComposingNormalizerBorrowed::new_nfc().normalize(text) }
}

/// A word as search compares it: lower case, with no accents and no underscores.
pub fn folded(word: &str) -> String {
    let plain = DecomposingNormalizerBorrowed::new_nfkd().normalize(word).to_lowercase();
    plain.replace(|c| matches!(c, '_' | '\u{300}'..='\u{36f}'), "").replace('ß', "ss")
}

/// Scripts written without spaces, or with particles joined on: Thai to Khmer, kana, Han and Hangul.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}')
        || matches!(c, '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Whether `word` is one character of a script whose words search cannot tell apart.
pub fn is_glyph(word: &str) -> bool {
    word.starts_with(is_unspaced)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A plain word, a part of an identifier, or one character of an unspaced script.
    Word,
    /// An identifier of several parts. It comes just before them.
    Identifier,
}

/// Calls `visit` with each word of `text`. This is the inner loop of search.
pub fn each(text: &str, mut visit: impl FnMut(Unit, Range<usize>)) {
    let bytes = text.as_bytes();
    let mut at = 0;
    while let Some(&first) = bytes.get(at) {
        let start = at;
        at += 1;
        if first.is_ascii_alphanumeric() {
            while bytes.get(at).is_some_and(u8::is_ascii_lowercase) {
                at += 1;
            }
            if bytes.get(at).is_none_or(|&next| next.is_ascii() && !next.is_ascii_alphanumeric() && next != b'_') {
                visit(Unit::Word, start..at);
                continue;
            }
        } else if first.is_ascii() {
            continue;
        }
        at = uncommon(text, start, &mut visit);
    }
}

/// Visits what starts at `start` when that is not a plain ASCII word, and returns where it ends.
fn uncommon(text: &str, start: usize, visit: &mut impl FnMut(Unit, Range<usize>)) -> usize {
    let rest = &text[start..];
    let length = rest.find(|c| c != '_' && (!is_word(c) || is_unspaced(c))).unwrap_or(rest.len());
    if length == 0 {
        let end = text.ceil_char_boundary(start + 1);
        if rest.starts_with(is_word) {
            visit(Unit::Word, start..end);
        }
        return end;
    }
    let word = rest[..length].trim_end_matches('_');
    let mut from = 0;
    while from < word.len() {
        let end = from + part_length(&word[from..]);
        if from == 0 && end < word.len() {
            visit(Unit::Identifier, start..start + word.len());
        }
        visit(Unit::Word, start + from..start + end);
        from = word.len() - word[end..].trim_start_matches('_').len();
    }
    start + length
}

/// The length of the first part of `snake_case`, `camelCase` or `HTTPServer`. `URLs` is one part.
fn part_length(identifier: &str) -> usize {
    let mut previous = None::<char>;
    for (at, c) in identifier.char_indices() {
        let opens_word = || {
            let mut following = identifier[at..].chars().skip(1);
            following.next().is_some_and(char::is_lowercase) && following.next().is_some_and(char::is_lowercase)
        };
        if c == '_' || c.is_uppercase() && previous.is_some_and(|previous| previous.is_lowercase() || opens_word()) {
            return at;
        }
        previous = Some(c);
    }
    identifier.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<&str> {
        let mut words = Vec::new();
        each(text, |_, span| words.push(&text[span]));
        words
    }

    #[test]
    fn identifiers_come_whole_and_in_parts() {
        assert_eq!(words("parseHTTPBody(URLs)"), ["parseHTTPBody", "parse", "HTTP", "Body", "URLs"]);
        assert_eq!(words("__init__ MAX_AGE utf8"), ["init", "MAX_AGE", "MAX", "AGE", "utf8"]);
    }

    #[test]
    fn any_script_has_words() {
        assert_eq!(words("Счёт — naïve API認証。"), ["Счёт", "naïve", "API", "認", "証"]);
        assert_eq!(folded("CAFE\u{301}"), folded("café"));
    }

    #[test]
    fn any_text_gives_words_that_are_not_empty() {
        let alphabet: Vec<char> = "aZ9_ é\u{301}日ß—İ😀\n".chars().collect();
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let text: String = (0..12).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            assert!(words(&text).iter().all(|word| !word.is_empty()), "{text:?}");
        }
    }
}
