//! `almanac refresh`.

use serde_json::{Value, json};

use crate::support::{FakeApi, Reply, Repo, Request, calls, says};

fn source(changed: &[usize]) -> String {
    (1..=40)
        .map(|line| format!("fn step_{line}({}) {{}}\n", if changed.contains(&line) { "changed: u8" } else { "" }))
        .collect()
}

fn path_of(slug: &str) -> String {
    format!(".almanac/pages/{slug}.md")
}

/// A committed wiki with these pages about `src/a.rs`.
fn wiki(pages: &[(&str, &str)]) -> Repo {
    let repo = Repo::new();
    repo.put("src/a.rs", source(&[]));
    for (slug, body) in pages {
        repo.put(
            path_of(slug),
            format!("---\ntitle: {slug}\nsummary: About {slug}.\ntopics: [flows]\n---\n\n{body}\n"),
        );
    }
    repo.commit("Start");
    repo
}

fn drifted(repo: &Repo) -> Vec<Value> {
    let health = repo.offline(&["health", "--json"]).succeeded().json();
    health["drifted"].as_array().unwrap().iter().map(|finding| finding["slug"].clone()).collect()
}

fn edits(slug: &str, old: &str, new: &str) -> Reply {
    calls("Edit", json!({"file_path": path_of(slug), "old_string": old, "new_string": new}))
}

fn rules(verdicts: &[&str]) -> Reply {
    let verdicts = verdicts.iter().zip(1..).map(|(verdict, claim)| json!({"claim": claim, "verdict": verdict}));
    calls("Verdict", json!({"verdicts": verdicts.collect::<Value>()}))
}

/// A writer that finds every claim still true.
fn confirms_all(request: &Request) -> Reply {
    match request.turn() {
        0 => rules(&vec!["still_true"; request.last_text().matches("<claim number=").count()]),
        _ => says("All hold."),
    }
}

#[test]
fn only_drifted_claims_are_sent_and_a_confirmed_one_is_not_sent_again() {
    let repo = wiki(&[
        ("near", "NEAR [[src/a.rs#L10-L12]].\n\nOTHER [[src/a.rs#L20]]."),
        ("far", "FAR [[src/a.rs#L30-L32]]."),
    ]);
    let none = FakeApi::script([]);
    assert_eq!(repo.almanac(&none, &["refresh", "-q"]).succeeded().stdout, "[done] 0 pages, cost: $0.000, turns: 0\n");
    repo.put("src/a.rs", source(&[11]));
    repo.commit("Change a cited line");

    let api = FakeApi::new(confirms_all);
    assert!(repo.almanac(&api, &["refresh", "-q"]).succeeded().stdout.starts_with("[done] 1 page,"));
    let sent = api.request(0).last_text();
    assert!(["NEAR", "+fn step_11(changed", "11\tfn step_11(changed"].iter().all(|text| sent.contains(text)), "{sent}");
    assert!(!sent.contains("FAR") && !sent.contains("OTHER"), "{sent}");
    assert_eq!(repo.git(&["status", "--porcelain", ".almanac/pages"]), "");
    repo.almanac(&none, &["refresh"]).succeeded();
    repo.commit("Refresh");
    repo.almanac(&none, &["refresh"]).succeeded();

    repo.put("src/a.rs", source(&[11, 12]));
    assert_eq!(drifted(&repo), ["near"]);
}

#[test]
fn a_claim_is_corrected_withdrawn_or_archived_without_a_read_and_its_lines_are_renumbered() {
    let repo = wiki(&[
        ("a-wrong", "It takes nothing: [[src/a.rs#L11]]. Also [[src/a.rs#L30-L32]]."),
        ("b-cut", "A fact.\n\nNo more: [[src/a.rs#L11]]."),
        ("c-gone", "See [[src/a.rs#L11]]."),
    ]);
    repo.put("src/a.rs", format!("// header\n{}", source(&[11])));
    repo.commit("Change");
    let api = FakeApi::script([
        edits("a-wrong", "nothing", "a byte"),
        edits("b-cut", "No more: [[src/a.rs#L11]].", ""),
        edits("c-gone", "topics:", "archived_at: 2026-12-01\ntopics:"),
        rules(&["corrected", "withdrawn", "withdrawn"]),
        says("Done."),
    ]);
    assert!(repo.almanac(&api, &["refresh", "-q"]).succeeded().stdout.starts_with("[done] 3 pages,"));
    assert!(repo.read(path_of("a-wrong")).contains("It takes a byte: [[src/a.rs#L12]]. Also [[src/a.rs#L31-L33]]."));
    repo.commit("Refresh");
    repo.offline(&["health", "--check"]).succeeded();
}

#[test]
fn words_an_edit_or_an_unfounded_verdict_confirm_nothing() {
    let failed_edit = || edits("page", "no such text", "a byte");
    for (steps, cause) in [
        (vec![says("Done. It is still true.")], "no verdict was given"),
        (vec![edits("page", "nothing", "a byte")], "no verdict was given"),
        (vec![rules(&["unsure"])], "could not check"),
        (vec![failed_edit(), rules(&["corrected"])], "was not made"),
        (vec![rules(&["still_true", "still_true"])], "no verdict was given"),
    ] {
        let repo = wiki(&[("page", "It takes nothing: [[src/a.rs#L11]].")]);
        repo.put("src/a.rs", source(&[11]));
        let api = FakeApi::new(move |request| steps.get(request.turn()).cloned().unwrap_or(says("Done.")));
        let output = repo.almanac(&api, &["refresh"]).succeeded();
        assert!(output.stderr.contains("is still drifted") && output.stderr.contains(cause), "{output:?}");
        repo.commit("Refresh");
        assert_eq!(drifted(&repo), ["page"]);
    }
}

#[test]
fn a_number_that_the_writer_leaves_in_the_summary_is_reported() {
    let repo = wiki(&[("80", "It listens on 80: [[src/a.rs#L11]].")]);
    repo.put("src/a.rs", source(&[11]));
    let steps = [edits("80", "on 80:", "on 443:"), rules(&["corrected"])];
    let api = FakeApi::new(move |request| steps.get(request.turn()).cloned().unwrap_or(says("Done.")));
    let output = repo.almanac(&api, &["refresh"]).succeeded();
    assert!(api.request(3).last_text().contains("its summary says 80"));
    assert!(output.stderr.contains("its summary says 80, which the page does not"), "{output:?}");
}

#[test]
fn a_citation_that_two_claims_share_needs_both_verdicts_and_the_writer_is_reminded_once() {
    let repo = wiki(&[("page", "One [[src/a.rs#L11]].\n\nTwo [[src/a.rs#L11]].")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([rules(&["still_true"]), says("Done."), says("Done.")]);
    repo.almanac(&api, &["refresh"]).succeeded();
    assert!(api.request(2).last_text().contains("claim 2 has no verdict") && drifted(&repo) == ["page"]);
    repo.almanac(&FakeApi::new(confirms_all), &["refresh"]).succeeded();
    assert_eq!(drifted(&repo), [] as [Value; 0]);
}

#[test]
fn a_citation_of_a_file_is_narrowed_so_that_other_changes_pass() {
    let repo = wiki(&[("page", "See [[src/a.rs]].")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([edits("page", "[[src/a.rs]]", "[[src/a.rs#L30]]"), says("Done.")]);
    repo.almanac(&api, &["refresh"]).succeeded();
    repo.put("src/a.rs", source(&[11, 12]));
    assert_eq!(drifted(&repo), [] as [Value; 0]);
    repo.put("src/a.rs", source(&[30]));
    assert_eq!(drifted(&repo), ["page"]);
}

#[test]
fn code_that_only_moved_is_followed_with_no_request() {
    let repo = wiki(&[("page", "See [[src/a.rs#L11]].")]);
    repo.put("src/a.rs", format!("// header\n{}", source(&[])));
    assert!(repo.offline(&["refresh", "--dry-run"]).succeeded().stdout.contains("would follow 1 moved citation"));
    assert!(
        repo.almanac(&FakeApi::script([]), &["refresh", "-q"])
            .succeeded()
            .stdout
            .starts_with("[done] 1 page, cost: $0.000")
    );
    assert!(repo.read(path_of("page")).contains("[[src/a.rs#L12]]"));
}

#[test]
fn named_pages_alone_are_sent_and_a_dry_run_needs_no_key_and_changes_nothing() {
    let repo = wiki(&[("one", "ONE [[src/a.rs#L11]]."), ("two", "TWO [[src/a.rs#L11]].")]);
    repo.put("src/a.rs", source(&[11]));
    repo.commit("Change");
    let shown = repo.offline(&["refresh", "two", "--dry-run"]).succeeded().stdout;
    assert!(shown.contains("TWO") && !shown.contains("ONE") && shown.contains("estimated cost"), "{shown}");
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "");
    assert!(repo.offline(&["refresh", "tow", "--dry-run"]).exited(1).stderr.contains("no such page"));

    repo.almanac(&FakeApi::new(confirms_all), &["refresh", "two"]).succeeded();
    assert_eq!(drifted(&repo), ["one"]);
}

#[test]
fn the_worst_go_first_and_what_a_cap_leaves_is_still_drifted_until_the_resume() {
    let slugs = ["a", "b", "c", "d", "e", "f"];
    let mut pages = slugs.map(|slug| (slug, "See [[src/a.rs#L1-L40]].")).to_vec();
    pages.push(("worst", "See [[src/a.rs#L11]]."));
    let repo = wiki(&pages);
    repo.put("src/a.rs", source(&[11]));
    repo.commit("Change");

    let api = FakeApi::new(confirms_all);
    let output = repo.almanac(&api, &["refresh", "--max-turns", "2", "--session-id", "s"]).exited(3);
    assert!(output.lines()[0].starts_with("[writer] checking worst, a, b"), "{output:?}");
    assert!(output.stderr.contains("too little remains of the cap of 2 turns"), "{output:?}");
    assert_eq!(drifted(&repo), ["e", "f"]);
    repo.almanac(&api, &["--resume", "s"]).succeeded();
    assert_eq!((drifted(&repo), api.requests().len()), (vec![], 4));
}

#[test]
fn a_failed_run_confirms_nothing_and_its_resume_does() {
    let repo = wiki(&[("page", "See [[src/a.rs]].")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([rules(&["still_true"]), Reply::error(402, "billing_error"), says("Still true.")]);
    repo.almanac(&api, &["refresh"]).exited(1);
    assert_eq!(drifted(&repo), ["page"]);
    repo.almanac(&api, &["--continue"]).succeeded();
    assert_eq!(drifted(&repo), [] as [Value; 0]);
}

#[test]
fn a_diff_that_a_read_rule_hides_is_not_sent() {
    let repo = wiki(&[("page", "See [[src/a.rs]].")]);
    repo.put("src/a.rs", source(&[11]));
    repo.put(".almanac/config.toml", "[permissions]\ndeny = ['Read(src/a.rs)']");
    assert!(repo.almanac(&FakeApi::script([]), &["refresh"]).succeeded().stderr.contains("left drifted"));
}

#[test]
fn the_writer_can_search_the_wiki() {
    let repo = wiki(&[("page", "See [[src/a.rs]]."), ("rounding", "Refunds are rounded half-even.")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([
        calls("SearchWiki", json!({"query": "how is a refund rounded"})),
        rules(&["unsure"]),
        says("ok"),
    ]);
    repo.almanac(&api, &["refresh"]).succeeded();
    assert!(api.request(1).tool_results()[0].text.starts_with(&path_of("rounding")));
}

#[test]
fn ignored_files_env_files_and_files_renamed_into_hiding_are_not_sent() {
    let repo = wiki(&[("ignored", "[[src/plan.txt]]"), ("env", "[[a/b/c/.env]]"), ("moved", "[[src/a.rs]]")]);
    repo.put("src/.almanacignore", "plan.txt\n");
    repo.put(".almanac/config.toml", "[permissions]\ndeny = ['Read(hidden.rs)']");
    for content in ["A=old\n", "A=new\n"] {
        repo.put("src/plan.txt", content);
        repo.put("a/b/c/.env", content);
        repo.commit("Change");
    }
    repo.git(&["mv", "src/a.rs", "src/hidden.rs"]);
    repo.put("src/hidden.rs", source(&[11]));
    let output = repo.almanac(&FakeApi::script([]), &["refresh"]).succeeded();
    assert_eq!(output.stderr.matches("left drifted").count(), 3, "{output:?}");
}

#[test]
fn a_folder_is_sent_as_its_changed_files_less_the_hidden_ones() {
    let repo = wiki(&[("page", "See [[src/]].")]);
    repo.put("src/a.rs", source(&[11]));
    repo.put("src/new.rs", "fn new() {}\n");
    repo.put("src/hidden.rs", "fn hidden() {}\n");
    let api = FakeApi::new(confirms_all);
    repo.put(".almanac/config.toml", "[permissions]\ndeny = ['Read(hidden.rs)']");
    repo.almanac(&api, &["refresh"]).succeeded();
    assert!(
        api.request(0).last_text().contains(">\n src/a.rs (+1 -1)\n src/new.rs (new)\n</change>"),
        "{}",
        api.request(0).last_text()
    );
}

#[test]
fn a_change_that_the_model_never_saw_is_not_confirmed() {
    let repo = wiki(&[("page", "See [[src/a.rs]].")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([Reply::error(402, "billing_error"), rules(&["still_true"]), says("Still true.")]);
    repo.almanac(&api, &["refresh"]).exited(1);
    repo.put("src/a.rs", source(&[11, 12]));
    repo.almanac(&api, &["--continue"]).succeeded();
    assert_eq!(drifted(&repo), ["page"]);
}

#[test]
fn a_page_that_was_edited_before_a_failure_is_renumbered_by_the_resume() {
    let repo = wiki(&[("page", "It takes nothing: [[src/a.rs#L11]].")]);
    repo.put("src/a.rs", format!("// header\n{}", source(&[11])));
    let api = FakeApi::script([
        edits("page", "nothing", "a byte"),
        Reply::error(402, "billing_error"),
        rules(&["corrected"]),
        says("Done."),
    ]);
    repo.almanac(&api, &["refresh"]).exited(1);
    repo.almanac(&api, &["--continue"]).succeeded();
    assert!(repo.read(path_of("page")).contains("It takes a byte: [[src/a.rs#L12]]."));
}

#[test]
fn lines_that_moved_to_where_drifted_ones_were_do_not_hide_them() {
    let repo = wiki(&[("page", "[[src/a.rs#L1]] [[src/a.rs#L11]] [[src/a.rs#L21]]")]);
    repo.put("src/a.rs", "// header\n".repeat(10) + &source(&[21]));
    repo.offline(&["health", "--fix"]).succeeded();
    repo.commit("Change and fix");
    assert_eq!(drifted(&repo), ["page"]);
    repo.almanac(&FakeApi::new(confirms_all), &["refresh"]).succeeded();
    assert!(repo.read(path_of("page")).contains("[[src/a.rs#L11]] [[src/a.rs#L21]] [[src/a.rs#L31]]"));
}

#[test]
fn a_capture_is_told_of_drift_and_only_the_pages_that_it_edits_are_renumbered() {
    let moved = "Old. [[src/a.rs#L1]] [[src/a.rs#L3]]";
    let repo = wiki(&[("edited", moved), ("other", moved), ("stale", "[[src/a.rs#L11]]")]);
    repo.put("src/a.rs", "// header\n".repeat(2) + &source(&[11]));
    repo.commit("Change");
    repo.put("notes.md", "A decision.");
    let reads = calls("Read", json!({"file_path": path_of("edited")}));
    let api = FakeApi::script([reads, edits("edited", "Old", "New"), says("Done."), says("Nothing more.")]);
    assert!(repo.almanac(&api, &["capture", "notes.md", "-q"]).succeeded().stdout.starts_with("[done] 1 page,"));
    let index = api.request(0).last_text();
    assert!(index.contains("- stale.md [drifted]: ") && index.contains("- other.md: "), "{index}");
    repo.almanac(&api, &["--continue", "Anything else?"]).succeeded();
    assert!(repo.read(path_of("edited")).contains("New. [[src/a.rs#L3]] [[src/a.rs#L5]]"));
    assert_eq!(repo.git(&["diff", "--name-only"]).trim(), path_of("edited"));
}

#[test]
fn a_capture_keeps_the_drift_of_a_page_that_it_edits_unless_it_gives_a_verdict() {
    for (verdict, left) in [("unsure", vec!["page"]), ("corrected", vec![])] {
        let repo = wiki(&[("page", "It takes nothing: [[src/a.rs#L11]].")]);
        repo.put("src/a.rs", source(&[11]));
        repo.commit("Take a byte");
        let api = FakeApi::script([edits("page", "nothing", "a byte"), rules(&[verdict]), says("Done.")]);
        repo.almanac(&api, &["capture", "--commits"]).succeeded();
        assert!(api.request(0).last_text().contains("<claim number=\"1\" cites=\"src/a.rs#L11\">\nIt takes nothing"));
        repo.commit("Capture");
        assert_eq!(drifted(&repo), left);
    }
}

#[test]
fn a_question_about_an_unfinished_refresh_confirms_nothing() {
    let repo = wiki(&[("page", "See [[src/a.rs]].")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([
        rules(&["still_true"]),
        Reply::error(402, "billing_error"),
        says("Nothing yet."),
        says("Still true."),
    ]);
    repo.almanac(&api, &["refresh"]).exited(1);
    let answered = repo.almanac(&api, &["--continue", "What did you find?"]).succeeded();
    assert!(answered.stdout.contains("Nothing yet.") && answered.stderr.contains("refresh is still unfinished"));
    assert_eq!(drifted(&repo), ["page"]);
    repo.almanac(&api, &["--continue"]).succeeded();
    assert_eq!((drifted(&repo), api.requests().len()), (vec![], 4));
}

#[test]
fn a_page_left_citing_deleted_lines_is_not_confirmed() {
    let repo = wiki(&[("page", "See [[src/a.rs#L11]].")]);
    repo.put("src/a.rs", source(&[]).replace("fn step_11() {}\n", ""));
    let output = repo.almanac(&FakeApi::new(confirms_all), &["refresh"]).succeeded();
    assert!(output.stderr.contains("still drifted at src/a.rs#L11: its code is gone"), "{output:?}");
    assert_eq!(drifted(&repo), ["page"]);
}

#[test]
fn a_page_that_a_stopped_run_edited_is_still_drifted() {
    let repo = wiki(&[("begun", "Old. [[src/a.rs]]")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([edits("begun", "Old", "New"), Reply::error(402, "billing_error")]);
    repo.almanac(&api, &["refresh"]).exited(1);
    repo.commit("All of it");
    assert_eq!(drifted(&repo), ["begun"]);
}

#[test]
fn a_citation_that_a_writer_left_alone_follows_its_code_and_a_later_edit_by_hand_is_left_alone() {
    let repo = wiki(&[("page", "Old [[src/a.rs#L10]] [[src/a.rs#L12]] [[src/a.rs#L30]]")]);
    repo.put("src/a.rs", "// header\n".repeat(2) + &source(&[]));
    repo.put("notes.md", "A decision.");
    let reads = calls("Read", json!({"file_path": path_of("page")}));
    let api = FakeApi::script([reads, edits("page", " [[src/a.rs#L30]]", "."), says("Done."), says("Because.")]);
    repo.almanac(&api, &["capture", "notes.md"]).succeeded();
    let page = repo.read(path_of("page"));
    assert!(page.ends_with("Old [[src/a.rs#L12]] [[src/a.rs#L14]].\n"), "{page}");

    let by_hand = page + "[[src/a.rs#L10]]";
    repo.put(path_of("page"), &by_hand);
    repo.almanac(&api, &["--continue", "Why?"]).succeeded();
    assert_eq!(repo.read(path_of("page")), by_hand);
}
