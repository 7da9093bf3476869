//! The input of `bidwell solve`.

use std::collections::BTreeSet;

use bidwell_core::{Allotment, Claim, Percent, allot};
use serde::Deserialize;

use crate::Problem;
use crate::job::{optional_whole_number, whole_number};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `workers` and `jobs`")]
pub struct Shares {
    #[serde(deserialize_with = "whole_number")]
    pub workers: u64,
    /// In order of submission.
    pub jobs: Vec<Claimant>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a job, such as {\"name\": \"a\", \"percent\": 70}")]
pub struct Claimant {
    pub name: String,
    pub percent: Percent,
    #[serde(default, deserialize_with = "optional_whole_number")]
    pub min: Option<u64>,
    #[serde(default, deserialize_with = "optional_whole_number")]
    pub max: Option<u64>,
}

impl Shares {
    pub fn solve(&self) -> Result<Vec<Allotment>, Problem> {
        let (mut names, mut claims) = (BTreeSet::new(), Vec::new());
        for (position, Claimant { name, percent, min, max }) in self.jobs.iter().enumerate() {
            let (min, max) = (min.unwrap_or(0), max.unwrap_or(u64::MAX));
            let (field, cause) = if name.trim().is_empty() {
                ("name", "is empty".into())
            } else if !names.insert(name) {
                ("name", format!("{name:?} is a duplicate: an earlier job has that name"))
            } else if min > max {
                ("min", format!("the minimum of {name:?}, {min}, is above its `max`, {max}"))
            } else {
                claims.push(Claim { percent: *percent, min, max, pools: vec![0] });
                continue;
            };
            return Err(Problem::invalid(format!("jobs[{position}].{field}"), cause));
        }
        Ok(allot(&[self.workers], &claims))
    }
}
