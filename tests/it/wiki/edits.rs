//! `tag`, `untag` and `topics`: what they change, and all that they leave.

use serde_json::json;

use super::{fixture, lines, path_of, with_stdin};

#[test]
fn tagging_changes_only_the_list_and_untagging_restores_every_byte() {
    let repo = fixture("pages-layout");
    let page = |topics: &str| {
        let header = format!("\u{feff}---\r\n# why\r\ntopics: {topics} # few\r\nx: 'y'\r\n---\r\n");
        [header.as_bytes(), b"caf\xe9\n\r\n"].concat()
    };
    let path = repo.put(path_of("odd"), page("[Money]"));
    assert_eq!(lines(&repo, &["tag", "odd", "money", "New Idea"]), ["tagged odd: new-idea"]);
    assert_eq!(std::fs::read(&path).unwrap(), page("[Money, new-idea]"));
    assert_eq!(lines(&repo, &["untag", "odd", "new-idea"]), ["untagged odd: new-idea"]);
    assert_eq!(std::fs::read(&path).unwrap(), page("[Money]"));
    assert!(repo.read(".almanac/topics.yaml").contains("owner: finance\n  - slug: new-idea\n    title: New Idea\n"));
}

#[test]
fn pages_on_stdin_are_tagged_and_one_with_no_header_gets_one() {
    let repo = fixture("pages-layout");
    repo.put(path_of("plain"), "# Plain\n");
    let output = with_stdin(&repo, &["tag", "--stdin", "money"], "plain\nrounding\nnone\nplain\n").exited(1);
    assert_eq!(output.lines(), ["tagged plain: money", "no change rounding (already tagged with money)"]);
    assert_eq!(repo.read(path_of("plain")), "---\ntopics: [money]\n---\n# Plain\n");
}

#[test]
fn an_edit_that_cannot_be_made_safely_changes_nothing() {
    let repo = fixture("pages-layout");
    repo.put(path_of("broken"), "---\ntitle: a: b\ntopics: [Refunds]\n---\nText.\n");
    repo.put(path_of("flow"), "---\n{title: Flow, topics: [money]}\n---\nText.\n");
    repo.put(path_of("wide"), "\u{feff}# Wide\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    repo.commit("Add awkward pages");
    for (arguments, cause) in [
        (&["tag", "broken", "new"][..], "invalid YAML"),
        (&["tag", "wide", "new"], "wide.md is not UTF-8;"),
        (&["topics", "rename", "refunds", "returns"], "broken.md has invalid YAML"),
        (&["topics", "delete", "refunds"], "broken.md has invalid YAML"),
        (&["tag", "absent", "new"], "no such page"),
        (&["topics", "rename", "money", "cash"], "edit it by hand"),
        (&["topics", "rename", "money", "refunds"], "already exists"),
        (&["topics", "link", "money", "refunds"], "would create a cycle"),
        (&["topics", "create", "tax", "--parent", "absent"], "no such topic"),
    ] {
        let output = repo.offline(arguments).exited(1);
        assert!(output.stderr.starts_with("almanac: ") && output.stderr.contains(cause), "{output:?}");
        assert_eq!(repo.git(&["status", "--porcelain"]), "");
    }
}

#[test]
fn topics_are_listed_and_shown_without_archived_pages() {
    let repo = fixture("pages-layout");
    assert_eq!(lines(&repo, &["topics"]), ["money    (1 page)", "refunds  (1 page)"]);
    let refunds = json!({"slug": "refunds", "title": "Refunds", "description": null, "page_count": 1});
    assert_eq!(repo.offline(&["topics", "list", "--json"]).json()[1], refunds);
    let money = repo.offline(&["topics", "show", "money", "--descendants", "--json"]).json();
    assert_eq!((&money["children"], &money["pages"]), (&json!(["refunds"]), &json!(["refund-flow", "rounding"])));
}

#[test]
fn the_graph_is_edited_in_place() {
    let repo = fixture("pages-layout");
    lines(&repo, &["topics", "create", "VAT rules", "--parent", "money"]);
    lines(&repo, &["topics", "describe", "vat-rules", "Rates: by country # 2026"]);
    lines(&repo, &["topics", "link", "vat-rules", "refunds"]);
    lines(&repo, &["topics", "unlink", "vat-rules", "money"]);
    assert_eq!(lines(&repo, &["topics", "rename", "money", "cash"]), ["renamed money → cash (2 pages updated)"]);
    assert!(repo.read(".almanac/topics.yaml").contains("parents: [cash]"));
    assert_eq!(lines(&repo, &["topics", "delete", "refunds"]), ["deleted topic \"refunds\" (1 page untagged)"]);
    let expected = "# Ask finance before adding a topic.
topics:
  - slug: cash
    title: Cash
    description: Amounts and their arithmetic.
    owner: finance
  - slug: vat-rules
    title: VAT rules
    parents: []
    description: \"Rates: by country # 2026\"
";
    assert_eq!(repo.read(".almanac/topics.yaml"), expected);
    assert!(repo.read(path_of("rounding")).contains("topics: [cash] # not refunds\n"));
    assert!(repo.read(path_of("refund-flow")).starts_with("---\ntopics: []\nfiles"));
}

#[test]
fn a_page_with_carriage_returns_alone_is_read_and_edited_like_any_other() {
    let repo = fixture("pages-layout");
    let page = |topics: &str| {
        format!("---\rtitle: Old Mac\rtopics: [{topics}]\r---\r\rSee [[a/b.rs]].\r\r```\r[[none]]\r```\r")
    };
    repo.put(path_of("mac"), page("money"));
    repo.put("a/b.rs", "old\n");
    repo.commit("Add a page");
    repo.put("a/b.rs", "new\n");
    let shown = repo.offline(&["show", "mac", "--json"]).json();
    assert_eq!((&shown["title"], &shown["wikilinks_out"]), (&json!("Old Mac"), &json!([])));
    lines(&repo, &["tag", "mac", "refunds"]);
    assert_eq!(repo.read(path_of("mac")), page("money, refunds"));
    assert!(repo.offline(&["show", "mac"]).stderr.contains("drifted"));

    repo.put(path_of("mac"), page("money") + "\nmixed\n");
    assert_eq!(lines(&repo, &["show", "mac", "--title"]), ["Old Mac"]);
    assert!(repo.offline(&["tag", "mac", "refunds"]).exited(1).stderr.contains("mac.md mixes CR"));
}

#[test]
fn a_header_after_blank_lines_or_closed_by_dots_is_read_and_edited() {
    let repo = fixture("pages-layout");
    for (above, closer) in [("\n \t\n", "---"), ("", "..."), ("\n", "... ")] {
        let page = |topics: &str| format!("{above}---\ntitle: Odd\ntopics: [{topics}]\n{closer}\nText.\n\n---\n");
        repo.put(path_of("odd"), page("money"));
        let shown = repo.offline(&["show", "odd", "--json"]).json();
        assert_eq!((&shown["title"], &shown["body"]), (&json!("Odd"), &json!("Text.\n\n---\n")));
        lines(&repo, &["tag", "odd", "refunds"]);
        assert_eq!(repo.read(path_of("odd")), page("money, refunds"));
    }
}

#[test]
fn a_comma_parts_topics_as_it_does_in_a_header() {
    assert_eq!(lines(&fixture("pages-layout"), &["tag", "rounding", "x,y,", "z"]), ["tagged rounding: x, y, z"]);
}
