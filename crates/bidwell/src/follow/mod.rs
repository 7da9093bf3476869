//! Copies instances' output to ours, each byte once.

mod gaps;
mod sink;

use std::collections::HashMap;

use anyhow::Result;
use bidwell_api::client::{Client, Error};
use bidwell_api::limits::MAX_LOG_CHUNK_BYTES;
use bidwell_api::{InstanceId, InstanceStatus, LogQuery, Stream};
use futures::future::join_all;

use self::gaps::Gaps;
pub use self::sink::{Piece, Sink};
use crate::poll::Pace;

/// Instances that are read side by side. No call is under way while their output is written, so a
/// slow reader, such as a pager, cannot make one time out.
pub const READ_TOGETHER: usize = 16;
/// Chunks of one stream of a live instance before the others have their turn.
const MAX_CHUNKS_IN_TURN: usize = 8;
/// After a turn that brought this much, a pause could let a bounded log overtake its reader.
const BUSY_TURN_BYTES: usize = 64 << 10;

/// How far one stream has been read.
#[derive(Default)]
struct Cursor {
    /// `None` until the first read.
    offset: Option<u64>,
    /// Read and not yet written.
    held: Vec<u8>,
}

/// What one read came to.
struct Fetched {
    dropped_bytes: u64,
    bytes: usize,
}

pub struct Follower<'a> {
    client: &'a Client,
    pub sink: Sink,
    /// Begin each stream this many lines before its end.
    tail: Option<usize>,
    /// `None` for an instance that has been read to its end.
    cursors: HashMap<InstanceId, Option<[Cursor; 2]>>,
    pub gaps: Gaps,
    /// Read in the latest turn.
    turn_bytes: usize,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, sink: Sink, tail: Option<usize>) -> Self {
        Self { client, sink, tail, cursors: HashMap::new(), gaps: Gaps::default(), turn_bytes: 0 }
    }

    /// Pauses between turns, unless output is pouring in.
    pub async fn rest(&self, pace: &Pace) {
        if self.turn_bytes < BUSY_TURN_BYTES {
            pace.pause().await;
        }
    }

    /// Copies what is new, oldest attempt first, and forgets instances that are no longer listed.
    /// Returns those that it has now read to their end.
    pub async fn advance<'i>(
        &mut self,
        instances: &'i [InstanceStatus],
        is_last_call: bool,
    ) -> Result<Vec<&'i InstanceStatus>> {
        self.turn_bytes = 0;
        let mut earlier = std::mem::take(&mut self.cursors);
        let mut open = Vec::new();
        for instance in instances {
            match earlier.remove(&instance.id) {
                Some(None) => drop(self.cursors.insert(instance.id, None)),
                known => open.push((instance, known.flatten().unwrap_or_default())),
            }
        }
        open.sort_by_key(|(instance, _)| (instance.index, instance.id));
        for group in open.chunks_mut(READ_TOGETHER) {
            self.copy(group, is_last_call).await?;
        }
        let mut ended = Vec::new();
        for (instance, cursors) in open {
            let is_done = is_last_call || instance.state.is_final();
            self.cursors.insert(instance.id, (!is_done).then_some(cursors));
            ended.extend(is_done.then_some(instance));
        }
        Ok(ended)
    }

    async fn copy(
        &mut self,
        group: &mut [(&InstanceStatus, [Cursor; 2])],
        is_last_call: bool,
    ) -> Result<()> {
        let started = group.iter_mut().filter(|(instance, _)| instance.started_at.is_some());
        let mut streams: Vec<_> = started
            .flat_map(|(instance, [out, err])| {
                [(*instance, Stream::Stdout, out), (*instance, Stream::Stderr, err)]
            })
            .collect();
        let firsts = streams
            .iter_mut()
            .map(|(instance, stream, cursor)| self.fetch(instance.id, *stream, cursor));
        let firsts = join_all(firsts).await;

        for ((instance, stream, cursor), mut fetched) in streams.into_iter().zip(firsts) {
            let InstanceStatus { id, state, .. } = instance;
            let is_last = is_last_call || state.is_final();
            for chunks in 1.. {
                let Ok(Fetched { dropped_bytes, bytes }) = fetched else { break };
                self.turn_bytes += bytes;
                self.gaps.note_dropped(dropped_bytes, self.sink.needs_all(stream));
                // A chunk also comes short when the writer overtakes it.
                let has_more = bytes >= MAX_LOG_CHUNK_BYTES || dropped_bytes > 0;
                if !has_more || !state.is_final() && chunks == MAX_CHUNKS_IN_TURN {
                    break;
                }
                self.sink.write(instance, stream, &mut cursor.held, false)?;
                fetched = self.fetch(*id, stream, cursor).await;
            }
            self.sink.write(instance, stream, &mut cursor.held, is_last)?;
            if let Err(error) = fetched {
                self.gaps.note_unread(instance, &error, is_last, self.sink.needs_all(stream));
            }
        }
        Ok(())
    }

    async fn fetch(
        &self,
        id: InstanceId,
        stream: Stream,
        cursor: &mut Cursor,
    ) -> Result<Fetched, Error> {
        let tail = self.tail.filter(|_| cursor.offset.is_none());
        let offset = cursor.offset.unwrap_or(0);
        let last = tail.map(|_| MAX_LOG_CHUNK_BYTES as u64);
        let chunk = self.client.logs(id, LogQuery { stream, offset, last }).await?;
        cursor.offset = Some(chunk.start + chunk.bytes.len() as u64);
        cursor.held.extend(tail.map_or(&chunk.bytes[..], |lines| last_lines(&chunk.bytes, lines)));
        Ok(Fetched {
            dropped_bytes: if tail.is_some() { 0 } else { chunk.start.saturating_sub(offset) },
            bytes: chunk.bytes.len(),
        })
    }
}

pub fn last_lines(bytes: &[u8], count: usize) -> &[u8] {
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').rev().take(count);
    &bytes[bytes.len() - lines.map(<[u8]>::len).sum::<usize>()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_line_counts_in_the_tail() {
        assert_eq!(last_lines(b"a\nb\nc\n", 2), b"b\nc\n");
        assert_eq!(last_lines(b"a\nb\nc", 1), b"c");
        assert_eq!(last_lines(b"a\n", 0), b"");
        assert_eq!(last_lines(b"a\n", 9), b"a\n");
    }
}
