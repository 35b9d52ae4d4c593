//! The files to extract from, as they were when the session began.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::api::Model;
use crate::jobs::document::{Document, DocumentError};
use crate::workspace::text::digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// As the user wrote it.
    pub name: String,
    /// From the repository's root if it is inside, so that the repository can move.
    path: String,
    /// Empty if the file could not be read.
    digest: String,
}

impl Input {
    /// Each of `paths` that is not a folder, and the files under those that are, hidden ones aside, by name.
    /// Relative paths start at `folder`.
    pub fn list(paths: &[PathBuf], folder: &Path, root: &Path) -> Vec<Self> {
        let mut inputs = Vec::new();
        for given in paths {
            let start = folder.join(given);
            for entry in ignore::WalkBuilder::new(&start)
                .standard_filters(false)
                .hidden(true)
                .sort_by_file_name(Ord::cmp)
                .build()
            {
                let path = match entry {
                    Ok(entry) if entry.path().is_dir() => continue,
                    Ok(entry) => entry.into_path(),
                    Err(ignore::Error::WithPath { path, .. }) => path,
                    Err(_) => start.clone(),
                };
                let beneath = path.strip_prefix(&start).unwrap_or(&path);
                inputs.push(Self {
                    name: given
                        .components()
                        .chain(beneath.components())
                        .collect::<PathBuf>()
                        .to_string_lossy()
                        .into_owned(),
                    path: path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned(),
                    digest: Document::bytes(&path, Document::MAX_INLINE_BYTES)
                        .map(|bytes| digest(&bytes))
                        .unwrap_or_default(),
                });
            }
        }
        inputs
    }

    /// The digest must still match. A log can name any path, and this keeps it to files that its writer could read.
    pub fn load(&self, root: &Path, model: &Model) -> Result<Document, DocumentError> {
        let bytes = Document::bytes(&root.join(&self.path), Document::MAX_INLINE_BYTES)?;
        if digest(&bytes) != self.digest {
            return Err(DocumentError::Changed);
        }
        Document::new(&self.name, bytes, model)
    }
}
