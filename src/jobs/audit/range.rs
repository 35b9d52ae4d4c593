//! Ranges of versions, as npm and Cargo write them.
//!
//! An advisory is about code, not about what an installer would pick. So a pre-release lies in a range
//! whenever it sorts inside it, and a bare version is that version alone.

use std::ops::{Bound, RangeBounds};
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use semver::{BuildMetadata, Prerelease, Version};

pub type Interval = (Bound<Version>, Bound<Version>);

/// Alternatives, each of which is the overlap of its intervals.
#[derive(Clone, Debug, Default)]
pub struct Range(Vec<Vec<Interval>>);

impl Range {
    pub fn add(&mut self, interval: Interval) {
        self.0.push(vec![interval]);
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().any(|intervals| intervals.iter().all(|interval| interval.contains(version)))
    }

    /// Whether some version lies in both.
    pub fn overlaps(&self, other: &Self) -> bool {
        // Intervals share a point if none of them starts after another has ended.
        let precedes = |start: &Bound<Version>, end: &Bound<Version>| match (start, end) {
            (Bound::Unbounded, _) | (_, Bound::Unbounded) => true,
            (Bound::Included(start), Bound::Included(end)) => start <= end,
            (Bound::Included(start) | Bound::Excluded(start), Bound::Included(end) | Bound::Excluded(end)) => {
                start < end
            }
        };
        self.0.iter().any(|ours| {
            other.0.iter().any(|theirs| {
                let all = || ours.iter().chain(theirs);
                all().all(|(start, _)| all().all(|(_, end)| precedes(start, end)))
            })
        })
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let alternatives = text.split("||").map(alternative).collect::<Option<_>>();
        alternatives.map(Self).ok_or_else(|| format!("`{text}` is not a version range, such as `>=1.2.0 <1.4.1`"))
    }
}

/// One whole version, without the build metadata that plays no part in order.
pub fn exact(text: &str) -> Option<Version> {
    Partial::parse(text.trim().trim_start_matches('=').trim_start())
        .filter(|partial| partial.given == 3)
        .map(|partial| partial.floor)
}

/// The least version that `text` stands for, however many of its numbers are given.
pub fn floor(text: &str) -> Option<Version> {
    Some(Partial::parse(text.trim())?.floor)
}

/// A version whose last numbers may be missing or wild, as in `1.2` and `1.x`.
struct Partial {
    floor: Version,
    given: usize,
}

impl Partial {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        if let Ok(version) = Version::parse(text) {
            return Some(Self { floor: Version { build: BuildMetadata::EMPTY, ..version }, given: 3 });
        }
        let parts: Vec<&str> = text.split('.').collect();
        let is_wild = |part: &&str| matches!(*part, "*" | "x" | "X");
        let given = parts.iter().position(is_wild).unwrap_or(parts.len());
        if given > 2 || parts.len() > 3 || !parts[given..].iter().all(is_wild) {
            return None;
        }
        let number = |index: usize| if index < given { parts[index].parse().ok() } else { Some(0) };
        Some(Self { floor: first_of(number(0)?, number(1)?, 0), given })
    }

    /// The end of the versions that share this one's first `numbers` numbers.
    fn end_of(&self, numbers: usize) -> Bound<Version> {
        let Version { major, minor, patch, .. } = self.floor;
        match numbers {
            0 => Bound::Unbounded,
            1 => Bound::Excluded(first_of(major.saturating_add(1), 0, 0)),
            2 => Bound::Excluded(first_of(major, minor.saturating_add(1), 0)),
            _ => Bound::Excluded(first_of(major, minor, patch.saturating_add(1))),
        }
    }

    fn start(&self) -> Bound<Version> {
        Bound::Included(self.floor.clone())
    }

    fn end(&self) -> Bound<Version> {
        if self.given == 3 { self.start() } else { self.end_of(self.given) }
    }

    fn interval(&self, operator: &str) -> Interval {
        let below = (Bound::Unbounded, Bound::Excluded(self.floor.clone()));
        match operator {
            "<" => below,
            "<=" => (Bound::Unbounded, self.end()),
            ">=" => (self.start(), Bound::Unbounded),
            ">" => match self.end() {
                Bound::Included(last) => (Bound::Excluded(last), Bound::Unbounded),
                Bound::Excluded(next) => (Bound::Included(next), Bound::Unbounded),
                Bound::Unbounded => below,
            },
            "~" | "~>" => (self.start(), self.end_of(self.given.min(2))),
            "^" => {
                let zeros = [self.floor.major, self.floor.minor].iter().take_while(|number| **number == 0).count();
                (self.start(), self.end_of(self.given.min(zeros + 1)))
            }
            _ => (self.start(), self.end()),
        }
    }
}

/// The version that sorts before every other with these numbers.
fn first_of(major: u64, minor: u64, patch: u64) -> Version {
    Version { pre: Prerelease::new("0").expect("0 is a pre-release"), ..Version::new(major, minor, patch) }
}

fn alternative(text: &str) -> Option<Vec<Interval>> {
    static COMPARATOR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(<=|>=|~>|[<>=~^]|)\s*([^\s,<>=~^]+)[\s,]*").expect("a valid pattern"));
    if let [from, "-", to] = text.split_whitespace().collect::<Vec<_>>()[..] {
        // As in npm, the pre-releases of the first version are inside.
        let from = Partial::parse(from)?.floor;
        let from = if from.pre.is_empty() { first_of(from.major, from.minor, from.patch) } else { from };
        return Some(vec![(Bound::Included(from), Partial::parse(to)?.end())]);
    }
    let (mut rest, mut intervals, mut bare) = (text.trim(), Vec::new(), 0);
    while !rest.is_empty() {
        let (whole, [operator, version]) = COMPARATOR.captures(rest)?.extract();
        intervals.push(Partial::parse(version)?.interval(operator));
        bare += usize::from(matches!(operator, "" | "="));
        rest = &rest[whole.len()..];
    }
    // `1.0.0, 1.0.1` would match nothing, which cannot be what its writer meant.
    (!intervals.is_empty() && bare < 2).then_some(intervals)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_what_npm_and_cargo_say() {
        for (range, inside, outside) in [
            ("<4.17.21", "4.17.20 0.0.1 4.17.21-rc.1", "4.17.21 4.17.21+build 5.0.0"),
            (">= 1.2.0, < 1.4.1", "1.2.0 1.4.0 1.3.0-beta", "1.1.9 1.4.1"),
            (">=1.0.0<2.0.0 || 3.x", "1.9.9 3.7.0", "2.0.0 4.0.0-0"),
            ("1.2.3 - 2.3", "1.2.3-rc.1 1.2.3 2.3.9", "1.2.2 2.4.0"),
            ("^1.2.3", "1.9.0", "1.2.2 2.0.0-alpha"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("^0.0", "0.0.9", "0.1.0"),
            ("~1.2", "1.2.9", "1.3.0"),
            ("~1", "1.9.0", "2.0.0"),
            (">1.2", "1.3.0", "1.2.9"),
            (">1.2.0", "1.2.1", "1.2.0"),
            ("<=1.2", "1.2.9", "1.3.0"),
            ("v1.2.3", "1.2.3 1.2.3+sha", "1.2.4"),
            ("*", "0.0.0 99.0.0-rc", ""),
        ] {
            let parsed: Range = range.parse().unwrap();
            for (versions, expected) in [(inside, true), (outside, false)] {
                for version in versions.split_whitespace() {
                    assert_eq!(parsed.contains(&exact(version).unwrap()), expected, "{version} in {range}");
                }
            }
        }
    }

    #[test]
    fn ranges_overlap_only_where_they_share_a_version() {
        for (one, other, expected) in [
            ("^4.17.0", "<4.17.21", true),
            ("^4.17.21", "<4.17.21", false),
            ("^4.17.21", "<=4.17.21", true),
            ("^5", "<4 || >=6.0.0", false),
            ("^3 || ^5", ">=5.1.0 <5.2.0", true),
        ] {
            let [one, other] = [one, other].map(|text| text.parse::<Range>().unwrap());
            assert_eq!([one.overlaps(&other), other.overlaps(&one)], [expected; 2], "{one:?} {other:?}");
        }
    }

    #[test]
    fn what_is_not_a_range_is_refused_rather_than_matching_nothing() {
        for text in ["", "before 2.0", "<", "1.2.3.4", "1.x.3", "<1.0.0 ||", "1.0.0, 1.0.1", "=> 1.0.0"] {
            assert!(text.parse::<Range>().is_err(), "{text}");
        }
    }

    #[test]
    fn releases_match_as_in_the_semver_crate() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..3000 {
            let numbers: Vec<String> = (0..random.usize(1..4)).map(|_| random.u8(..3).to_string()).collect();
            let text =
                format!("{}{}", random.choice(["<", "<=", ">", ">=", "=", "~", "^"]).unwrap(), numbers.join("."));
            let version = Version::new(random.u64(..4), random.u64(..4), random.u64(..4));
            let expected = semver::VersionReq::parse(&text).unwrap().matches(&version);
            assert_eq!(text.parse::<Range>().unwrap().contains(&version), expected, "{version} in {text}");
        }
    }
}
