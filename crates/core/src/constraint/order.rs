//! How two attribute values are ordered.

use std::cmp::Ordering;

/// `5.10` is more than `5.9` as a version and less as a number, so a constraint may say which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    /// Versions, except that numbers below one are decimals.
    Natural,
    Number,
    Version,
}

impl Order {
    /// `None` if either side is not a number or a version.
    pub(super) fn compare(self, left: &str, right: &str) -> Option<Ordering> {
        let number = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
        match (self, number(left).zip(number(right))) {
            (Self::Number, numbers) => numbers.and_then(|(left, right)| left.partial_cmp(&right)),
            (Self::Natural, Some((left, right))) if left.min(right) < 1.0 => {
                left.partial_cmp(&right)
            }
            _ => Some(version(left)?.cmp(&version(right)?)),
        }
    }
}

/// The leading dotted numbers without trailing zeros: `v6.1.0-18-amd64` gives `[6, 1]`.
fn version(text: &str) -> Option<Vec<u64>> {
    let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
    let dotted = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    let mut parts: Vec<u64> = dotted.split('.').map_while(|part| part.parse().ok()).collect();
    if parts.is_empty() {
        return None;
    }
    while parts.pop_if(|last| *last == 0).is_some() {}
    Some(parts)
}

/// Whether a constraint may order by this: `16GiB` and `2k` would compare by their digits alone.
pub(super) fn is_bound(text: &str) -> bool {
    let digits = text.strip_prefix(['v', 'V', '-', '+']).unwrap_or(text);
    digits.split('.').all(|part| part.parse::<u64>().is_ok())
}
