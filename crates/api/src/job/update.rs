//! How a service moves from one version to the next.

use std::num::NonZeroU32;

use bidwell_core::Span;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Update {
    /// Indexes that are replaced at once. By default a tenth, and at least one.
    pub parallel: Option<NonZeroU32>,
    pub order: Order,
    /// How long a new instance must be ready before the old one goes.
    pub min_ready: Span,
    /// How long it has to become ready. By default `health.grace` if that is given, or else a minute.
    pub deadline: Option<Span>,
    /// Indexes that get the new version before the rest wait to be promoted.
    #[serde(deserialize_with = "super::whole_number")]
    pub canary: u32,
    /// Canaries that have been ready for this long are promoted unasked.
    pub promote_after: Option<Span>,
    pub auto_rollback: bool,
}

impl Default for Update {
    fn default() -> Self {
        Self {
            parallel: None,
            order: Order::StartFirst,
            min_ready: Span::seconds(1),
            deadline: None,
            canary: 0,
            promote_after: None,
            auto_rollback: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// The old instance still stops first if only it keeps the new one from fitting.
    StartFirst,
    StopFirst,
}
