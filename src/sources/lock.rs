//! One capture at a time on a wiki. The operating system frees the lock when its process ends, however it ends.

use std::fs::{File, TryLockError};
use std::io;

use super::SourceError;
use crate::workspace::Workspace;

const LOCK_FILE: &str = ".almanac/.capture-lock";

pub struct CaptureLock {
    _file: File,
}

impl CaptureLock {
    /// The lock, unless another capture holds it.
    pub fn try_take(workspace: &Workspace) -> Result<Option<Self>, SourceError> {
        let take = || -> io::Result<_> {
            let file = workspace.resolve(LOCK_FILE)?.open_private()?;
            match file.try_lock() {
                Ok(()) => Ok(Some(Self { _file: file })),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        take().map_err(|error| SourceError::Write(LOCK_FILE.into(), error))
    }
}
