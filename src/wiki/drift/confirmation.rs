//! The `confirmed` key: a date, and a digest of what the page cited when it was found still true.

use super::PageDrift;
use super::objects::MAX_BLOB_BYTES;
use crate::wiki::edit::{self, EditError};
use crate::wiki::{FileRef, Page, Wiki};
use crate::workspace::git::Git;
use crate::workspace::text;

pub const KEY: &str = "confirmed";
const DIGEST_LENGTH: usize = 12;

impl Wiki {
    /// Records that the page, as it is on disk now, is true of the working tree, so that it is no longer drifted.
    /// Citations that the reviewer left alone are pointed at where their lines went. An archived page is left as it is.
    pub fn confirm(&self, drift: &PageDrift) -> Result<(), EditError> {
        let Ok(text) = self.read(&drift.path) else { return Ok(()) };
        let page = Page::new(drift.slug.clone(), drift.path.clone(), text);
        if page.is_archived() {
            return Ok(());
        }
        let edited = self.page(&drift.slug).is_none_or(|before| self.file_refs(before) != self.file_refs(&page));
        let already_moved = |file: &FileRef| edited && drift.moves.iter().any(|other| other.to == *file);
        let (text, _) = self.with_moves(&page, drift.moves.iter().filter(|moved| !already_moved(&moved.from)));
        let renumbered = page.with_text(text);
        let stamp =
            format!("{} {}", jiff::Timestamp::now().strftime("%F"), self.digest_of(self.file_refs(&renumbered)));
        let mut changes = self.changes();
        changes.set_text(&page, edit::with_key(&page.path, &renumbered.text, KEY, &stamp)?);
        changes.save()
    }

    /// Whether all that the page cites is as it was when confirmed; `None` if it never was.
    pub(super) fn confirmation_holds(&self, page: &Page) -> Option<bool> {
        let stamp = page.frontmatter().text(KEY)?;
        let digest = stamp.rsplit_once(' ').map(|(_, digest)| digest).filter(|digest| digest.len() == DIGEST_LENGTH)?;
        Some(digest == self.digest_of(self.file_refs(page)))
    }

    /// A digest of the whole of each file that the page cites, as it is on disk now.
    pub fn code_digest(&self, slug: &str) -> String {
        let cited = self.page(slug).into_iter().flat_map(|page| self.file_refs(page));
        self.digest_of(cited.map(|file| FileRef { lines: None, ..file }).collect())
    }

    fn digest_of(&self, files: Vec<FileRef>) -> String {
        let mut digests = String::new();
        for file in files.iter().filter(|file| self.is_tracked_for_drift(file)) {
            for path in self.files_at(file) {
                let bytes = self.workspace.resolve(&path).ok().and_then(|file| file.read(MAX_BLOB_BYTES).ok());
                let lines: Vec<_> = bstr::ByteSlice::lines(bytes.as_deref().unwrap_or_default()).collect();
                let cited = file.lines.filter(|cited| cited.fits(lines.len()));
                let cited = cited.map_or(&lines[..], |cited| &lines[cited.first - 1..cited.last]);
                digests += &text::digest(&cited.join(&b'\n'));
            }
        }
        text::digest(digests.as_bytes())[..DIGEST_LENGTH].to_owned()
    }

    /// The file itself, or the files in the folder that git does not ignore.
    fn files_at(&self, file: &FileRef) -> Vec<String> {
        if !self.root().join(&file.path).is_dir() {
            return vec![file.path.clone()];
        }
        let listing = ["--literal-pathspecs", "ls-files", "-z", "-co", "--exclude-standard", "--", &file.path];
        let listing = Git::new(self.root()).text(listing).unwrap_or_default();
        let present = listing.split('\0').filter(|path| self.root().join(path).is_file());
        let mut paths: Vec<_> = present.map(str::to_owned).collect();
        paths.sort();
        paths
    }
}
