//! Reading an instance's output. Both daemons serve `GET /v1/instances/{id}/logs` as raw bytes.

use serde::{Deserialize, Serialize};

/// The offset of the reply's first byte. It is past the one asked for if older output was dropped.
pub const LOG_START_HEADER: &str = "bidwell-log-start";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    #[default]
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogQuery {
    pub stream: Stream,
    /// Counted from the first byte that the stream ever had.
    pub offset: u64,
    /// Instead of an offset: this many bytes from the end.
    pub last: Option<u64>,
}
