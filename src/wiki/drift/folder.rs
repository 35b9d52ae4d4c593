//! Whether a folder's files changed, by the measure of a cited file: modes and line endings do not count.

use super::objects::Object;
use super::tracker::Tracker;
use crate::wiki::file_ref::holds;
use crate::workspace::text;

impl Tracker<'_> {
    /// Stops at the first change, and starts no process, since many pages cite folders.
    pub(super) fn folder_differs(&mut self, folder: &str, base: &str, old: &Object) -> bool {
        let (folder, uncommitted) = (folder.trim_end_matches('/'), self.uncommitted);
        let Some(head) = self.head(folder).filter(|head| head.is_tree) else { return true };
        self.trees_differ(folder, &old.id, &head.id)
            || uncommitted.iter().any(|path| holds(folder, path) && self.file_differs(path, base))
    }

    /// Between `base` and the working tree.
    pub(super) fn file_differs(&mut self, path: &str, base: &str) -> bool {
        match self.objects.at(base, path) {
            Some(old) => texts_differ(self.objects.read(&old.id), self.content(path)),
            None => self.wiki.root().join(path).is_file(),
        }
    }

    /// Leaves out the uncommitted files, which are judged as they are on disk.
    fn trees_differ(&mut self, folder: &str, old: &str, new: &str) -> bool {
        let (Some(old), Some(new)) = (self.objects.entries(old), self.objects.entries(new)) else { return true };
        old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))).any(|name| {
            let path = format!("{folder}/{name}");
            match (old.get(name), new.get(name)) {
                (old, new) if old == new || self.uncommitted.contains(&path) => false,
                (Some((true, old)), Some((true, new))) => self.trees_differ(&path, old, new),
                (Some((false, old)), Some((false, new))) => {
                    texts_differ(self.objects.read(old), self.objects.read(new))
                }
                _ => true,
            }
        })
    }
}

fn texts_differ(old: Option<Vec<u8>>, new: Option<Vec<u8>>) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return true };
    let (before, after) = (text::decode(&old), text::decode(&new));
    old != new && (before.contains('\0') || before.lines().ne(after.lines()))
}
