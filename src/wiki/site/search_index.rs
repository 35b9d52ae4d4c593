//! What `search.js` searches: each stem with its weight in each page. It is a script, as `file://` cannot fetch.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::html::{MARK, Place, page_file};
use super::{Site, views};
use crate::wiki::search::{STOP_WORDS, length_factor, rarity, saturated, stem};
use crate::wiki::{Page, words};

/// Longer words are hashes and the like, which nobody types.
const MAX_WORD_BYTES: usize = 40;

impl Site<'_> {
    pub(super) fn search_index(&self) -> String {
        let pages: Vec<_> = self.wiki.pages().iter().filter(|page| !page.is_archived()).collect();
        let mean_bytes = pages.iter().map(|page| page.text.len() as f32).sum::<f32>() / pages.len() as f32;
        let mut stems = HashMap::new();
        let mut postings: BTreeMap<String, Vec<(usize, f32)>> = BTreeMap::new();
        for (number, page) in pages.iter().enumerate() {
            let length = length_factor(page.text.len() as f32 / mean_bytes);
            let title = counts(&format!("{} {}", page.slug, page.title()), &mut stems);
            let summary = counts(&page.summary().unwrap_or_default(), &mut stems);
            for (stem, count) in counts(&format!("{} {}", page.slug, page.text), &mut stems) {
                let prominence =
                    if title.contains_key(&stem) { 1.0 } else { 0.5 * f32::from(summary.contains_key(&stem)) };
                postings.entry(stem).or_default().push((number, saturated(count, length) + prominence));
            }
        }
        let term = |(stem, found): (&String, &Vec<(usize, f32)>)| {
            let rarity = rarity(found.len() as f32, pages.len() as f32);
            json!([
                stem,
                found.iter().map(|(page, weight)| (page, (weight * rarity * 10.0).ceil() as u32)).collect::<Vec<_>>()
            ])
        };
        let entry = |page: &&Page| {
            let href = Place(String::new()).href(&page_file(&page.slug));
            json!({"href": href, "title": views::title(page), "gist": views::gist(page), "drifted": self.is_drifted(page)})
        };
        let index = json!({
            "stopWords": STOP_WORDS.split(' ').collect::<Value>(),
            "pages": pages.iter().map(entry).collect::<Value>(),
            "terms": postings.iter().map(term).collect::<Value>(),
        });
        format!("/* {MARK} */\nconst searchIndex = {};\n", index.to_string().replace('<', "\\u003c"))
    }
}

/// How often each stem is in `text`. `stems` remembers the stem of each word.
fn counts(text: &str, stems: &mut HashMap<String, String>) -> HashMap<String, f32> {
    let mut counts = HashMap::new();
    words::each(text, |_, span| {
        if span.len() <= MAX_WORD_BYTES {
            let stem = stems.entry(text[span].to_owned()).or_insert_with_key(|word| stem(&words::folded(word)));
            *counts.entry(stem.clone()).or_default() += 1.0;
        }
    });
    counts
}
