//! The grades of one evaluation, the verdict on them and the table that shows both.

use std::fmt;
use std::path::PathBuf;

use super::grade::Grade;

const FACTS_PERCENT: usize = 80;

pub struct Report {
    pub folder: PathBuf,
    pub grades: Vec<Grade>,
    /// Cases that the cap left no money for.
    pub not_run: Vec<String>,
}

impl Report {
    pub fn passes(&self) -> bool {
        let (kept, planted) = self.facts();
        kept * 100 >= planted * FACTS_PERCENT && self.faults() == 0 && self.not_run.is_empty()
    }

    /// How many were kept, and how many planted.
    pub fn facts(&self) -> (usize, usize) {
        let add = |(kept, planted), grade: &Grade| (kept + grade.kept, planted + grade.kept + grade.missed.len());
        self.grades.iter().fold((0, 0), add)
    }

    fn faults(&self) -> usize {
        self.grades.iter().map(|grade| grade.faults.len()).sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "case             facts  citations  pages  faults  turns  dollars")?;
        for grade @ Grade { case, pages, turns, .. } in &self.grades {
            let facts = format!("{}/{}", grade.kept, grade.kept + grade.missed.len());
            let (citations, faults) = (format!("{}/{}", grade.resolved, grade.citations), grade.faults.len());
            let dollars = grade.dollars.map_or("unknown".to_owned(), |dollars| format!("{dollars:.3}"));
            writeln!(out, "{case:<16}{facts:>6}{citations:>11}{pages:>7}{faults:>8}{turns:>7}{dollars:>9}")?;
        }
        writeln!(out)?;
        for Grade { case, missed, faults, .. } in &self.grades {
            missed.iter().try_for_each(|fact| writeln!(out, "{case}: missed: {fact}"))?;
            faults.iter().try_for_each(|(kind, detail)| writeln!(out, "{case}: {kind}: {}", detail.escape_debug()))?;
        }
        self.not_run.iter().try_for_each(|case| writeln!(out, "{case}: not run: the cap was reached"))?;
        let ((kept, planted), faults) = (self.facts(), self.faults());
        let dollars = self.grades.iter().filter_map(|grade| grade.dollars).fold(0.0, |sum, dollars| sum + dollars);
        let verdict = if self.passes() { "passed" } else { "failed" };
        writeln!(out, "wikis: {}", self.folder.join("<case>/repo/.almanac").display())?;
        writeln!(
            out,
            "[{verdict}] facts: {kept} of {planted} ({FACTS_PERCENT}% needed), faults: {faults} (none allowed), \
             cost: ${dollars:.3}"
        )
    }
}
