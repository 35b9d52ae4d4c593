//! The files to extract from, as they were when the session began.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::api::Model;
use crate::jobs::document::{Document, DocumentError};
use crate::workspace::Workspace;
use crate::workspace::text::digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// As the user wrote it.
    pub name: String,
    /// From the repository's root if it is inside, so that the repository can move.
    path: String,
    /// Empty if the file could not be read.
    digest: String,
    /// A link in one of the repository's folders that leads out of it. Only naming such a link has it read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    escapes: bool,
}

impl Input {
    /// Each of `paths` that is not a folder, and the files under those that are, hidden ones aside, by name.
    /// Relative paths start at `folder`.
    pub fn list(paths: &[PathBuf], folder: &Path, workspace: &Workspace) -> Vec<Self> {
        let (mut inputs, root) = (Vec::new(), workspace.root());
        for given in paths {
            let start = folder.join(given);
            for entry in ignore::WalkBuilder::new(&start)
                .standard_filters(false)
                .hidden(true)
                .sort_by_file_name(Ord::cmp)
                .build()
            {
                let path = match entry {
                    // A link to a folder is not followed. It fails its row rather than vanish.
                    Ok(entry) if entry.path().is_dir() && (entry.depth() == 0 || !entry.path_is_symlink()) => continue,
                    Ok(entry) => entry.into_path(),
                    Err(ignore::Error::WithPath { path, .. }) => path,
                    Err(_) => start.clone(),
                };
                let beneath = path.strip_prefix(&start).unwrap_or(&path);
                let escapes =
                    path.is_symlink() && workspace.resolve(&start).is_ok() && workspace.resolve(&path).is_err();
                let bytes = (!escapes).then(|| Document::bytes(&path, Document::MAX_INLINE_BYTES).ok()).flatten();
                inputs.push(Self {
                    name: given
                        .components()
                        .chain(beneath.components())
                        .collect::<PathBuf>()
                        .to_string_lossy()
                        .into_owned(),
                    path: path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned(),
                    digest: bytes.map(|bytes| digest(&bytes)).unwrap_or_default(),
                    escapes,
                });
            }
        }
        inputs
    }

    /// Whether its name leads to the same place from `folder`.
    pub fn is_named_from(&self, folder: &Path, root: &Path) -> bool {
        folder.join(&self.name) == root.join(&self.path)
    }

    /// Whether loading it would read a file outside the repository.
    pub fn is_outside(&self, workspace: &Workspace) -> bool {
        !self.escapes && workspace.resolve(&self.path).is_err()
    }

    /// The digest must still match.
    pub fn load(&self, root: &Path, model: &Model) -> Result<Document, DocumentError> {
        if self.escapes {
            return Err(DocumentError::Escapes);
        }
        let bytes = Document::bytes(&root.join(&self.path), Document::MAX_INLINE_BYTES)?;
        if digest(&bytes) != self.digest {
            return Err(DocumentError::Changed);
        }
        Document::new(&self.name, bytes, model)
    }
}
