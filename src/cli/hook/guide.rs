//! The marked block in `AGENTS.md` or `CLAUDE.md` that sends coding agents to the wiki.

use std::io::ErrorKind;
use std::ops::Range;

use anyhow::{Context, Result, bail};

use super::{line_ending, read_text};
use crate::wiki::Layout;
use crate::workspace::{RepoPath, Workspace};

const FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const START: &str = "<!-- almanac:start -->";
const END: &str = "<!-- almanac:end -->";
const GUIDE: &str = include_str!("../../../prompts/guide.md");

/// The instruction files that exist, each once, with their text.
fn existing(workspace: &Workspace) -> Result<Vec<(RepoPath, String)>> {
    let mut files: Vec<(RepoPath, String)> = Vec::new();
    for name in FILES {
        let path = workspace.resolve(name)?;
        match read_text(&path) {
            Ok(_) if files.iter().any(|(earlier, _)| earlier.absolute() == path.absolute()) => {}
            Ok(text) => files.push((path, text)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).with_context(|| format!("cannot read {name}")),
        }
    }
    Ok(files)
}

/// Adds or renews the block, and names the files that hold it.
pub fn install(workspace: &Workspace) -> Result<Vec<String>> {
    let mut files = existing(workspace)?;
    match files.as_slice() {
        [] => files.push((workspace.resolve(FILES[0])?, String::new())),
        [_, (_, claude)] if claude.contains("@AGENTS.md") => drop(files.pop()),
        _ => {}
    }
    let guide = GUIDE.replace("{pages}", Layout::of(workspace.root()).pages_folder());
    for (path, text) in &files {
        let changed = with_block(text, &guide).with_context(|| path.to_string())?;
        if changed != *text {
            path.write(changed.as_bytes()).with_context(|| format!("cannot write {path}"))?;
        }
    }
    Ok(files.iter().map(|(path, _)| path.to_string()).collect())
}

/// Removes the block, and names the files that held it. A file that held nothing else goes too.
pub fn uninstall(workspace: &Workspace) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (path, text) in existing(workspace)? {
        let changed = without_block(&text).with_context(|| path.to_string())?;
        if changed != text {
            let written = if changed.is_empty() { path.remove() } else { path.write(changed.as_bytes()) };
            written.with_context(|| format!("cannot write {path}"))?;
            names.push(path.to_string());
        }
    }
    Ok(names)
}

/// The files that hold the block.
pub fn holders(workspace: &Workspace) -> Result<Vec<String>> {
    let holds = |(_, text): &(RepoPath, String)| matches!(block(text), Ok(Some(_)));
    Ok(existing(workspace)?.into_iter().filter(holds).map(|(path, _)| path.to_string()).collect())
}

/// A marker counts only at the start of a line, so a sentence may mention one.
fn block(text: &str) -> Result<Option<Range<usize>>> {
    let opens_a_line = |at: &usize| *at == 0 || text[..*at].ends_with(['\n', '\u{feff}']);
    let find = |marker| text.match_indices(marker).map(|(at, _)| at).find(opens_a_line);
    match (find(START), find(END)) {
        (None, None) => Ok(None),
        (Some(start), Some(end)) if start < end => Ok(Some(start..end + END.len())),
        _ => bail!("`{START}` and `{END}` do not pair up; mend or remove them"),
    }
}

fn with_block(text: &str, guide: &str) -> Result<String> {
    let newline = line_ending(text);
    let new = [START].into_iter().chain(guide.lines()).chain([END]).collect::<Vec<_>>().join(newline);
    Ok(match block(text)? {
        Some(old) => [&text[..old.start], &new, &text[old.end..]].concat(),
        None if text.is_empty() => new + newline,
        None if text.ends_with('\n') => [text, newline, &new, newline].concat(),
        None => [text, newline, newline, &new].concat(),
    })
}

/// Takes out the two line endings that came with the block, too.
fn without_block(text: &str) -> Result<String> {
    let Some(old) = block(text)? else { return Ok(text.to_owned()) };
    let newline = line_ending(text);
    let (before, after) = (&text[..old.start], &text[old.end..]);
    let before = before.strip_suffix(newline).filter(|rest| rest.ends_with('\n')).unwrap_or(before);
    Ok(match after.strip_prefix(newline) {
        Some(after) => [before, after].concat(),
        None => [before.strip_suffix(newline).unwrap_or(before), after].concat(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_block_comes_and_goes_without_touching_the_rest() {
        for original in
            ["", "# Rules\n", "\u{feff}# Rules\r\n\r\n", "no final newline", "See `<!-- almanac:start -->`.\n"]
        {
            let added = with_block(original, "one\ntwo\n").unwrap();
            assert!(added.starts_with(original) && added.contains(&format!("one{}two", line_ending(original))));
            assert_eq!(with_block(&with_block(&added, "older").unwrap(), "one\ntwo").unwrap(), added);
            assert_eq!(without_block(&added).unwrap(), original);
        }
        assert!(with_block(&format!("{START}\nthe user's own words"), "one").is_err());
    }
}
