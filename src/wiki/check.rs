//! The closing check: what is wrong with the files a writer changed, in words it can act on.

use super::file_ref::FileRef;
use super::links::Target;
use super::{Layout, Page, Wiki, frontmatter};

/// Larger files are cited on trust: their lines are not counted.
const COUNTED_BYTES: u64 = 32 << 20;

impl Wiki {
    /// One line for each problem in the `changed` paths. Open the wiki after the last write.
    pub fn check(&self, changed: &[String]) -> Vec<String> {
        let lines = |path: &String| {
            self.problems_at(path).into_iter().map(|problem| format!("{path}: {problem}")).collect::<Vec<_>>()
        };
        changed.iter().flat_map(lines).collect()
    }

    fn problems_at(&self, path: &str) -> Vec<String> {
        if path == self.layout.topics_file() {
            return self.declared_topics().problems();
        }
        let skipped = self.skipped.iter().filter(|file| file.path == path).map(|file| file.reason.clone());
        let collisions = self.collisions.iter().filter(|(_, paths)| paths.iter().any(|other| other == path));
        let collisions = collisions.map(|(slug, paths)| format!("{} share the slug {slug}", paths.join(" and ")));
        let page = self.pages.iter().find(|page| page.path == path);
        let own = page.into_iter().flat_map(|page| [self.header_problems(page), self.link_problems(page)]).flatten();
        skipped.chain(collisions).chain(own).collect()
    }

    fn header_problems(&self, page: &Page) -> Vec<String> {
        let header = page.frontmatter();
        if let Some(problem) = page.header_problem() {
            return vec![format!("{problem}; quote values that hold `: `")];
        }
        if self.is_readme(page) {
            return Vec::new();
        }
        if frontmatter::split(&page.text).is_none() {
            return vec![
                "it has no frontmatter; open it with title, summary and topics between `---` lines".to_owned(),
            ];
        }
        let mut problems = Vec::new();
        if page.topics().is_empty() && !page.is_archived() {
            problems.push("the frontmatter needs `topics`, a list of at least one".to_owned());
        }
        if header.text("archived_at").is_some() && !page.is_archived() {
            problems.push("`archived_at` must be a date, such as 2026-01-31".to_owned());
        }
        for key in ["superseded_by", "supersedes"] {
            let missing = header.text(key).filter(|slug| self.page(slug).is_none());
            problems.extend(missing.map(|slug| format!("`{key}` names {slug}, which is not a page")));
        }
        if page.is_empty() {
            problems.push("it has no text but headings".to_owned());
        }
        problems
    }

    fn link_problems(&self, page: &Page) -> Vec<String> {
        if page.is_archived() {
            return Vec::new();
        }
        let mut problems = Vec::new();
        for link in self.links(page) {
            let written = &page.text[link.span.clone()];
            let problem = match &link.target {
                _ if link.is_wikilink && self.layout == Layout::Tree => {
                    format!("{written}: this wiki uses relative Markdown links, and `sources` for files")
                }
                Target::Page(slug) if self.page(slug).is_none() => {
                    let hint = self.nearest_slug(slug).map(|near| format!(" (did you mean {near}?)"));
                    format!(
                        "{written} leads to no page{}; write that page, or correct or remove the link",
                        hint.unwrap_or_default()
                    )
                }
                Target::Page(_) | Target::File(_) | Target::OtherWiki { .. } => continue,
            };
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        problems.extend(self.file_refs(page).iter().filter_map(|file| self.citation_problem(file)));
        problems
    }

    fn citation_problem(&self, file: &FileRef) -> Option<String> {
        if !self.exists(file) {
            return Some(format!("it cites {}, which does not exist; paths start at the repository's root", file.path));
        }
        let (lines, count) = (file.lines?, self.line_count(&file.path)?);
        (!lines.fits(count)).then(|| format!("it cites {file}, which is not a range within lines 1 to {count}"))
    }

    pub(super) fn line_count(&self, path: &str) -> Option<usize> {
        let bytes = self.workspace.resolve(path).ok()?.read(COUNTED_BYTES).ok()?;
        Some(bstr::ByteSlice::lines(bytes.as_slice()).count())
    }
}
