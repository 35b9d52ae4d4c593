//! The longest source files, which is where most of a code base's behaviour lies.

use std::cmp::Reverse;
use std::io::{BufRead, BufReader};

use crate::sources::generated::is_generated;
use crate::workspace::Workspace;

const MAX_FILES: usize = 10;
/// Nobody wrote a larger one by hand.
const MAX_BYTES: u64 = 2 << 20;

const EXTENSIONS: &str = "c cc clj cpp cs dart erl ex go h hpp hs java js jsx kt lua m mjs ml php py r rb rs scala sh sql \
                          svelte swift ts tsx vue zig";

/// Paths with their line counts, the longest first. Tests are left out.
pub fn source_files(workspace: &Workspace, files: &[String]) -> Vec<(String, usize)> {
    let size = |path: &String| Some(workspace.root().join(path).symlink_metadata().ok()?.len());
    let sized = files.iter().filter(|path| is_source(path)).filter_map(|path| Some((path, size(path)?)));
    let mut sized: Vec<_> = sized.filter(|(_, bytes)| (1..=MAX_BYTES).contains(bytes)).collect();
    sized.sort_by_key(|(_, bytes)| Reverse(*bytes));
    let count = |(path, _): (&String, u64)| {
        let lines = BufReader::new(workspace.resolve(path).ok()?.open().ok()?).split(b'\n').map_while(Result::ok);
        Some((path.clone(), lines.count()))
    };
    let mut largest: Vec<_> = sized.into_iter().filter_map(count).take(MAX_FILES).collect();
    largest.sort_by_key(|(_, lines)| Reverse(*lines));
    largest
}

fn is_source(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    EXTENSIONS.split(' ').any(|known| known.eq_ignore_ascii_case(extension))
        && !is_generated(path)
        && !path.split(['/', '.', '_', '-']).any(|word| matches!(word, "test" | "tests" | "spec" | "fixtures"))
}
