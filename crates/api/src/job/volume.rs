//! A job's use of a named volume.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Written as its path alone, or as a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct VolumeUse {
    /// Where the instance finds it: inside the container, or relative to the work folder.
    pub path: String,
    #[serde(default)]
    pub read_only: bool,
    /// Lets the job write to it although another job does.
    #[serde(default)]
    pub shared: bool,
}

impl Serialize for VolumeUse {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for VolumeUse {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct PathOrTable;

        impl<'de> Visitor<'de> for PathOrTable {
            type Value = VolumeUse;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a path, or a table such as { path = \"data\", read_only = true }")
            }
            fn visit_str<E: de::Error>(self, path: &str) -> Result<VolumeUse, E> {
                Ok(VolumeUse { path: path.into(), read_only: false, shared: false })
            }
            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<VolumeUse, A::Error> {
                VolumeUse::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(PathOrTable)
    }
}
