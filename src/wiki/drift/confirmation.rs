//! The `confirmed` key: a date, and a digest of what the page cited when it was found still true.

use super::objects::MAX_BLOB_BYTES;
use crate::wiki::edit::{self, EditError};
use crate::wiki::{FileRef, Page, Wiki};
use crate::workspace::git::Git;
use crate::workspace::text;

pub const KEY: &str = "confirmed";
const DIGEST_LENGTH: usize = 12;

impl Wiki {
    /// Records that the page is true of the working tree, so that it is no longer drifted.
    /// An archived page is left as it is.
    pub fn confirm(&self, path: &str) -> Result<(), EditError> {
        let Some(page) = self.page(path).filter(|page| !page.is_archived()) else { return Ok(()) };
        let stamp = format!("{} {}", jiff::Timestamp::now().strftime("%F"), self.digest_of(self.file_refs(page)));
        let mut changes = self.changes();
        changes.set_text(page, edit::with_key(&page.path, &page.text, KEY, &stamp)?);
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

    pub(super) fn digest_of(&self, files: Vec<FileRef>) -> String {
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
