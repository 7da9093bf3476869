//! Noticing attempts that came and went between two listings.

use std::collections::HashMap;

use bidwell_api::{InstanceId, InstanceStatus};

/// Each index's latest known attempt, with its number.
#[derive(Default)]
pub struct Attempts(HashMap<u32, (InstanceId, u32)>);

impl Attempts {
    /// Takes a listing with each index's latest first, and returns how many attempts it skips.
    pub fn missed(&mut self, listed: &[InstanceStatus]) -> u32 {
        let mut missed = 0;
        for one in listed.iter().rev() {
            let latest = self.0.entry(one.index).or_insert((one.id, one.attempt));
            if one.id > latest.0 {
                missed += one.attempt.saturating_sub(latest.1 + 1);
                *latest = (one.id, one.attempt);
            }
        }
        missed
    }
}
