//! Grep and Glob as the tree grows, from the model's reply to the next request, beside ripgrep if it is on the path.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{FakeApi, Repo, calls, says};

const SIZES: [usize; 3] = [2_000, 20_000, 200_000];
const FILES_PER_FOLDER: usize = 100;
const ROUNDS: usize = 9;
const PATTERN: &str = r"fn needle_\d+";
const GLOB: &str = "**/file_77?.rs";

pub fn run() {
    let repo = Repo::new();
    let filler = "let value = compute(input);\n".repeat(146);
    let mut made = 0;
    println!(
        "median ms of {ROUNDS}, 4 KB files, warm cache\n{:>8}{:>10}{:>10}{:>10}{:>10}",
        "files", "Grep", "rg", "Glob", "rg -g"
    );
    for size in SIZES {
        for number in made..size {
            let needle = if number == 777 { "fn needle_1() {}\n" } else { "" };
            repo.put(format!("src/m{}/file_{number}.rs", number / FILES_PER_FOLDER), format!("{filler}{needle}"));
        }
        made = size;
        let rounds: Vec<_> = (0..ROUNDS).map(|_| round(&repo)).collect();
        let median = |column: usize| {
            let mut times: Vec<Duration> = rounds.iter().filter_map(|round| round[column]).collect();
            times.sort();
            times.get(times.len() / 2).map_or("-".to_owned(), |time| format!("{:.1}", time.as_secs_f64() * 1000.0))
        };
        println!("{size:>8}{:>10}{:>10}{:>10}{:>10}", median(0), median(1), median(2), median(3));
    }
}

fn round(repo: &Repo) -> [Option<Duration>; 4] {
    let api = FakeApi::script([
        calls("Glob", json!({"pattern": "src/m0/*"})),
        calls("Grep", json!({"pattern": PATTERN})),
        calls("Glob", json!({"pattern": GLOB})),
        says("Finished."),
    ]);
    repo.almanac(&api, &["run", "Search.", "--no-session-persistence"]).succeeded();
    let [grep, glob] = [2, 3].map(|index| {
        assert!(api.request(index).tool_results()[0].text.contains("file_777.rs"));
        Some(api.request(index).arrived - api.request(index - 1).arrived)
    });
    let ripgrep = |arguments: &[&str]| {
        let started = Instant::now();
        let output = repo.program("rg").arg("--hidden").args(arguments).args(["-g", "!.git", "."]).output().ok()?;
        output.status.success().then(|| started.elapsed())
    };
    [grep, ripgrep(&["-l", PATTERN]), glob, ripgrep(&["--files", "-g", GLOB])]
}
