//! Tasks' `outputs` on their way from cells to users, and how cells learn when to drop them.

use bidwell_core::JobName;
use serde::{Deserialize, Serialize};

use crate::{ClusterId, Revision};

/// Has [`LeftOut`] in JSON, on a reply whose body is a tar archive of regular files.
pub const OUTPUTS_HEADER: &str = "bidwell-outputs";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    /// The positions in `outputs` of those that matched no file.
    pub unmatched: Vec<usize>,
    /// Matches that are no regular files of the task's own, such as links.
    pub skipped: usize,
}

/// The tasks of one revision of a job, whose outputs a cell keeps and drops together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutputGroup {
    pub cluster: ClusterId,
    pub job: JobName,
    pub revision: Revision,
}

/// `POST /v1/cells/{name}/outputs`: those that the cell keeps. The answer has those to drop.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutputGroups {
    pub items: Vec<OutputGroup>,
}
