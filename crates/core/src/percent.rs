//! A part of a whole, as users write it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{Amount, InvalidValue, deserialize_text};

/// From 0 to 100, with up to three decimals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Percent(Amount);

impl Percent {
    pub const ALL: Self = Self(Amount::whole(100));

    pub fn from_thousandths(thousandths: u64) -> Self {
        Self(Amount(thousandths)).min(Self::ALL)
    }

    pub fn thousandths(self) -> u64 {
        self.0.0
    }

    /// What these leave of the whole.
    pub fn left_by(parts: impl Iterator<Item = Self>) -> Self {
        Self(Amount(Self::ALL.thousandths().saturating_sub(parts.map(Self::thousandths).sum())))
    }

    /// This part of `whole`, rounded down, and the rest in thousandths of a percent of one.
    pub fn of(self, whole: u64) -> (u64, u64) {
        let exact = u128::from(whole) * u128::from(self.thousandths());
        let all = u128::from(Self::ALL.thousandths());
        ((exact / all) as u64, (exact % all) as u64)
    }
}

impl FromStr for Percent {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let number = text.trim().strip_suffix('%').unwrap_or(text).trim();
        match number.parse::<f64>() {
            Ok(value) if (0.0..=100.0).contains(&value) => number.parse().map(Self),
            Ok(_) => Err(InvalidValue::new(text, "is out of range: a percentage is from 0 to 100")),
            Err(_) => Err(InvalidValue::new(text, "is not a percentage such as 70 or 12.5")),
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, "a percentage such as 70 or 12.5")
    }
}
