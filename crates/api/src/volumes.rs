//! Named volumes, which stay on their cell when their job is gone.

use std::fmt;

use bidwell_core::{CellName, JobName, Key, Timestamp};
use serde::{Deserialize, Serialize};

/// Each index of a job has a copy of its own, and each team has its own names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VolumeId {
    pub name: Key,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<Key>,
    #[serde(default)]
    pub index: u32,
}

/// No name has a `~`, so this is one-to-one.
impl fmt::Display for VolumeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}~{}~{}", self.name, self.team.as_ref().map_or("", Key::as_str), self.index)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VolumeStatus {
    #[serde(flatten)]
    pub id: VolumeId,
    pub cell: CellName,
    pub created_at: Timestamp,
    /// The jobs that name it.
    pub jobs: Vec<JobName>,
}
