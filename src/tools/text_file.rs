//! What the file tools share: loading a file, with errors that say what to do next.

use std::io;

use super::{Context, ToolError};
use crate::workspace::text::digest;
use crate::workspace::{FileStamp, RepoPath};

pub const MAX_FILE_BYTES: u64 = 128 << 20;
/// A folder with more entries than this is not searched whole for a similar name.
const MAX_NEIGHBOURS: usize = 20_000;

pub fn load(path: &RepoPath, cx: &Context) -> Result<Vec<u8>, ToolError> {
    path.read(MAX_FILE_BYTES).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => missing(path, cx),
        io::ErrorKind::FileTooLarge => ToolError::new(format!("Cannot open {path}: {error}. Use Grep on it.")),
        _ if path.absolute().is_dir() => ToolError::new(format!("{path} is a folder. Use Glob to list it.")),
        _ => ToolError::new(format!("Cannot read {path}: {error}.")),
    })
}

pub fn stamp_as_read(path: &RepoPath, bytes: &[u8]) -> FileStamp {
    FileStamp { path: path.to_string(), digest: digest(bytes), written: false, before: None }
}

/// `3`, `1-5` or `1,5` as its first and last number, which count from 1.
pub fn parse_range(range: &str) -> Option<(usize, usize)> {
    let (first, last) = range.split_once(['-', ',', '–']).unwrap_or((range, range));
    let last = if last.trim().is_empty() { u32::MAX as usize } else { last.trim().parse().ok()? };
    Some((first.trim().parse().ok()?, last)).filter(|(first, last)| (1..=*last).contains(first))
}

/// Says that `path` does not exist, and names what may have been meant.
pub fn missing(path: &RepoPath, cx: &Context) -> ToolError {
    let Some(similar) = similar(path, cx) else {
        return ToolError::new(format!("{path} does not exist. Use Glob to find the name."));
    };
    let odd = similar.chars().filter(|letter| letter.is_whitespace() && *letter != ' ');
    let odd: Vec<String> = odd.map(|letter| format!("U+{:04X}", letter as u32)).collect();
    let note = if odd.is_empty() { String::new() } else { format!(" (Its name holds {}.)", odd.join(", ")) };
    ToolError::new(format!("{path} does not exist. Did you mean {similar}?{note}"))
}

/// `path` with its first missing part replaced by the closest name that is there.
fn similar(path: &RepoPath, cx: &Context) -> Option<String> {
    let absolute = path.absolute();
    let folder = absolute.ancestors().find(|ancestor| ancestor.is_dir())?;
    let mut rest = absolute.strip_prefix(folder).ok()?.iter();
    let plain = |name: &std::ffi::OsStr| name.to_string_lossy().to_lowercase().replace(char::is_whitespace, " ");
    let wanted = plain(rest.next()?);
    let entries = std::fs::read_dir(folder).ok()?.flatten().take(MAX_NEIGHBOURS);
    let (_, closest) = entries
        .map(|entry| (strsim::osa_distance(&wanted, &plain(&entry.file_name())), entry.path()))
        .filter(|(distance, _)| *distance <= wanted.len() / 4)
        .min()?;
    let meant = cx.workspace.resolve(closest.join(rest.as_path())).ok()?;
    let real = meant.absolute();
    (real.exists() && !cx.policy.conceals("Read", &real, real.is_dir())).then(|| meant.to_string())
}
