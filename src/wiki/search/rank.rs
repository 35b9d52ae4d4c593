//! Scores: BM25 over the whole page, plus its best passage, its title and summary, and words kept together.

use super::query::Query;
use super::scan::{Field, Occurrence, Scan};

/// BM25's usual constants: how soon repeats stop counting, and how much length is held against a page.
const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.75;
const PASSAGE_WORDS: usize = 50;
const PAIR_WEIGHT: f32 = 0.3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub value: f32,
    /// The share of the query that the page has, rare terms counting for more.
    pub coverage: f32,
    pub has_every_term: bool,
    /// Where the line that answers best starts in the page's text.
    pub line: Option<usize>,
}

pub struct Ranker<'a> {
    query: &'a Query,
    /// Each term's weight times its rarity.
    worth: Vec<f32>,
    mean_words: f32,
}

impl<'a> Ranker<'a> {
    pub fn new(query: &'a Query, scans: &[Scan]) -> Self {
        let mut pages_with = vec![0.0; query.terms.len()];
        for scan in scans {
            let likeness = strongest(query.terms.len(), scan, |found| found.likeness);
            pages_with.iter_mut().zip(likeness).for_each(|(pages, likeness)| *pages += likeness);
        }
        let pages = scans.len() as f32;
        Self {
            query,
            worth: query.terms.iter().zip(pages_with).map(|(term, with)| term.weight * rarity(with, pages)).collect(),
            mean_words: scans.iter().map(|scan| scan.words as f32).sum::<f32>() / pages,
        }
    }

    pub fn score(&self, scan: &Scan) -> Score {
        if scan.occurrences.is_empty() || !self.query.phrases.iter().all(|phrase| scan.has_phrase(phrase)) {
            return Score::default();
        }
        let mut counts = vec![0.0; self.worth.len()];
        scan.occurrences.iter().for_each(|found| counts[found.term] += found.likeness);
        let length = length_factor(scan.words as f32 / self.mean_words);
        let prominence = strongest(counts.len(), scan, |found| found.likeness * prominence(found.field));
        let (passage, line) = self.best_passage(scan);
        let present = counts.iter().map(|count| count.min(1.0));
        Score {
            value: self.bm25(&counts, length) + passage + self.weigh(prominence) + self.pairs(scan),
            coverage: self.weigh(present) / self.worth.iter().sum::<f32>(),
            has_every_term: counts.iter().zip(&self.worth).all(|(count, worth)| *count > 0.0 || *worth == 0.0),
            line,
        }
    }

    fn weigh(&self, by_term: impl IntoIterator<Item = f32>) -> f32 {
        by_term.into_iter().zip(&self.worth).map(|(amount, worth)| amount * worth).sum()
    }

    fn bm25(&self, counts: &[f32], length: f32) -> f32 {
        self.weigh(counts.iter().map(|&count| saturated(count, length)))
    }

    /// The best window of the body, and the line in it that has the most of the query.
    fn best_passage(&self, scan: &Scan) -> (f32, Option<usize>) {
        let in_body = |found: &&Occurrence| matches!(found.field, Field::Body | Field::Heading);
        let body: Vec<_> = scan.occurrences.iter().filter(in_body).collect();
        let (mut counts, mut start, mut best) = (vec![0.0; self.worth.len()], 0, (0.0, 0..0));
        for (end, found) in body.iter().enumerate() {
            counts[found.term] += found.likeness;
            while body[start].position + PASSAGE_WORDS <= found.position {
                counts[body[start].term] -= body[start].likeness;
                start += 1;
            }
            let score = self.bm25(&counts, 1.0);
            if score > best.0 {
                best = (score, start..end + 1);
            }
        }
        let worth =
            |line: &[&Occurrence]| line.iter().map(|found| self.worth[found.term] * found.likeness).sum::<f32>();
        let lines = body[best.1].chunk_by(|a, b| a.line == b.line).filter(|line| line[0].field == Field::Body);
        (best.0, lines.rev().max_by(|a, b| worth(a).total_cmp(&worth(b))).map(|line| line[0].line))
    }

    fn pairs(&self, scan: &Scan) -> f32 {
        let together = |(first, second): &&(usize, usize)| {
            scan.occurrences.iter().enumerate().filter(|(_, found)| found.term == *first).any(|(index, found)| {
                let mut near = scan.occurrences[index..].iter().take_while(|next| next.position <= found.position + 2);
                near.any(|next| next.term == *second && next.position > found.position)
            })
        };
        let kept = self.query.pairs.iter().filter(together);
        PAIR_WEIGHT * kept.map(|&(first, second)| self.worth[first] + self.worth[second]).sum::<f32>()
    }
}

/// What a term is worth that `with` of `pages` have. One that none has is no rarer than one that a single page has.
pub fn rarity(with: f32, pages: f32) -> f32 {
    (1.0 + (pages - with.max(1.0) + 0.5) / (with.max(1.0) + 0.5)).ln()
}

/// How much is held against a page that is `relative` times the mean length.
pub fn length_factor(relative: f32) -> f32 {
    1.0 - LENGTH_PENALTY + LENGTH_PENALTY * relative
}

/// What `count` occurrences of a term add up to.
pub fn saturated(count: f32, length_factor: f32) -> f32 {
    count * (SATURATION + 1.0) / (count + SATURATION * length_factor)
}

fn prominence(field: Field) -> f32 {
    match field {
        Field::Title => 1.5,
        Field::Summary => 0.8,
        Field::Heading => 0.5,
        Field::Header | Field::Body => 0.0,
    }
}

/// For each term, the most that `measure` gives any of its occurrences.
fn strongest(terms: usize, scan: &Scan, measure: impl Fn(&Occurrence) -> f32) -> Vec<f32> {
    let mut most = vec![0.0_f32; terms];
    scan.occurrences.iter().for_each(|found| most[found.term] = most[found.term].max(measure(found)));
    most
}
