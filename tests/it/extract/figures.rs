//! The published costs of 5,000 inputs of 3,000 tokens in and 400 out, at their real sizes.

use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use super::{extract, invoices, number_in, receipt};
use crate::support::{FakeApi, Output, Repo, says};

const INPUTS: usize = 5000;

/// Also gives the most memory that the process had held, in kB, when nearly all of its rows were read.
/// The full pipe keeps it alive until then, and a batch prints nothing before it has collected all.
fn run(repo: &Repo, flags: &[&str]) -> (Output, Option<u64>) {
    let api = FakeApi::new(|request| {
        let record = json!({"number": number_in(request), "note": "word ".repeat(320)});
        says(&record.to_string()).usage(json!({"input_tokens": 3000, "output_tokens": 400}))
    });
    let mut child = repo.online(&api, &extract(flags)).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut start = Vec::new();
    child.stdout.as_mut().unwrap().take(8_000_000).read_to_end(&mut start).unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
    let mut output = child.wait_with_output().unwrap();
    output.stdout.splice(..0, start);
    (Output::from(output).succeeded(), peak)
}

#[track_caller]
fn assert_costs(flags: &[&str], cost: &str) {
    let repo = invoices(0);
    for number in 0..INPUTS {
        repo.put(format!("in/{number:04}.txt"), format!("Invoice {number}\n{}", "one ".repeat(3000)));
    }
    let (output, peak) = run(&repo, flags);

    assert!(receipt(&output).starts_with(&format!("[done] cost: {cost}, turns: 5000")), "{}", output.stderr);
    let rows = output.records();
    assert_eq!(rows.len(), INPUTS);
    for (number, row) in rows.iter().enumerate() {
        assert_eq!((&row["input"], &row["record"]["number"]), (&json!(format!("in/{number:04}.txt")), &json!(number)));
    }
    println!("peak memory: {peak:?} kB");
    assert!(!cfg!(target_os = "linux") || peak.unwrap() < 100_000, "{peak:?} kB");
}

#[test]
fn live_on_opus() {
    assert_costs(&["--model=claude-opus-5-5"], "$100.000");
}

#[test]
fn batched_on_opus() {
    assert_costs(&["--model=claude-opus-5-5", "--batch"], "$50.000");
}

#[test]
fn batched_on_haiku() {
    assert_costs(&["--model=claude-haiku-4-5", "--batch"], "$12.500");
}
