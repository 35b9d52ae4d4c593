//! The links in a page's body. Code spans and code blocks hold none.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};

use super::Wiki;
use super::file_ref::FileRef;
use super::layout::{Layout, slugify, tree_slug, without_extension};
use super::page::Page;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The slug of a page, which may not exist.
    Page(String),
    File(FileRef),
    OtherWiki {
        wiki: String,
        slug: String,
    },
}

#[derive(Clone, Debug)]
pub struct Link {
    pub target: Target,
    /// The target as it is written.
    pub written: String,
    /// The whole link in the page's text.
    pub span: Range<usize>,
    /// The `[label]: target` line of a reference-style link.
    pub definition: Option<Range<usize>>,
    pub is_wikilink: bool,
}

/// The Markdown of a page's body, as every reader of it must parse it.
pub fn markdown(body: &str) -> Parser<'_> {
    let options = Options::ENABLE_WIKILINKS
        | Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_FOOTNOTES;
    Parser::new_ext(body, options)
}

impl Wiki {
    /// The page's links to pages, files and other wikis, in order.
    pub fn links<'a>(&self, page: &'a Page) -> &'a [Link] {
        page.links.get_or_init(|| {
            let offset = page.frontmatter().body_start;
            let in_page = |span: &Range<usize>| span.start + offset..span.end + offset;
            let (mut events, mut links) = (markdown(page.body()).into_offset_iter(), Vec::new());
            while let Some((event, span)) = events.next() {
                let Event::Start(Tag::Link { link_type, dest_url, id, .. }) = event else { continue };
                let is_wikilink = matches!(link_type, LinkType::WikiLink { .. });
                // In a table the pipe before a label is escaped.
                let written = dest_url.trim_end_matches('\\').trim().to_owned();
                let Some(target) = self.target(page, link_type, &written) else { continue };
                let definition = events.reference_definitions().get(&id).map(|definition| in_page(&definition.span));
                links.push(Link { target, written, span: in_page(&span), definition, is_wikilink });
            }
            links
        })
    }

    /// Every file, folder and range of lines that the page cites, each once.
    pub fn file_refs(&self, page: &Page) -> Vec<FileRef> {
        let linked = self.links(page).iter().filter_map(|link| match &link.target {
            Target::File(file) => Some(file.clone()),
            Target::Page(_) | Target::OtherWiki { .. } => None,
        });
        let mut seen = std::collections::HashSet::new();
        page.frontmatter().file_refs().into_iter().chain(linked).filter(|file| seen.insert(file.clone())).collect()
    }

    /// The file that `link` cites or, as `[[Makefile]]` leads to no page once that file is gone, may have cited.
    pub(super) fn possible_file(&self, link: &Link) -> Option<FileRef> {
        match &link.target {
            Target::File(file) => Some(file.clone()),
            Target::Page(slug) if link.is_wikilink && self.page(slug).is_none() => FileRef::parse(&link.written),
            Target::Page(_) | Target::OtherWiki { .. } => None,
        }
    }

    /// The slugs that the page links to, sorted, whether or not they exist.
    pub fn links_out(&self, page: &Page) -> Vec<String> {
        let slugs = self.links(page).iter().filter_map(|link| match &link.target {
            Target::Page(slug) => Some(slug.clone()),
            Target::File(_) | Target::OtherWiki { .. } => None,
        });
        slugs.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// The pages that link to `page`.
    pub fn backlinks(&self, page: &Page) -> Vec<&Page> {
        let target = Target::Page(page.slug.clone());
        let linking = |other| self.links(other).iter().any(|link| link.target == target).then_some(other);
        super::parallel::map(&self.pages, 64, linking).into_iter().flatten().collect()
    }

    /// The pages that `page` replaced.
    pub fn predecessors(&self, page: &Page) -> Vec<&Page> {
        let successor = |old: &Page| self.page(&old.superseded_by()?);
        self.pages.iter().filter(|old| successor(old).is_some_and(|new| new.slug == page.slug)).collect()
    }

    fn target(&self, page: &Page, link_type: LinkType, written: &str) -> Option<Target> {
        match link_type {
            _ if written.contains("://") || written.contains('\n') || written.starts_with('#') => None,
            LinkType::WikiLink { .. } => self.wikilink_target(written),
            LinkType::Autolink | LinkType::Email => None,
            _ => self.relative_target(page, written),
        }
    }

    fn wikilink_target(&self, written: &str) -> Option<Target> {
        let file = FileRef::parse(written)?;
        let name = written.split('#').next()?;
        if file.lines.is_some() && (file.path.contains('.') || written.contains('#')) {
            return Some(Target::File(file));
        }
        if let Some((wiki, slug)) = name.split_once(':').filter(|(wiki, _)| !wiki.contains('/')) {
            return Some(Target::OtherWiki { wiki: wiki.trim().to_owned(), slug: slug.trim().to_owned() });
        }
        let is_path = file.path.contains('/') || written.starts_with("./");
        if self.layout == Layout::Pages && is_path {
            return Some(Target::File(file));
        }
        Some(match self.page(name) {
            Some(page) if page.slug == slugify(name) || !self.exists(&file) => Target::Page(page.slug.clone()),
            // `[[Makefile]]` has no slash, but means the file.
            _ if is_path || self.exists(&file) => Target::File(file),
            _ => Target::Page(Some(slugify(name)).filter(|slug| !slug.is_empty())?),
        })
    }

    fn relative_target(&self, page: &Page, written: &str) -> Option<Target> {
        let (address, fragment) = written.split_at(written.find('#').unwrap_or(written.len()));
        if address.is_empty() || address.starts_with('/') || address.contains(':') {
            return None;
        }
        let path = join(&page.path, &percent_encoding::percent_decode_str(address).decode_utf8_lossy())?;
        if self.layout == Layout::Pages {
            return self.layout.slug_of(&path).map(Target::Page);
        }
        let file = FileRef::parse(&format!("{path}{}{fragment}", if address.ends_with('/') { "/" } else { "" }))?;
        let Some(inside) =
            format!("{path}/").strip_prefix("almanac/").map(|rest| rest.trim_end_matches('/').to_owned())
        else {
            return Some(Target::File(file));
        };
        let slug = tree_slug(without_extension(&inside).unwrap_or(&inside));
        match self.page(&slug) {
            Some(page) => Some(Target::Page(page.slug.clone())),
            None if self.workspace.resolve(&path).is_ok_and(|asset| asset.absolute().is_file()) => None,
            None => Some(Target::Page(slug)),
        }
    }
}

/// Where `relative` leads from the file `from`; `None` if that is above the root.
fn join(from: &str, relative: &str) -> Option<String> {
    let mut parts: Vec<_> = from.split('/').collect();
    parts.pop();
    for part in relative.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}
