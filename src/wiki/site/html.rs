//! Escaping, addresses and the frame around every page of the site.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Opens every file of the site, which is how a later run knows that it may replace or remove it.
pub const MARK: &str = "Written by almanac site";
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

/// `text` as HTML, fit for an element or a quoted attribute.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn page_file(slug: &str) -> String {
    format!("pages/{slug}.html")
}

pub fn topic_file(slug: &str) -> String {
    format!("topics/{slug}.html")
}

/// One file of the site, from which links to the others are made.
pub struct Place(pub String);

impl Place {
    pub fn href(&self, file: &str) -> String {
        format!("{}{}", "../".repeat(self.0.matches('/').count()), utf8_percent_encode(file, IN_PATH))
    }

    pub fn link(&self, file: &str, label: &str) -> String {
        format!("<a href=\"{}\">{}</a>", self.href(file), escape(label))
    }

    /// A whole document. `main` is HTML already.
    pub fn document(&self, wiki: &str, title: &str, main: &str) -> String {
        let (root, wiki, title) = (self.href(""), escape(wiki), escape(title));
        let tab = |file: &str, label: &str| {
            let current = if self.0 == file { " aria-current=\"page\"" } else { "" };
            format!("<a href=\"{root}{file}\"{current}>{label}</a>")
        };
        let tabs = [tab("index.html", "Pages"), tab("topics.html", "Topics"), tab("graph.html", "Graph")].concat();
        format!(
            include_str!("assets/frame.html"),
            mark = MARK,
            root = root,
            wiki = wiki,
            title = title,
            tabs = tabs,
            main = main
        )
    }
}

/// A titled list; nothing if it has no items, which are HTML already.
pub fn section(title: &str, class: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String = items.into_iter().map(|item| format!("<li>{item}</li>\n")).collect();
    if items.is_empty() {
        items
    } else {
        format!("<section><h2>{title}</h2>\n<ul class=\"{class}\">\n{items}</ul></section>\n")
    }
}

/// Whether a browser would only fetch `address` or open mail for it.
pub fn is_web_address(address: &str) -> bool {
    address.split_once(':').is_some_and(|(scheme, _)| ["http", "https", "mailto"].contains(&&*scheme.to_lowercase()))
}
