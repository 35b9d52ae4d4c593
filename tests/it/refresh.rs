//! `almanac refresh`.

use serde_json::{Value, json};

use crate::support::{FakeApi, Reply, Repo, calls, says};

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

#[test]
fn only_drifted_pages_are_sent_and_a_confirmed_one_is_not_sent_again() {
    let repo = wiki(&[("near", "NEAR [[src/a.rs#L10-L12]]."), ("far", "FAR [[src/a.rs#L30-L32]].")]);
    let none = FakeApi::script([]);
    assert_eq!(repo.almanac(&none, &["refresh", "-q"]).succeeded().stdout, "[done] 0 pages, cost: $0.000, turns: 0\n");
    repo.put("src/a.rs", source(&[11]));
    repo.commit("Change a cited line");

    let api = FakeApi::script([says("Still true.")]);
    assert!(repo.almanac(&api, &["refresh", "-q"]).succeeded().stdout.starts_with("[done] 1 page,"));
    assert!(
        api.request(0).contains("NEAR")
            && api.request(0).contains("+fn step_11(changed")
            && !api.request(0).contains("FAR")
    );
    repo.almanac(&none, &["refresh"]).succeeded();
    repo.commit("Refresh");
    repo.almanac(&none, &["refresh"]).succeeded();

    repo.put("src/a.rs", source(&[11, 12]));
    assert_eq!(drifted(&repo), ["near"]);
}

#[test]
fn a_page_is_corrected_or_archived_without_a_read_and_its_moved_lines_are_renumbered() {
    let repo = wiki(&[
        ("wrong", "It takes nothing: [[src/a.rs#L11]]. Also [[src/a.rs#L30-L32]]."),
        ("gone", "See [[src/a.rs#L11]]."),
    ]);
    repo.put("src/a.rs", format!("// header\n{}", source(&[11])));
    repo.commit("Change");
    let archives = edits("gone", "topics:", "archived_at: 2026-12-01\ntopics:");
    let api = FakeApi::script([edits("wrong", "nothing", "a byte"), archives, says("Done.")]);
    assert!(repo.almanac(&api, &["refresh", "-q"]).succeeded().stdout.starts_with("[done] 2 pages,"));
    assert!(repo.read(path_of("wrong")).contains("It takes a byte: [[src/a.rs#L12]]. Also [[src/a.rs#L31-L33]]."));
    repo.commit("Refresh");
    assert_eq!(drifted(&repo), [] as [Value; 0]);
}

#[test]
fn the_worst_go_first_and_what_a_cap_leaves_is_still_drifted_until_the_resume() {
    let slugs = ["a", "b", "c", "d", "e", "f"];
    let mut pages = slugs.map(|slug| (slug, "See [[src/a.rs#L1-L40]].")).to_vec();
    pages.push(("worst", "See [[src/b.rs]]."));
    let repo = wiki(&pages);
    repo.put("src/b.rs", "fn b() {}\n");
    repo.git(&["add", "-A"]);
    repo.git(&["commit", "-q", "--amend", "--no-edit"]);
    repo.put("src/a.rs", source(&[11]));
    repo.git(&["rm", "-q", "src/b.rs"]);
    repo.commit("Change");

    let api = FakeApi::new(|_| says("Still true.\nUNCHECKED: .almanac/pages/worst.md"));
    let output = repo.almanac(&api, &["refresh", "--max-turns", "1", "--session-id", "s"]).exited(3);
    assert!(output.lines()[0].starts_with("[writer] checking worst, a, b"), "{output:?}");
    assert_eq!(drifted(&repo), ["e", "f", "worst"]);
    repo.almanac(&api, &["--resume", "s"]).succeeded();
    assert_eq!((drifted(&repo), api.requests().len()), (vec![json!("worst")], 2));
}

#[test]
fn a_failed_run_confirms_nothing_and_its_resume_does() {
    let repo = wiki(&[("page", "See [[src/a.rs]].")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([Reply::error(402, "billing_error"), says("Still true.")]);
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
    let api = FakeApi::script([calls("SearchWiki", json!({"query": "how is a refund rounded"})), says("ok")]);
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
    let api = FakeApi::script([says("Still true.")]);
    repo.put(".almanac/config.toml", "[permissions]\ndeny = ['Read(hidden.rs)']");
    repo.almanac(&api, &["refresh"]).succeeded();
    assert!(api.request(0).last_text().contains("changed\n src/a.rs (+1 -1)\n src/new.rs (new)\n</changes>"));
}

#[test]
fn pages_named_as_unchecked_stay_drifted_however_they_are_listed() {
    let repo = wiki(&["a1", "b1", "c1"].map(|slug| (slug, "See [[src/a.rs]].")));
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([says("c1 holds.\n**UNCHECKED:**\n- \".almanac/pages/a1.md\"\n- b1.md.")]);
    repo.almanac(&api, &["refresh"]).succeeded();
    assert_eq!(drifted(&repo), ["a1", "b1"]);
}

#[test]
fn a_change_that_the_model_never_saw_is_not_confirmed() {
    let repo = wiki(&[("page", "See [[src/a.rs]].")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([Reply::error(402, "billing_error"), says("Still true.")]);
    repo.almanac(&api, &["refresh"]).exited(1);
    repo.put("src/a.rs", source(&[11, 12]));
    repo.almanac(&api, &["--continue"]).succeeded();
    assert_eq!(drifted(&repo), ["page"]);
}

#[test]
fn a_page_that_was_edited_before_a_failure_is_renumbered_by_the_resume() {
    let repo = wiki(&[("page", "It takes nothing: [[src/a.rs#L11]].")]);
    repo.put("src/a.rs", format!("// header\n{}", source(&[11])));
    let api = FakeApi::script([edits("page", "nothing", "a byte"), Reply::error(402, "billing_error"), says("Done.")]);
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
    repo.almanac(&FakeApi::script([says("Still true.")]), &["refresh"]).succeeded();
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
fn an_unchecked_page_stays_drifted_after_a_round_of_the_closing_check() {
    let repo = wiki(&[("hard", "[[src/a.rs]]"), ("easy", "Old. [[src/a.rs]]")]);
    repo.put("src/a.rs", source(&[11]));
    let (breaks, mends) = (edits("easy", "Old", "[[nowhere]]"), edits("easy", "[[nowhere]]", "New"));
    let api = FakeApi::script([breaks, says("UNCHECKED: hard"), mends, says("Mended the link.")]);
    repo.almanac(&api, &["refresh"]).succeeded();
    assert_eq!(drifted(&repo), ["hard"]);
}

#[test]
fn a_question_about_an_unfinished_refresh_confirms_nothing() {
    let repo = wiki(&[("page", "See [[src/a.rs]].")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([
        Reply::error(402, "billing_error"),
        says("Nothing yet.\nUNCHECKED: page"),
        says("Still true."),
    ]);
    repo.almanac(&api, &["refresh"]).exited(1);
    let answered = repo.almanac(&api, &["--continue", "What did you find?"]).succeeded();
    assert!(answered.stdout.contains("Nothing yet.") && answered.stderr.contains("refresh is still unfinished"));
    assert_eq!(drifted(&repo), ["page"]);
    repo.almanac(&api, &["--continue"]).succeeded();
    assert_eq!((drifted(&repo), api.requests().len()), (vec![], 3));
}

#[test]
fn a_page_left_citing_deleted_lines_is_not_confirmed() {
    let repo = wiki(&[("page", "See [[src/a.rs#L11]].")]);
    repo.put("src/a.rs", source(&[]).replace("fn step_11() {}\n", ""));
    let output = repo.almanac(&FakeApi::script([says("Still true.")]), &["refresh"]).succeeded();
    assert!(output.stderr.contains("src/a.rs#L11, which was deleted"), "{output:?}");
    assert_eq!(drifted(&repo), ["page"]);
}

#[test]
fn a_run_that_stops_names_the_pages_that_only_its_resume_can_finish() {
    let repo = wiki(&[("begun", "Old. [[src/a.rs]]"), ("waiting", "[[src/a.rs]]")]);
    repo.put("src/a.rs", source(&[11]));
    let api = FakeApi::script([edits("begun", "Old", "New"), Reply::error(402, "billing_error")]);
    let output = repo.almanac(&api, &["refresh", "--session-id", "s"]).exited(1);
    assert!(output.stderr.contains("begun.md was edited, which clears its drift; only `almanac --resume s`"));
    assert!(!output.stderr.contains("waiting.md"));
}

#[test]
fn only_the_citations_that_a_writer_left_alone_are_renumbered() {
    let cites = |lines: &[usize]| lines.iter().map(|line| format!(" [[src/a.rs#L{line}]]")).collect::<String>();
    // Every line moves down by two. Each row: before the edit, after it, in the end, and whether to warn.
    type Lines = &'static [usize];
    let cases: [(Lines, Lines, Lines, bool); 5] = [
        (&[10, 12, 30], &[10, 12], &[12, 14], false),
        (&[10, 12, 14], &[12, 14, 16], &[12, 14, 16], false),
        (&[10, 12], &[10, 14], &[12, 14], false),
        (&[10], &[12, 10], &[12, 10], true),
        (&[10], &[10, 10], &[10, 10], true),
    ];
    for (before, edited, after, warns) in cases {
        let repo = wiki(&[("page", &format!("Old{}", cites(before)))]);
        repo.put("src/a.rs", "// header\n".repeat(2) + &source(&[]));
        repo.put("notes.md", "A decision.");
        let reads = calls("Read", json!({"file_path": path_of("page")}));
        let edit = edits("page", &format!("Old{}", cites(before)), &format!("New{}", cites(edited)));
        let api = FakeApi::script([reads, edit, says("Done."), says("Because.")]);
        let output = repo.almanac(&api, &["capture", "notes.md"]).succeeded();
        let page = repo.read(path_of("page"));
        assert!(page.ends_with(&format!("New{}\n", cites(after))), "{edited:?}: {page}");
        assert_eq!(output.stderr.contains("what it cited has moved"), warns, "{edited:?}");

        let by_hand = page + &cites(&[10]);
        repo.put(path_of("page"), &by_hand);
        repo.almanac(&api, &["--continue", "Why?"]).succeeded();
        assert_eq!(repo.read(path_of("page")), by_hand);
    }
}
