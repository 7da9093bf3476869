//! A job's use of a named volume.

use serde::{Deserialize, Deserializer, Serialize};

use super::shorthand::{self, Form};

/// Written as its path alone, or as a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct VolumeUse {
    /// Where the instance finds it: inside the container, or relative to the work folder.
    pub path: String,
    pub read_only: bool,
    /// Lets the job write to it although another job does.
    pub shared: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    path: String,
    #[serde(default)]
    read_only: bool,
    #[serde(default)]
    shared: bool,
}

impl<'de> Deserialize<'de> for VolumeUse {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expecting = "a path, or a table such as { path = \"data\", read_only = true }";
        Ok(match shorthand::read(deserializer, expecting)? {
            Form::Short(path) => Self { path, read_only: false, shared: false },
            Form::Table(Table { path, read_only, shared }) => Self { path, read_only, shared },
        })
    }
}
