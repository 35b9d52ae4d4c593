//! Dollars, counted exactly.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const PICOS_PER_DOLLAR: u64 = 1_000_000_000_000;
const MAX_DOLLARS: f64 = 1_000_000.0;

/// Picodollars, so that a price per token stays whole under cache and batch discounts.
/// It is written as a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(pub u64);

impl Money {
    pub const ZERO: Self = Self(0);

    pub const fn cents(cents: u64) -> Self {
        Self(cents * (PICOS_PER_DOLLAR / 100))
    }

    pub fn from_dollars(dollars: f64) -> Result<Self, String> {
        match (0.0..=MAX_DOLLARS).contains(&dollars) {
            true => Ok(Self((dollars * PICOS_PER_DOLLAR as f64).round() as u64)),
            false => Err(format!("{dollars} is not a number of dollars from 0 to {MAX_DOLLARS}")),
        }
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / PICOS_PER_DOLLAR as f64
    }

    pub fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }

    /// What is left after `spent`, or nothing.
    pub fn less(self, spent: Self) -> Self {
        Self(self.0.saturating_sub(spent.0))
    }
}

impl std::ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::iter::Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, std::ops::Add::add)
    }
}

/// `$0.020`, or as many decimals as the format asks for.
impl fmt::Display for Money {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "${:.*}", formatter.precision().unwrap_or(3), self.dollars())
    }
}

impl FromStr for Money {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().trim_start_matches('$');
        Self::from_dollars(number.parse().map_err(|_| format!("`{text}` is not a number of dollars, such as 2.50"))?)
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(serde::de::Error::custom)
    }
}
