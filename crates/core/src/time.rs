//! Instants and durations as plain values, to the millisecond. Callers supply the present.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::SpanRelativeTo;
use jiff::fmt::friendly::{Spacing, SpanPrinter};

use crate::{InvalidValue, serde_as_text};

/// A duration in milliseconds, written with its unit: `"500ms"`, `"1m30s"`, `"7d"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u64);

impl Span {
    pub const MAX: Self = Self::hours(24 * 3650);

    pub const fn seconds(count: u64) -> Self {
        Self(count * 1000)
    }

    pub const fn hours(count: u64) -> Self {
        Self::seconds(count * 3600)
    }

    /// To whole seconds if it is longer than one, for people to read.
    pub fn rounded(self) -> Self {
        if self.0 < 1000 { self } else { Self::seconds((self.0 + 500) / 1000) }
    }

    /// This span doubled `times` times, but no more than `cap`.
    pub fn doubled(self, times: u32, cap: Self) -> Self {
        Self(self.0.saturating_mul(2u64.saturating_pow(times))).min(cap)
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_millis(span.0)
    }
}

impl FromStr for Span {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let invalid = |cause: String| Err(InvalidValue::new(text, cause));
        let trimmed = text.trim();
        if trimmed.starts_with('-') {
            return invalid("is negative".into());
        }
        if trimmed.parse::<f64>().is_ok_and(f64::is_finite) {
            return invalid(format!("has no unit: write a duration such as \"{trimmed:.20}s\""));
        }
        let parsed = trimmed.to_ascii_lowercase().parse::<jiff::Span>();
        let duration =
            parsed.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        match duration.map(|duration| u64::try_from(duration.as_millis())) {
            Ok(Ok(millis)) if millis <= Self::MAX.0 => Ok(Self(millis)),
            Ok(_) => invalid("is outside the range of 0s to 3650d".into()),
            Err(_) => invalid("is not a duration such as \"500ms\", \"1m30s\" or \"7d\"".into()),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const PRINTER: SpanPrinter = SpanPrinter::new().spacing(Spacing::None);
        f.pad(&PRINTER.duration_to_string(&jiff::SignedDuration::from_millis(self.0 as i64)))
    }
}

serde_as_text!(Span, "a duration such as \"10s\"");

/// Milliseconds since 1970, written in RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub u64);

impl Add<Span> for Timestamp {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0 + span.0)
    }
}

/// Zero if `earlier` is in fact later, as it can be when two hosts' clocks are compared.
impl Sub for Timestamp {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }
}

impl FromStr for Timestamp {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let millis = text.parse::<jiff::Timestamp>().ok().map(|time| time.as_millisecond());
        millis.and_then(|millis| u64::try_from(millis).ok()).map(Self).ok_or_else(|| {
            InvalidValue::new(text, "is not a time such as \"2030-01-31T22:00:00Z\"")
        })
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let time = jiff::Timestamp::from_millisecond(self.0 as i64).unwrap_or(jiff::Timestamp::MAX);
        write!(f, "{time:.3}")
    }
}

serde_as_text!(Timestamp, "a time in RFC 3339");
