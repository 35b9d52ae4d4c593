//! Git's objects, looked up through two long-lived processes rather than one process each.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use bstr::ByteSlice;

use crate::workspace::git::Git;
use crate::workspace::text;

/// Larger files are compared by name alone, not line by line.
pub const MAX_BLOB_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub id: String,
    pub is_tree: bool,
    size: u64,
}

pub struct Objects {
    names: Batch,
    contents: Batch,
}

impl Objects {
    pub fn open(git: &Git) -> Option<Self> {
        Some(Self { names: Batch::start(git, "--batch-check")?, contents: Batch::start(git, "--batch")? })
    }

    /// The file or folder at `path` in `commit`.
    pub fn at(&mut self, commit: &str, path: &str) -> Option<Object> {
        // Git would stop at a path that leaves the repository, and a newline would start a second question.
        let usable = !path.contains(['\n', '\r', '\0']) && path.split('/').all(|part| part != "..");
        usable.then(|| self.names.ask(&format!("{commit}:./{}", path.trim_end_matches('/'))))?
    }

    /// A tree's entries by name: whether each is a tree, and its ID. Git stores them as `mode name\0` and the ID's bytes.
    pub fn entries(&mut self, tree: &str) -> Option<BTreeMap<String, (bool, String)>> {
        let bytes = self.read(tree)?;
        let (mut rest, mut entries) = (&bytes[..], BTreeMap::new());
        while let Some((label, after)) = rest.split_once_str("\0") {
            let ((mode, name), (id, next)) = (label.split_once_str(" ")?, after.split_at_checked(tree.len() / 2)?);
            entries.insert(name.to_str_lossy().into_owned(), (mode == b"40000", text::hex(id)));
            rest = next;
        }
        Some(entries)
    }

    pub fn read(&mut self, id: &str) -> Option<Vec<u8>> {
        let size = self.contents.ask(id)?.size;
        let mut content = (&mut self.contents.output).take(size + 1);
        if size > MAX_BLOB_BYTES {
            return std::io::copy(&mut content, &mut std::io::sink()).ok().and(None);
        }
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes).ok()?;
        bytes.pop();
        Some(bytes)
    }
}

struct Batch {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Batch {
    fn start(git: &Git, mode: &str) -> Option<Self> {
        let mut command = git.command();
        command.args(["cat-file", mode]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        Some(Self { output: BufReader::new(child.stdout.take()?), child })
    }

    fn ask(&mut self, name: &str) -> Option<Object> {
        self.child.stdin.as_mut()?.write_all(format!("{name}\n").as_bytes()).ok()?;
        let mut answer = String::new();
        self.output.read_line(&mut answer).ok()?;
        let [id, kind, size] = answer.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Some(Object { id: id.to_owned(), is_tree: kind == "tree", size: size.parse().ok()? })
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}
