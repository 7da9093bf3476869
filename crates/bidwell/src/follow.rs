//! Copies instances' output to ours, each byte once.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use bidwell_api::client::{Client, Error};
use bidwell_api::limits::MAX_LOG_CHUNK_BYTES;
use bidwell_api::{InstanceId, InstanceStatus, LogQuery, State, Stream};
use console::style;
use serde::Serialize;

use crate::output::text::harmless;
use crate::output::{Output, note};

/// A longer line is broken, so that a program that never ends one cannot fill our memory.
const MAX_HELD_BYTES: usize = 64 << 10;
/// Reads of one stream of a live instance before the others have their turn.
const MAX_READS_IN_TURN: usize = 8;

/// A piece of output, as `--json` prints it.
#[derive(Serialize)]
pub struct Piece {
    index: u32,
    instance: InstanceId,
    stream: Stream,
    text: String,
}

/// Where output goes.
pub enum Sink {
    /// To the stream of the same name: byte for byte, except on a terminal.
    Plain,
    /// The same, with its instance's index before each line.
    Labelled,
    JsonLines,
    /// Into a list, which keeps the newest pieces that fit in [`MAX_LOG_CHUNK_BYTES`].
    Collect(Vec<Piece>),
}

#[derive(Default)]
struct Cursor {
    /// `None` until the first read.
    offset: Option<u64>,
    /// The unfinished line or character at the end of what was read.
    held: Vec<u8>,
}

#[derive(Default)]
struct Reading {
    cursors: [Cursor; 2],
    is_done: bool,
    has_failed: bool,
}

pub struct Follower<'a> {
    client: &'a Client,
    pub sink: Sink,
    /// Begin each stream this many lines before its end.
    tail: Option<usize>,
    readings: HashMap<InstanceId, Reading>,
    /// Whether some output could not be read.
    pub is_incomplete: bool,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, sink: Sink, tail: Option<usize>) -> Self {
        Self { client, sink, tail, readings: HashMap::new(), is_incomplete: false }
    }

    /// Copies what is new, oldest attempt first, and forgets instances that are no longer listed.
    /// Returns those that it has now read to their end.
    pub async fn advance<'i>(
        &mut self,
        instances: &'i [InstanceStatus],
        is_last_call: bool,
    ) -> Result<Vec<&'i InstanceStatus>> {
        let mut ordered: Vec<_> = instances.iter().collect();
        ordered.sort_by_key(|instance| (instance.index, instance.id));
        let mut earlier = std::mem::take(&mut self.readings);
        let mut ended = Vec::new();
        for instance in ordered {
            let mut reading = earlier.remove(&instance.id).unwrap_or_default();
            if !reading.is_done {
                reading.is_done = instance.state.is_final() || is_last_call;
                self.read(instance, &mut reading).await?;
                ended.extend(reading.is_done.then_some(instance));
            }
            self.readings.insert(instance.id, reading);
        }
        Ok(ended)
    }

    async fn read(&mut self, instance: &InstanceStatus, reading: &mut Reading) -> Result<()> {
        if instance.started_at.is_none() && instance.state != State::Running {
            return Ok(());
        }
        let reads = if instance.state.is_final() { usize::MAX } else { MAX_READS_IN_TURN };
        for (stream, cursor) in
            [Stream::Stdout, Stream::Stderr].into_iter().zip(&mut reading.cursors)
        {
            for _ in 0..reads {
                match self.fetch(instance.id, stream, cursor).await {
                    Ok(0) => break,
                    Ok(_) => self.sink.write(instance, stream, &mut cursor.held, false)?,
                    Err(error) => {
                        self.is_incomplete |= reading.is_done;
                        if !std::mem::replace(&mut reading.has_failed, true) {
                            let InstanceStatus { index, cell, .. } = instance;
                            note(format_args!(
                                "cannot read the output of index {index} on {cell}: {error}"
                            ));
                        }
                        break;
                    }
                }
            }
            self.sink.write(instance, stream, &mut cursor.held, reading.is_done)?;
        }
        Ok(())
    }

    /// Returns how many bytes arrived.
    async fn fetch(
        &self,
        id: InstanceId,
        stream: Stream,
        cursor: &mut Cursor,
    ) -> Result<usize, Error> {
        let tail = self.tail.filter(|_| cursor.offset.is_none());
        let offset = cursor.offset.unwrap_or(0);
        let last = tail.map(|_| MAX_LOG_CHUNK_BYTES as u64);
        let chunk = self.client.logs(id, LogQuery { stream, offset, last }).await?;
        if tail.is_none() && chunk.start > offset {
            note(format_args!(
                "({} bytes of output were dropped by the log limit)",
                chunk.start - offset
            ));
        }
        cursor.offset = Some(chunk.start + chunk.bytes.len() as u64);
        cursor.held.extend(tail.map_or(&chunk.bytes[..], |lines| last_lines(&chunk.bytes, lines)));
        Ok(chunk.bytes.len())
    }
}

impl Sink {
    /// Takes from `held` all that is ready to write: everything, if it `is_last`.
    fn write(
        &mut self,
        instance: &InstanceStatus,
        stream: Stream,
        held: &mut Vec<u8>,
        is_last: bool,
    ) -> Result<()> {
        let ready = match self {
            _ if is_last => held.len(),
            Self::Labelled if held.len() < MAX_HELD_BYTES || held.contains(&b'\n') => {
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
        let label = matches!(self, Self::Labelled).then(|| style(format!("[{index}] ")).cyan());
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
    let rest = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_unfinished = str::from_utf8(rest).is_err_and(|error| error.error_len().is_none());
    bytes.len() - if is_unfinished { rest.len() } else { 0 }
}

pub fn last_lines(bytes: &[u8], count: usize) -> &[u8] {
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').rev().take(count);
    &bytes[bytes.len() - lines.map(<[u8]>::len).sum::<usize>()..]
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

    #[test]
    fn an_unfinished_line_counts_in_the_tail() {
        assert_eq!(last_lines(b"a\nb\nc\n", 2), b"b\nc\n");
        assert_eq!(last_lines(b"a\nb\nc", 1), b"c");
        assert_eq!(last_lines(b"a\n", 0), b"");
        assert_eq!(last_lines(b"a\n", 9), b"a\n");
    }
}
