//! A file that is sent with the job.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bidwell_core::InvalidValue;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::is_default;
use super::shorthand::{self, Form};

/// Written as its text alone, or as a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub content: Content,
    pub mode: Option<FileMode>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Bytes(Arc<[u8]>),
    /// A path on the user's machine. The command line replaces it, and no valid job has one.
    Source(String),
}

impl File {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self { content: Content::Bytes(bytes.as_ref().into()), mode: None }
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Bytes(bytes) => bytes,
            Content::Source(_) => &[],
        }
    }

    /// Unless a mode is given, a script or a program can be executed.
    pub fn permissions(&self) -> FileMode {
        let runs = self.bytes().starts_with(b"#!") || self.bytes().starts_with(b"\x7fELF");
        self.mode.unwrap_or(if runs { FileMode::PROGRAM } else { FileMode::DATA })
    }
}

/// Permission bits. Only a string is read: the number 644 may have been meant as decimal or octal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct FileMode(u32);

impl FileMode {
    pub const DATA: Self = Self(0o644);
    pub const PROGRAM: Self = Self(0o755);

    pub fn bits(self) -> u32 {
        self.0
    }
}

impl TryFrom<String> for FileMode {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        match u32::from_str_radix(text.strip_prefix("0o").unwrap_or(&text), 8) {
            Ok(bits) if bits <= 0o777 => Ok(Self(bits)),
            _ => Err(InvalidValue::new(&text, "is not an octal mode up to \"0777\"")),
        }
    }
}

impl fmt::Display for FileMode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

impl Serialize for FileMode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    #[serde(alias = "content", skip_serializing_if = "is_default")]
    text: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    base64: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    source: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    mode: Option<FileMode>,
}

/// JSON takes six bytes for most control characters, so a file with those travels as base64.
fn as_text(bytes: &[u8]) -> Option<&str> {
    let is_plain = bytes.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
    str::from_utf8(bytes).ok().filter(|_| is_plain)
}

impl Serialize for File {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut table = Table { mode: self.mode, ..Table::default() };
        match (&self.content, as_text(self.bytes())) {
            (Content::Source(path), _) => table.source = Some(path.clone()),
            (_, Some(text)) if self.mode.is_none() => return serializer.serialize_str(text),
            (_, Some(text)) => table.text = Some(text.into()),
            (_, None) => table.base64 = Some(BASE64_STANDARD.encode(self.bytes())),
        }
        table.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for File {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expecting = "the file's text, or a table such as { source = \"./app.py\" }";
        let Table { text, base64, source, mode } = match shorthand::read(deserializer, expecting)? {
            Form::Short(text) => return Ok(Self::new(text)),
            Form::Table(table) => table,
        };
        let content = match (text, base64, source) {
            (Some(text), None, None) => Content::Bytes(text.into_bytes().into()),
            (None, Some(mut encoded), None) => {
                // The `base64` program wraps its lines.
                encoded.retain(|c| !c.is_ascii_whitespace());
                let bytes = BASE64_STANDARD.decode(encoded);
                let bytes = bytes.map_err(|error| Error::custom(format!("bad base64: {error}")))?;
                Content::Bytes(bytes.into())
            }
            (None, None, Some(path)) => Content::Source(path),
            _ => return Err(Error::custom("needs exactly one of `text`, `base64` and `source`")),
        };
        Ok(Self { content, mode })
    }
}
