//! Secrets' values.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bidwell_core::Key;
use serde::{Deserialize, Serialize};

/// A value in the clear. It never appears in a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub Arc<str>);

pub type Secrets = BTreeMap<Key, Secret>;

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
