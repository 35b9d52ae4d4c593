//! Where in a page's text its citations are written, so that they can be rewritten or left out of a comparison.

use std::ops::Range;

use crate::wiki::links::Target;
use crate::wiki::{FileRef, Page, Wiki, edit};

pub struct Citation {
    pub file: FileRef,
    /// Empty if YAML's escapes hide it.
    span: Range<usize>,
    style: Style,
}

enum Style {
    Header,
    Wikilink,
    Relative,
}

impl Wiki {
    /// In the order of the text.
    pub(super) fn citations(&self, page: &Page) -> Vec<Citation> {
        let header = &page.text[..page.frontmatter().body_start];
        let mut citations = Vec::new();
        for written in page.frontmatter().written_files().into_iter().collect::<std::collections::BTreeSet<_>>() {
            let Some(file) = FileRef::parse(&written) else { continue };
            let alone = |span: &Range<usize>| {
                header[..span.start].ends_with([' ', '"', '\'', '[', ','])
                    && header[span.end..].starts_with([' ', '"', '\'', ']', ',', '}', '\r', '\n'])
            };
            let mut spans: Vec<_> = header.match_indices(&written).map(|(at, _)| at..at + written.len()).collect();
            spans.retain(alone);
            spans.extend(spans.is_empty().then_some(0..0));
            citations.extend(spans.into_iter().map(|span| Citation { file: file.clone(), span, style: Style::Header }));
        }
        for link in self.links(page) {
            let Target::File(file) = &link.target else { continue };
            let text = &page.text[link.span.clone()];
            let (found, style) = match link.is_wikilink {
                true => (text.find(&link.written), Style::Wikilink),
                false => (text.rfind(&link.written), Style::Relative),
            };
            let span = found.map_or(0..0, |at| link.span.start + at..link.span.start + at + link.written.len());
            citations.push(Citation { file: file.clone(), span, style });
        }
        citations.sort_by_key(|citation| citation.span.start);
        citations
    }
}

/// What the page claims: its text without its citations' targets, its topics or its line endings.
/// An edit that leaves this the same, such as `tag` or `health --fix`, is no review of the page.
pub fn substance(page: &Page, citations: &[Citation]) -> String {
    edit::without_key(&replace(page, citations, |_| Some(String::new())), "topics").replace("\r\n", "\n")
}

/// The page's text with each citation pointed where `target` says, if it says.
pub fn rewrite(page: &Page, citations: &[Citation], target: impl Fn(&FileRef) -> Option<FileRef>) -> String {
    replace(page, citations, |citation| {
        let file = target(&citation.file)?;
        let written = file.to_string();
        // These would end the link or the YAML value that holds the path.
        let renamed_awkwardly = file.path != citation.file.path && file.path.contains(|c| "[]{}|,:#\"'".contains(c));
        (!renamed_awkwardly).then(|| match citation.style {
            Style::Wikilink if !written.contains('/') => format!("./{written}"),
            Style::Header | Style::Wikilink => written,
            Style::Relative => "../".repeat(page.path.matches('/').count()) + &written.replace(' ', "%20"),
        })
    })
}

fn replace(page: &Page, citations: &[Citation], with: impl Fn(&Citation) -> Option<String>) -> String {
    let (mut text, mut copied) = (String::new(), 0);
    for citation in citations.iter().filter(|citation| !citation.span.is_empty()) {
        if let Some(written) = with(citation).filter(|_| citation.span.start >= copied) {
            text.extend([&page.text[copied..citation.span.start], &written]);
            copied = citation.span.end;
        }
    }
    text + &page.text[copied..]
}
