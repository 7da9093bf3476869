//! Where instances' output is written, and in what form.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use bidwell_api::limits::MAX_LOG_CHUNK_BYTES;
use bidwell_api::{InstanceId, InstanceStatus, Stream};
use console::style;
use serde::Serialize;

use crate::output::Output;
use crate::output::text::harmless;

/// A longer line is broken, so that a program that never ends one cannot fill our memory.
const MAX_HELD_BYTES: usize = 64 << 10;

/// A piece of output, as `--json` prints it.
#[derive(Serialize)]
pub struct Piece {
    index: u32,
    instance: InstanceId,
    stream: Stream,
    text: String,
}

#[derive(Clone, Copy)]
pub enum Label {
    Index,
    /// The index and the instance.
    Attempt,
}

/// An id's end, since ids that were made together begin alike.
pub fn short_id(id: InstanceId) -> String {
    format!("{:08x}", id.0.as_u128() as u32)
}

/// Where output goes.
pub enum Sink {
    /// To the stream of the same name: byte for byte, except on a terminal.
    Plain,
    /// The same, with a label before each line.
    Labelled(Label),
    JsonLines,
    /// Into a list, which keeps the newest pieces that fit in [`MAX_LOG_CHUNK_BYTES`].
    Collect(Vec<Piece>),
}

impl Sink {
    /// Whether a program or a file gets the stream, and would take a part of it for the whole.
    pub(super) fn needs_all(&self, stream: Stream) -> bool {
        match (self, stream) {
            (Self::Collect(_), _) => false,
            (Self::JsonLines, _) | (_, Stream::Stdout) => !io::stdout().is_terminal(),
            (_, Stream::Stderr) => !io::stderr().is_terminal(),
        }
    }

    /// Takes from `held` all that is ready to write: everything, if it `is_last`.
    pub fn write(
        &mut self,
        instance: &InstanceStatus,
        stream: Stream,
        held: &mut Vec<u8>,
        is_last: bool,
    ) -> Result<()> {
        let ready = match self {
            _ if is_last => held.len(),
            Self::Labelled(_) if held.len() < MAX_HELD_BYTES || held.contains(&b'\n') => {
                held.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)
            }
            _ => whole_characters(held),
        };
        if ready == 0 {
            return Ok(());
        }
        let bytes: Vec<u8> = held.drain(..ready).collect();
        let InstanceStatus { index, id, .. } = *instance;
        let piece =
            || Piece { index, instance: id, stream, text: String::from_utf8_lossy(&bytes).into() };
        let label = match self {
            Self::Labelled(Label::Index) => Some(format!("[{index}] ")),
            Self::Labelled(Label::Attempt) => Some(format!("[{index} {}] ", short_id(id))),
            _ => None,
        };
        let label = label.map(|text| style(text).cyan());
        match (self, stream) {
            (Self::JsonLines, _) => Output { json: true }.show(&piece(), String::new)?,
            (Self::Collect(pieces), _) => {
                pieces.push(piece());
                let mut size: usize = pieces.iter().map(|piece| piece.text.len()).sum();
                while size > MAX_LOG_CHUNK_BYTES && pieces.len() > 1 {
                    size -= pieces.remove(0).text.len();
                }
            }
            (_, Stream::Stdout) => copy(io::stdout(), &bytes, label.map(|l| l.to_string()))?,
            (_, Stream::Stderr) => {
                copy(io::stderr(), &bytes, label.map(|l| l.for_stderr().to_string()))?
            }
        }
        Ok(())
    }
}

fn copy(mut to: impl Write + IsTerminal, bytes: &[u8], label: Option<String>) -> io::Result<()> {
    let safe = to.is_terminal().then(|| harmless(&String::from_utf8_lossy(bytes)));
    let bytes = safe.as_ref().map_or(bytes, String::as_bytes);
    match label {
        None => to.write_all(bytes)?,
        Some(label) => {
            let lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|byte| *byte == b'\n');
            let labelled: Vec<_> = lines.flat_map(|line| [label.as_bytes(), line, b"\n"]).collect();
            to.write_all(&labelled.concat())?;
        }
    }
    to.flush()
}

/// The length without a last UTF-8 character that the next read may complete.
fn whole_characters(bytes: &[u8]) -> usize {
    let end = &bytes[bytes.len().saturating_sub(3)..];
    let rest = end.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_unfinished = str::from_utf8(rest).is_err_and(|error| error.error_len().is_none());
    bytes.len() - if is_unfinished { rest.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_split_between_reads_is_held_back() {
        assert_eq!(whole_characters("a€".as_bytes()), 4);
        assert_eq!(whole_characters(&"a€".as_bytes()[..3]), 1);
        assert_eq!(whole_characters(b"a\xff"), 2);
    }
}
