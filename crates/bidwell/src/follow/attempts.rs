//! Noticing attempts that came and went between two listings.

use std::collections::HashMap;

use bidwell_api::{InstanceId, InstanceStatus};

/// Each index's latest attempt that was seen to end, with its number.
#[derive(Default)]
pub struct Attempts(HashMap<u32, (Option<InstanceId>, u32)>);

impl Attempts {
    /// Takes a listing with each index's latest first, and returns how many attempts' ends it skips.
    pub fn missed(&mut self, listed: &[InstanceStatus]) -> u32 {
        let mut missed = 0;
        for one in listed.iter().rev() {
            let latest = self.0.entry(one.index).or_insert((None, one.attempt.saturating_sub(1)));
            if one.state.is_final() && Some(one.id) > latest.0 {
                missed += one.attempt.saturating_sub(latest.1 + 1);
                *latest = (Some(one.id), one.attempt);
            }
        }
        missed
    }
}
