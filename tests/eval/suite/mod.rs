//! The evaluation: stages each case, runs almanac on it within one dollar cap, and grades what it leaves.

mod grade;
mod page;
mod planted;
mod report;
pub mod stage;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use self::planted::Planted;
pub use self::report::Report;
use self::stage::Stage;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/eval");

#[derive(clap::Parser)]
pub struct Options {
    /// The cases to run [default: all]
    cases: Vec<String>,
    /// The model, as almanac's --model takes it
    #[arg(long)]
    model: Option<String>,
    /// The most that all the cases together may spend
    #[arg(long, value_name = "DOLLARS", default_value = "3", value_parser = dollars)]
    max_budget_usd: f64,
    /// A case that costs more than this fails
    #[arg(long, value_name = "DOLLARS", default_value = "0.75", value_parser = dollars)]
    case_threshold_usd: f64,
    /// A new folder for the repositories, wikis and report [default: a temporary one, which is kept]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
}

fn dollars(written: &str) -> Result<f64, &'static str> {
    written.parse().ok().filter(|amount: &f64| amount.is_finite() && *amount > 0.0).ok_or("expected a number above 0")
}

/// What the grader uses of almanac's `result` record.
#[derive(Deserialize)]
struct Receipt {
    is_error: bool,
    #[serde(default)]
    errors: Vec<String>,
    total_cost_usd: Option<f64>,
    num_turns: u32,
    permission_denials: Vec<Value>,
}

/// `almanac` gives the binary, with the environment that names the API and the key.
pub fn evaluate(options: &Options, almanac: &dyn Fn() -> Command) -> Result<Report> {
    let cases = chosen_cases(&options.cases)?;
    let mut report = Report { folder: new_folder(options.out.as_deref())?, grades: Vec::new(), not_run: Vec::new() };
    eprintln!("spending at most ${:.2}, in {}", options.max_budget_usd, report.folder.display());
    let mut left = options.max_budget_usd;
    for case in cases {
        if left < 0.01 {
            report.not_run.push(case);
            continue;
        }
        eprintln!("running {case}");
        let planted = Planted::load(&case)?;
        let stage = Stage::set(&case, &report.folder.join(&case)).with_context(|| format!("cannot stage {case}"))?;
        let receipt = run(almanac(), &stage, options.model.as_deref(), left)?;
        // An unknown cost may have been all that was left.
        left -= receipt.total_cost_usd.unwrap_or(left);
        report.grades.push(grade::grade(case, &stage, &planted, &receipt, options.case_threshold_usd)?);
    }
    std::fs::write(report.folder.join("report.txt"), report.to_string())?;
    Ok(report)
}

fn chosen_cases(named: &[String]) -> Result<Vec<String>> {
    let folders = stage::children(&Path::new(FIXTURES).join("cases"))?;
    let all: Vec<String> = folders.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect();
    for name in named {
        ensure!(all.contains(name), "there is no case {name:?}; the cases are {}", all.join(", "));
    }
    Ok(all.into_iter().filter(|name| named.is_empty() || named.contains(name)).collect())
}

fn new_folder(named: Option<&Path>) -> Result<PathBuf> {
    let Some(folder) = named else { return Ok(tempfile::Builder::new().prefix("almanac-eval-").tempdir()?.keep()) };
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    ensure!(folder.read_dir()?.next().is_none(), "{} is not empty; give --out a new folder", folder.display());
    Ok(std::path::absolute(folder)?)
}

fn run(mut almanac: Command, stage: &Stage, model: Option<&str>, dollars: f64) -> Result<Receipt> {
    stage.enter(&mut almanac).args(&stage.arguments).args(model.iter().flat_map(|model| ["--model", model]));
    almanac.args(["--output-format", "json", "--max-budget-usd", &format!("{dollars:.6}")]);
    let output = almanac.output().with_context(|| format!("cannot start {}", almanac.get_program().display()))?;
    serde_json::from_slice(&output.stdout).ok().with_context(|| format!("almanac left no receipt ({})", output.status))
}
