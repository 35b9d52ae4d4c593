//! `almanac site`.

use regex::Regex;

use super::{fixture, lines, path_of};

#[test]
fn every_link_of_the_site_leads_to_one_of_its_files() {
    let address = Regex::new(r##"(?:href|src|action)="([^"#:]+)["#]"##).unwrap();
    for layout in ["pages-layout", "tree-layout"] {
        let (repo, mut checked) = (fixture(layout), 0);
        lines(&repo, &["site", "out"]);
        let files = ignore::WalkBuilder::new(repo.path("out")).build().flatten().map(ignore::DirEntry::into_path);
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "html")) {
            for found in address.captures_iter(&repo.read(&file)) {
                assert!(file.with_file_name(&found[1]).is_file(), "{file:?} links to {}", &found[1]);
                checked += 1;
            }
        }
        assert!(checked > 50);
    }
}

#[test]
fn a_page_shows_its_backlinks_sources_and_drift() {
    let repo = fixture("pages-layout");
    repo.put("src/posting.rs", "fn post() {}\n");
    lines(&repo, &["site", "out"]);
    let page = repo.read("out/pages/rounding.html");
    for part in ["Drifted.", "refund-flow.html\">Refund flow</a>", "href=\"#source-1\"", "<code>[[example]]</code>"] {
        assert!(page.contains(part), "{part} is not in {page}");
    }
    assert_eq!(repo.read("out/graph.html").matches("class=\"drifted\"").count(), 2);
    assert!(repo.read("out/search-index.js").contains("[\"auditor\",[[1,"));
}

#[test]
fn markup_and_script_links_stay_text() {
    let repo = fixture("pages-layout");
    let header =
        "---\ntitle: <img src=x>\nsummary: <script>s()</script>\nsources: [{type: web, url: 'javascript:s()'}]\n---\n";
    let body = "<script>s()</script>\n\n## <img src=x>\n\n[a](JavaScript:s()) <javascript:s()> <img src=x> \
        ![b](https://example.com/b.png) [c](https://example.com/\"onclick=\"s) [[javascript:s()]]\n\n```\"><img>\nx\n```\n";
    repo.put(path_of("markup"), format!("{header}{body}"));
    lines(&repo, &["site", "out"]);
    for file in ["pages/markup.html", "index.html", "graph.html", "search-index.js"] {
        let html = repo.read(format!("out/{file}")).to_lowercase();
        assert!(["<img", "<script", "href=\"javascript", "\"onclick="].iter().all(|bad| !html.contains(bad)), "{html}");
    }
    assert!(repo.read("out/pages/markup.html").contains("&lt;script&gt;s()"));
}

#[test]
fn a_second_run_replaces_only_its_own_files() {
    let repo = fixture("pages-layout");
    lines(&repo, &["site", "out"]);
    repo.put("out/pages/mine.html", "mine");
    std::fs::remove_file(repo.path(path_of("rounding"))).unwrap();
    lines(&repo, &["site", "out"]);
    assert!(!repo.path("out/pages/rounding.html").exists() && repo.path("out/pages/mine.html").exists());

    repo.put("docs/index.html", "mine");
    assert!(repo.offline(&["site", "docs"]).exited(1).stderr.contains("docs/index.html was not written by"));
    assert_eq!(std::fs::read_dir(repo.path("docs")).unwrap().count(), 1);
}
