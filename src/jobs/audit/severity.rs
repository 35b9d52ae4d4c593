//! How bad an advisory is: a word, or a CVSS 3 vector scored into one.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

impl FromStr for Severity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "low" => Ok(Self::Low),
            "medium" | "moderate" => Ok(Self::Medium),
            "high" => Ok(Self::High),
            "critical" => Ok(Self::Critical),
            _ => Err(format!("`{text}` is not a severity; use low, medium, high or critical")),
        }
    }
}

impl std::fmt::Display for Severity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Severity {
    /// `None` for anything but a whole CVSS 3.0 or 3.1 vector.
    pub fn of_vector(vector: &str) -> Option<Self> {
        Some(match base_score_in_tenths(vector)? {
            ..40 => Self::Low,
            40..70 => Self::Medium,
            70..90 => Self::High,
            90.. => Self::Critical,
        })
    }
}

/// The base score, by the equations and weights of the CVSS 3.1 specification.
fn base_score_in_tenths(vector: &str) -> Option<u32> {
    let metrics = vector.trim().strip_prefix("CVSS:3.")?;
    let weight = |metric: &str, levels: &str, weights: &[f64]| {
        let level =
            metrics.split('/').find_map(|part| part.strip_prefix(metric)?.strip_prefix(':')?.parse::<char>().ok())?;
        Some(weights[levels.find(level)?])
    };
    let scope = weight("S", "UC", &[1.0, 1.08])?;
    let escapes = scope > 1.0;
    let spared = |metric| weight(metric, "HLN", &[0.56, 0.22, 0.0]).map(|loss| 1.0 - loss);
    let loss = 1.0 - spared("C")? * spared("I")? * spared("A")?;
    let impact = if escapes { 7.52 * (loss - 0.029) - 3.25 * (loss - 0.02).powi(15) } else { 6.42 * loss };
    let ease = 8.22
        * weight("AV", "NALP", &[0.85, 0.62, 0.55, 0.2])?
        * weight("AC", "LH", &[0.77, 0.44])?
        * weight("PR", "NLH", if escapes { &[0.85, 0.68, 0.5] } else { &[0.85, 0.62, 0.27] })?
        * weight("UI", "NR", &[0.85, 0.62])?;
    let score = if impact <= 0.0 { 0.0 } else { (scope * (impact + ease)).min(10.0) };
    Some(((score * 100_000.0).round() as u32).div_ceil(10_000))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_get_their_published_scores() {
        for (vector, tenths) in [
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:C/C:H/I:H/A:H", Some(100)),
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H", Some(98)),
            ("CVSS:3.0/AV:N/AC:L/PR:H/UI:N/S:U/C:H/I:H/A:H", Some(72)),
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:R/S:C/C:L/I:L/A:N", Some(61)),
            ("CVSS:3.1/AV:N/AC:H/PR:N/UI:N/S:U/C:L/I:N/A:N", Some(37)),
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:N", Some(0)),
            ("CVSS:3.1/AV:N/AC:L", None),
            ("CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N", None),
        ] {
            assert_eq!(base_score_in_tenths(vector), tenths, "{vector}");
        }
    }
}
