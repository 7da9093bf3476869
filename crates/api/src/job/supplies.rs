//! What is put in an instance's folder before it starts.

use serde::{Deserialize, Serialize};
use url::Url;

/// A file that is sent with the job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct File(pub std::sync::Arc<str>);

/// A file or an archive that each cell fetches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Artifact {
    pub url: Url,
    pub checksum: String,
}
