//! One writer at a time on a wiki. The operating system frees the lock when its process ends, however it ends.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::{SourceError, captured};

/// It lies in the folder that the worktrees share, and so covers them all.
pub struct WikiLock {
    file: File,
    path: PathBuf,
}

impl WikiLock {
    /// Opens the lock without taking it.
    pub fn open(root: &Path) -> Result<Self, SourceError> {
        let path = captured::file_for(root, captured::COMMON)?.with_extension("lock");
        match std::fs::create_dir_all(path.parent().unwrap_or(root)).and_then(|()| File::create(&path)) {
            Ok(file) => Ok(Self { file, path }),
            Err(error) => Err(SourceError::Write(path, error)),
        }
    }

    /// Whether it was free. It is then held until it is dropped.
    pub fn try_take(&self) -> Result<bool, SourceError> {
        match self.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(SourceError::Write(self.path.clone(), error)),
        }
    }
}
