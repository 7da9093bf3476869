//! The check that says whether an instance is ready.

use bidwell_core::{Key, Span};
use serde::{Deserialize, Serialize};

use super::is_default;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Health {
    /// A path to `GET`.
    #[serde(skip_serializing_if = "is_default")]
    pub http: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tcp: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    /// May be left out if the job has one port.
    #[serde(skip_serializing_if = "is_default")]
    pub port: Option<Key>,
    pub interval: Span,
    pub timeout: Span,
    /// Failures in a row that take a ready instance out of discovery.
    pub failures: u32,
    /// How long it may then go on failing before it is restarted.
    pub restart_after: Span,
    /// How long a new instance has to pass for the first time, if not [`Self::DEFAULT_GRACE`].
    #[serde(skip_serializing_if = "is_default")]
    pub grace: Option<Span>,
}

impl Health {
    pub const DEFAULT_GRACE: Span = Span::seconds(300);
}

impl Default for Health {
    fn default() -> Self {
        Self {
            http: None,
            tcp: false,
            command: Vec::new(),
            port: None,
            interval: Span::seconds(2),
            timeout: Span::seconds(2),
            failures: 2,
            restart_after: Span::seconds(20),
            grace: None,
        }
    }
}
