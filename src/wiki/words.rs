//! What counts as a word, in any script.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_normalizer::properties::CanonicalCombiningClassMapBorrowed;

/// A letter, a digit, or a mark that belongs to one.
pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || !c.is_ascii() && CanonicalCombiningClassMapBorrowed::new().get_u8(c) != 0
}

/// `text` in Unicode's composed form, so that an accent compares equal however it was typed.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { ComposingNormalizerBorrowed::new_nfc().normalize(text) }
}
