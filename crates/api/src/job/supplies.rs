//! The rules for what is put in place before an instance starts: files, artifacts, secret files
//! and volumes.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use bidwell_core::{InvalidValue, Key};

use super::validate::{at_most, require, validate_url};
use super::{Container, Content, Launch};
use crate::Problem;
use crate::limits::{MAX_FILE_BYTES, MAX_FILES, MAX_PATH_BYTES, MAX_RULES};

/// Linux's limit on one name in a folder.
const MAX_PART_BYTES: usize = 255;

/// A path that cannot lead out of the folder where it begins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// It begins at a container's root, and not at the work folder.
    pub is_absolute: bool,
    pub parts: Vec<String>,
}

impl Place {
    /// Whether `other` is this place, or lies in it.
    pub fn holds(&self, other: &Self) -> bool {
        self.is_absolute == other.is_absolute && other.parts.starts_with(&self.parts)
    }

    /// One name in a folder.
    pub fn part(text: &str) -> Result<String, InvalidValue> {
        match text.parse::<Self>()?.parts.pop() {
            Some(part) if part == text => Ok(part),
            _ => Err(InvalidValue::new(text, "is not a file's name")),
        }
    }
}

impl FromStr for Place {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let parts = text.split('/').filter(|part| !matches!(*part, "" | "."));
        let cause = if text.len() > MAX_PATH_BYTES {
            format!("is longer than {MAX_PATH_BYTES} bytes")
        } else if text.contains(char::is_control) {
            "contains a control character".into()
        } else if parts.clone().any(|part| part == "..") {
            "contains `..`".into()
        } else if parts.clone().any(|part| part.len() > MAX_PART_BYTES) {
            format!("has a part of more than {MAX_PART_BYTES} bytes")
        } else {
            // Both ways to name a place in a container's work folder give the same value.
            let is_rooted = text.starts_with('/');
            let is_work =
                is_rooted && parts.clone().next() == Container::WORK_DIR.strip_prefix('/');
            let parts = parts.skip(is_work.into()).map(String::from).collect();
            return Ok(Self { is_absolute: is_rooted && !is_work, parts });
        };
        Err(InvalidValue::new(text, cause))
    }
}

impl Launch {
    pub fn has_supplies(&self) -> bool {
        !(self.files.is_empty()
            && self.artifacts.is_empty()
            && self.volumes.is_empty()
            && self.secrets.files.is_empty())
    }

    /// Whether a file, a secret file or an artifact goes in the work folder.
    pub fn fills_work_dir(&self) -> bool {
        let folders = self.artifacts.iter().map(|it| it.into.as_deref().unwrap_or_default());
        let files = self.files.keys().chain(self.secrets.files.keys());
        let mut paths = files.map(String::as_str).chain(folders);
        paths.any(|path| path.parse::<Place>().is_ok_and(|place| !place.is_absolute))
    }

    /// About what `files` and `artifacts` add to a call.
    pub fn supply_bytes(&self) -> usize {
        let files = self.files.iter().map(|(path, file)| path.len() + file.bytes().len());
        files.chain(self.artifacts.iter().map(|artifact| artifact.url.as_str().len())).sum()
    }

    /// The variable that holds a volume's path: `pg-data` gives `BIDWELL_VOLUME_PG_DATA`.
    pub fn volume_variable(name: &Key) -> String {
        Self::variable("BIDWELL_VOLUME", name)
    }

    pub(super) fn validate_supplies(&self) -> Result<(), Problem> {
        if !self.has_supplies() {
            return Ok(());
        }
        for (field, entries, limit) in [
            ("files", self.files.len(), MAX_FILES),
            ("artifacts", self.artifacts.len(), MAX_RULES),
            ("volumes", self.volumes.len(), MAX_RULES),
        ] {
            require(entries <= limit, field, || format!("has more than {limit} entries"))?;
        }
        self.validate_files()?;
        self.validate_volumes()?;
        self.validate_artifacts(&self.taken_places()?)
    }

    fn validate_files(&self) -> Result<(), Problem> {
        for (path, file) in &self.files {
            require(matches!(file.content, Content::Bytes(_)), &field("files", path), || {
                "only the command line reads a `source`; send `text` or `base64`".into()
            })?;
        }
        let bytes = self.files.iter().map(|(path, file)| path.len() + file.bytes().len()).sum();
        Self::allow_file_bytes(bytes)
    }

    /// `bytes` counts the paths and contents of all of a job's files.
    pub fn allow_file_bytes(bytes: usize) -> Result<(), Problem> {
        require(bytes <= MAX_FILE_BYTES, "files", || {
            format!(
                "together they are over the limit of {}KiB; put large ones on a web server, and \
                 list them in `artifacts`",
                MAX_FILE_BYTES >> 10
            )
        })
    }

    fn validate_volumes(&self) -> Result<(), Problem> {
        let mut variables = BTreeSet::new();
        for (name, volume) in &self.volumes {
            let (field, variable) = (format!("volumes.{name}"), Self::volume_variable(name));
            require(variables.insert(variable.clone()), &field, || {
                format!("another volume also becomes {variable}")
            })?;
            require(!volume.path.contains(':'), &field, || {
                "its path has a `:`; give the path in the instance alone, or a table such as \
                 { path = \"/data\", read_only = true }"
                    .into()
            })?;
            require(self.container.is_none() || volume.path.starts_with('/'), &field, || {
                "in a container its path must be absolute, such as \"/data\"".into()
            })?;
        }
        Ok(())
    }

    /// The places that belong wholly to one field.
    fn taken_places(&self) -> Result<BTreeMap<Place, String>, Problem> {
        let files = self.files.keys().map(|path| (field("files", path), path));
        let secrets = self.secrets.files.keys().map(|path| (field("secrets.files", path), path));
        let volumes = self.volumes.iter().map(|(name, it)| (format!("volumes.{name}"), &it.path));
        let mut places = Vec::new();
        for (field, path) in files.chain(secrets).chain(volumes) {
            let place = self.place(&field, path)?;
            require(!place.parts.is_empty(), &field, || "the path has no name".into())?;
            places.push((place, field));
        }
        // Whatever lies in a place sorts right after it.
        places.sort();
        for ((outer, other), (inner, field)) in places.iter().zip(places.iter().skip(1)) {
            require(!outer.holds(inner), field, || clash(other))?;
        }
        Ok(places.into_iter().collect())
    }

    fn validate_artifacts(&self, taken: &BTreeMap<Place, String>) -> Result<(), Problem> {
        for (position, artifact) in self.artifacts.iter().enumerate() {
            let field = |name| format!("artifacts[{position}].{name}");
            validate_url(&field("url"), &artifact.url)?;
            let into = self.place(&field("into"), artifact.into.as_deref().unwrap_or_default())?;
            require(!into.is_absolute || !into.parts.is_empty(), &field("into"), || {
                "cannot be the container's root".into()
            })?;
            if let Some((_, other)) = taken.iter().find(|(place, _)| place.holds(&into)) {
                return Err(Problem::invalid(field("into"), clash(other)));
            }
            if artifact.name.is_some() || artifact.unpack == Some(false) {
                Place::part(&artifact.file_name())
                    .map_err(|cause| Problem::invalid(field("name"), cause))?;
            }
            if artifact.unpack == Some(false) {
                at_most(&field("strip"), artifact.strip, 0)?;
            }
        }
        Ok(())
    }

    fn place(&self, field: &str, path: &str) -> Result<Place, Problem> {
        let place: Place = path.parse().map_err(|cause| Problem::invalid(field, cause))?;
        require(!path.starts_with('/') || self.container.is_some(), field, || {
            "only a container has absolute paths; give one relative to the work folder".into()
        })?;
        let mut mounts = self.container.iter().flat_map(|container| &container.mounts);
        let hides = |path: &str| path.parse::<Place>().is_ok_and(|mount| mount.holds(&place));
        if let Some(position) = mounts.position(|mount| hides(&mount.path)) {
            return Err(Problem::invalid(field, clash(&format!("mounts[{position}]"))));
        }
        Ok(place)
    }
}

fn field(table: &str, path: &str) -> String {
    format!("{table}.{}", path.escape_debug())
}

fn clash(other: &str) -> String {
    format!("its path is, or lies in, that of {other}")
}

#[cfg(test)]
mod tests;
