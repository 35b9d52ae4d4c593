use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::calls;

/// Reads the file `a`, then makes `change`.
fn after(before: impl AsRef<[u8]>, change: Value) -> (Vec<u8>, Played) {
    let repo = Repo::new();
    let path = repo.put("a", before);
    let played = play(&repo, ACCEPT_EDITS, [read("a"), change]);
    (fs::read(path).unwrap(), played)
}

#[track_caller]
fn assert_becomes(before: impl AsRef<[u8]>, change: Value, expected: impl AsRef<[u8]>) {
    let (bytes, played) = after(before, change);
    played.text(1);
    assert_eq!(bytes.escape_ascii().to_string(), expected.as_ref().escape_ascii().to_string());
}

#[track_caller]
fn assert_refused(before: impl AsRef<[u8]>, change: Value, words: &str) {
    let (bytes, played) = after(&before, change);
    played.failed(1, words);
    assert_eq!(bytes, before.as_ref());
}

#[test]
fn edit_keeps_what_the_model_cannot_see() {
    assert_becomes("a\r\nb\r\n", edit("a", "a\nb", "a\nx\nb"), "a\r\nx\r\nb\r\n");
    assert_becomes(b"caf\xe9\nport = 1\n", edit("a", "1", "2"), b"caf\xe9\nport = 2\n");
    assert_becomes("\u{feff}---\nt: a\n", edit("a", "---", "\u{feff}---\nu: b"), "\u{feff}---\nu: b\nt: a\n");
    assert_becomes(utf16("日\r\n🦀\r\n"), edit("a", "日\n", "本\n語\n"), utf16("本\r\n語\r\n🦀\r\n"));
    assert_becomes(b"\xfe\xff\0a\0b", edit("a", "b", "c"), b"\xfe\xff\0a\0c");
    assert_becomes("a\nb", edit("a", "b", "$0 \\1"), "a\n$0 \\1");
    assert_becomes("a \n\n\n", edit("a", "a", "b"), "b \n\n\n");
}

#[test]
fn write_keeps_the_encoding_and_line_endings_of_the_file_it_replaces() {
    assert_becomes("\u{feff}a\r\n", write("a", "b\nc\n"), "\u{feff}b\r\nc\r\n");
    assert_becomes(utf16("a\n"), write("a", "é\n"), utf16("é\n"));
    assert_refused(b"caf\xe9\n", write("a", "caf\u{fffd}\nmore\n"), "Use Edit");
    assert_refused(b"\xff\xfea\0\0\xd8", edit("a", "a", "b"), "damaged UTF-16");
}

#[test]
fn an_edit_that_misses_changes_nothing_and_says_why() {
    assert_refused("a\nb\na\n", edit("a", "a", "b"), "matches 2 places in a, first at lines [1, 3]");
    let tabs = "tabs where you sent spaces. The nearest text starts at line 2:\nif ready {\n\tlaunch(now);";
    assert_refused("x\nif ready {\n\tlaunch(now);\n}\n", edit("a", "if ready {\n    launch(now);", "y"), tabs);
    assert_refused("port = 1 \nx\n", edit("a", "port = 1\nx", "y"), "spaces at the ends");
    assert_refused("port = 1\rx\r", edit("a", "port = 1\nx", "y"), "a CR with no LF");
    assert_refused("alpha\n", edit("a", "zzz", "y"), "Read the file again");
    assert_refused(b"caf\xe9\n", edit("a", "caf\u{fffd}", "y"), "not UTF-8");
    assert_refused("a\n", edit("a", "a", "a"), "the same");
    assert_refused("a\n", edit("a", "", "b"), "old_string is empty");
}

#[test]
fn replace_all_replaces_each() {
    let all = tool_use("Edit", json!({"file_path": "a", "old_string": "a", "new_string": "aa", "replace_all": "true"}));
    assert_becomes("a-a\r\na", all, "aa-aa\r\naa");
}

#[test]
fn a_secret_is_never_replaced_by_its_mark() {
    let file = "DB_PASSWORD=tangerine-sky-42\nport: 1\n";
    assert_refused(file, write("a", "DB_PASSWORD=[REDACTED]\nport: 2\n"), "stands for a secret");
    assert_refused(file, edit("a", "=[REDACTED]\nport: 1", "=[REDACTED]\nport: 2"), "stands for a secret");
    assert_becomes(file, edit("a", "port: 1", "Logs say [REDACTED]."), file.replace("port: 1", "Logs say [REDACTED]."));
}

#[test]
fn a_file_is_changed_only_after_a_read_or_a_write_of_ones_own() {
    let repo = Repo::new();
    repo.put("old", "a\n");
    let turn = [write("old", "x"), edit("old", "a", "b"), write("d/e/new", "1\n"), edit("d/e/../e/new", "1", "2")];
    let played = play(&repo, ACCEPT_EDITS, turn);
    played.failed(0, "Read it first");
    played.failed(1, "Read it first");
    assert_eq!([repo.read("old"), repo.read("d/e/new")], ["a\n", "2\n"]);
}

#[test]
fn a_change_since_the_read_is_noticed_by_content_alone() {
    let repo = Repo::new();
    let page = repo.put("page.md", "ours\n");
    let api = FakeApi::new(move |request| match request.turn() {
        0 | 2 => calls("Read", json!({"file_path": "page.md"})),
        1 => {
            let modified = page.metadata().unwrap().modified().unwrap();
            fs::write(&page, "them\n").unwrap();
            fs::File::open(&page).unwrap().set_modified(modified).unwrap();
            Reply::of([write("page.md", "lost\n")])
        }
        3 => Reply::of([edit("page.md", "them", "them and us")]),
        _ => says("Finished."),
    });
    finish(&api, &mut command(&repo, &api, ACCEPT_EDITS)).failed(1, "changed since you read it");
    assert_eq!(repo.read("page.md"), "them and us\n");
}

#[test]
fn modes_and_links_survive_an_edit() {
    let repo = Repo::new();
    let mode =
        |name: &str, mode| fs::set_permissions(repo.put(name, "old\n"), fs::Permissions::from_mode(mode)).unwrap();
    mode("script", 0o755);
    mode("frozen", 0o444);
    link(&repo, "soft", repo.put("target", "old\n"));
    fs::hard_link(repo.put("twin", "old and long\n"), repo.path("hard")).unwrap();
    let changes = [("script", "old"), ("soft", "old"), ("hard", "old and long"), ("frozen", "old")];
    let played =
        play(&repo, ACCEPT_EDITS, changes.into_iter().flat_map(|(name, old)| [read(name), edit(name, old, "new")]));
    assert_eq!(
        ["script", "target", "twin", "frozen"].map(|name| repo.read(name)),
        ["new\n", "new\n", "new\n", "old\n"]
    );
    assert_eq!(repo.path("script").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert!(repo.path("soft").is_symlink());
    played.failed(7, "read-only");
}

#[test]
fn only_a_file_can_be_written() {
    let repo = Repo::new();
    fifo(&repo, "pipe");
    repo.put("src/a", "");
    let played = play(&repo, ACCEPT_EDITS, ["pipe", "src", "new/", "src/a/b"].map(|name| write(name, "x")));
    for (index, words) in ["not a regular file", "is a folder", "names a folder", "Cannot write"].iter().enumerate() {
        played.failed(index, words);
    }
}

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_content() {
    let repo = Repo::new();
    let old = format!("first\n{}", "filler\n".repeat(100_000));
    repo.put("d/a", &old);
    let api = model([tool_use("Read", json!({"file_path": "d/a", "limit": 1})), edit("d/a", "first", "1st")]);
    let almanac = command(&repo, &api, ACCEPT_EDITS);
    let mut limited = repo.program("bash");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 200; exec \"$@\"", "bash"]).arg(almanac.get_program());
    limited.args(almanac.get_args()).envs(almanac.get_envs().filter_map(|(name, value)| Some((name, value?))));
    finish(&api, &mut limited).failed(1, "Cannot write d/a");
    assert!(repo.read("d/a") == old && fs::read_dir(repo.path("d")).unwrap().count() == 1);
}

#[test]
fn half_a_surrogate_pair_is_cleaned_on_entry() {
    let repo = Repo::new();
    play(&repo, ACCEPT_EDITS, [tool_use("Write", json!(r#"{"file_path": "a", "content": "x\ud83dy"}"#))]);
    assert_eq!(repo.read("a"), "x\u{fffd}y");
}

#[test]
fn unchanged_lines_keep_their_own_endings() {
    let mixed = "a\r\nb\nc\r\nd\ne\r\n";
    assert_becomes(mixed, edit("a", "a\nb\nc\nd\ne", "A\nb\nc\nd\nE"), "A\r\nb\nc\r\nd\nE\r\n");
    assert_becomes(mixed, write("a", "new\na\nb\nd\nE\nf\n"), "new\r\na\r\nb\nd\nE\r\nf\r\n");
}

#[test]
fn the_model_is_told_of_a_copied_mark_and_of_mixed_encodings() {
    assert!(after("", write("b", "KEY = '[REDACTED]'")).1.text(1).contains("redaction mark"));
    assert!(after(b"caf\xe9 Zoe", edit("a", "Zoe", "Zoë")).1.text(1).contains("not UTF-8"));
    assert_eq!(after(b"caf\xe9 Zoe", edit("a", "Zoe", "Amy")).1.text(1), "Edited a (1 replacement).");
}

#[test]
fn an_edit_keeps_the_owner_where_that_is_allowed() {
    use std::os::unix::fs::{MetadataExt, chown};

    let repo = Repo::new();
    let path = repo.put("a", "old");
    let owner = chown(&path, Some(1234), None).map_or(fs::metadata(&path).unwrap().uid(), |()| 1234);
    play(&repo, ACCEPT_EDITS, [read("a"), edit("a", "old", "new")]).text(1);
    assert_eq!(fs::metadata(&path).unwrap().uid(), owner);
}
