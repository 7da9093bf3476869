//! The secrets that a job asks for, by name.

use std::collections::BTreeMap;

use bidwell_core::Key;
use serde::{Deserialize, Serialize};

use super::is_default;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretUses {
    /// Each variable, with the secret that fills it.
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, Key>,
    /// Each path, with the secret that fills it.
    #[serde(skip_serializing_if = "is_default")]
    pub files: BTreeMap<String, Key>,
}
