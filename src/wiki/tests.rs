//! What jobs ask of a wiki: the scaffold, the index, the closing check, diffs and confirmations.

use super::Wiki;
use crate::workspace::Workspace;
use crate::workspace::git::Git;

const PAGE: &str = ".almanac/pages/page.md";

struct Folder(tempfile::TempDir);

impl Folder {
    /// A repository with `src/a.rs`, of 30 lines, and a committed page with this body.
    fn with_page(body: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.git("init -q");
        folder.put("src/a.rs", &(1..=30).map(|line| format!("line {line};\n")).collect::<String>());
        folder.put(PAGE, &format!("---\ntopics: [a]\n---\n{body}\n"));
        folder.commit();
        folder
    }

    fn git(&self, arguments: &str) {
        Git::new(self.0.path()).text(arguments.split(' ')).unwrap();
    }

    fn commit(&self) {
        self.git("add -A");
        self.git("-c user.name=Test -c user.email=test@example.com commit -qm Change --no-gpg-sign --no-verify");
    }

    fn put(&self, path: &str, text: &str) {
        self.wiki().workspace.resolve(path).unwrap().write(text.as_bytes()).unwrap();
    }

    fn edit(&self, path: &str, old: &str, new: &str) {
        self.put(path, &self.wiki().read(path).unwrap().replacen(old, new, 1));
    }

    fn wiki(&self) -> Wiki {
        Wiki::open(&Workspace::open(self.0.path()).unwrap())
    }
}

#[test]
fn the_scaffold_overwrites_nothing() {
    let folder = Folder::with_page("A fact.");
    folder.put(".almanac/README.md", "Ours.");
    folder.wiki().scaffold().unwrap();
    assert_eq!(folder.wiki().conventions(|_| true), "Ours.");
    assert!(folder.wiki().read(".almanac/.gitignore").unwrap().contains(".capture-*"));
    assert!(folder.wiki().check(&[".almanac/topics.yaml".to_owned()]).is_empty());
}

#[test]
fn the_index_leads_with_pages_that_cite_touched_files_and_keeps_its_limit() {
    let folder = Folder::with_page("About [[src/]].");
    (0..30).for_each(|number| folder.put(&format!(".almanac/pages/a{number}.md"), "A lead of some length."));
    let (wiki, touched) = (folder.wiki(), ["src/a.rs".to_owned()]);
    assert!(wiki.index(&touched, 5000).starts_with("- page.md: About [[src/]]. [cites src/a.rs]\n- a0.md: A lead"));
    assert_eq!(wiki.index(&touched, 450).lines().count(), 32);
    assert!(wiki.index(&touched, 150).ends_with("more; search the wiki to find them)\nTopics in use: a\n"));
    (0..500).for_each(|limit| assert!(wiki.index(&touched, limit).len() <= limit));
}

#[test]
fn the_closing_check_names_each_problem_as_it_is_on_disk() {
    let folder = Folder::with_page("A fact.");
    folder.put(PAGE, "---\ntitle: T\n---\n[[pagee]] [[src/gone.rs]] [[src/a.rs#L29-L31]] [[src/a.rs#L30]] [[page]]");
    folder.put(".almanac/topics.yaml", "a: {parents: [b]}\nb: {parents: [a]}\n");
    let problems = folder.wiki().check(&[PAGE.to_owned(), ".almanac/topics.yaml".to_owned()]);
    let expected = ["`topics`", "did you mean page?", "src/gone.rs", "lines 1 to 30", "topic a is", "topic b is"];
    assert_eq!(problems.len(), expected.len(), "{problems:?}");
    assert!(problems.iter().zip(expected).all(|(problem, part)| problem.contains(part)), "{problems:?}");
}

#[test]
fn drifted_pages_come_worst_first_with_only_the_hunks_they_cite() {
    let folder = Folder::with_page("[[src/a.rs#L10-L11]]");
    folder.put(".almanac/pages/all.md", "[[src/a.rs]]");
    folder.commit();
    folder.edit("src/a.rs", "line 10;", "ten;");
    folder.edit("src/a.rs", "line 25;", "far away;");
    let drifted = folder.wiki().drifted_pages();
    assert_eq!([&drifted[0].slug, &drifted[1].slug], ["page", "all"]);
    let diff = drifted[0].diff(1000);
    assert!(diff.starts_with("src/a.rs: L10-L11 changed\n@@ -7,7 +7,7 @@\n") && diff.contains("-line 10;\n+ten;\n"));
    assert!(!diff.contains("far away") && drifted[1].diff(1000).contains("+far away"));
    (0..300).for_each(|limit| assert!(drifted[1].diff(limit).len() <= limit));
}

#[test]
fn a_confirmed_page_is_renumbered_and_rests_until_its_code_changes_again() {
    let folder = Folder::with_page("[[src/a.rs#L10-L11]] [[src/a.rs#L20]]");
    let confirm = || {
        let wiki = folder.wiki();
        let moves = wiki.pending_moves(&wiki.drifted_pages()[0]).unwrap_or_default();
        wiki.make_moves(wiki.page(PAGE).unwrap(), &moves).unwrap();
        folder.wiki().confirm(PAGE).unwrap();
        assert!(folder.wiki().drifted_pages().is_empty());
    };
    folder.edit("src/a.rs", "line 10;", "ten;\nand a half;");
    confirm();
    assert!(folder.wiki().read(PAGE).unwrap().ends_with("[[src/a.rs#L10-L12]] [[src/a.rs#L21]]\n"));
    folder.edit("src/a.rs", "ten;", "TEN;");
    assert_eq!(folder.wiki().drifted_pages().len(), 1);
    confirm();
    folder.commit();
    assert!(folder.wiki().drifted_pages().is_empty());
    folder.edit("src/a.rs", "line 20;", "twenty;");
    confirm();
    assert_eq!(folder.wiki().read(PAGE).unwrap().matches("confirmed:").count(), 1);
}
