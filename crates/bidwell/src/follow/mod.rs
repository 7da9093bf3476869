//! Copies instances' output to ours, each byte once.
//!
//! A turn asks for hundreds of instances' news in one call, and reads on, stream by stream, only
//! where there is more than fitted. No call is under way while output is written, so a slow reader,
//! such as a pager, cannot make one time out.

mod attempts;
mod cursor;
mod gaps;
mod sink;

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use bidwell_api::client::{Client, Error};
use bidwell_api::limits::{MAX_LOG_CHUNK_BYTES, MAX_LOG_READS};
use bidwell_api::{InstanceId, InstanceStatus, LogQuery, LogRead, LogReply, Problem, Stream};
use bidwell_core::CellName;

pub use self::attempts::Attempts;
pub use self::cursor::last_lines;
use self::cursor::{Cursor, Fetched};
use self::gaps::Gaps;
pub use self::sink::{Label, Piece, Sink, short_id};
use crate::poll::{Pace, patiently};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
/// Chunks of one stream of a live instance before the others have their turn.
const MAX_CHUNKS_IN_TURN: usize = 8;
/// After a stream brought this much in a turn, a pause could let its bounded log overtake us.
const BUSY_TURN_BYTES: usize = 64 << 10;
/// The least pause after a turn, which bounds the load that following puts on the cluster.
const REST_PER_CELL: Duration = Duration::from_millis(2);
const REST_PER_INSTANCE: Duration = Duration::from_micros(200);
/// A cell that failed is left out for this many times as long as it held up the others.
const SHUN_FACTOR: u32 = 3;

struct Reading<'i> {
    instance: &'i InstanceStatus,
    cursors: [Cursor; 2],
    /// A later turn may get what this one could not.
    is_behind: bool,
}

pub struct Follower<'a> {
    client: &'a Client,
    pub sink: Sink,
    /// Of the instances that had started by the first turn, only this many last lines.
    tail: Option<usize>,
    /// `None` for an instance that has been read to its end.
    cursors: HashMap<InstanceId, Option<[Cursor; 2]>>,
    /// When each cell that failed is asked again.
    shunned: HashMap<CellName, Instant>,
    pub gaps: Gaps,
    is_busy: bool,
    least_rest: Duration,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, sink: Sink, tail: Option<usize>) -> Self {
        let (cursors, shunned, gaps, is_busy, least_rest) = Default::default();
        Self { client, sink, tail, cursors, shunned, gaps, is_busy, least_rest }
    }

    /// Pauses between turns, and only for the least time if output is pouring in.
    pub async fn rest(&self, pace: &Pace) {
        let until = tokio::time::Instant::now() + self.least_rest;
        if !self.is_busy {
            pace.pause().await;
        }
        if !self.least_rest.is_zero() {
            tokio::time::sleep_until(until).await;
        }
    }

    /// Copies what is new, oldest attempt first, and forgets instances that are no longer listed.
    /// Returns those that have ended and were still being read.
    pub async fn advance<'i>(
        &mut self,
        instances: &'i [InstanceStatus],
        is_last_call: bool,
    ) -> Result<Vec<&'i InstanceStatus>> {
        let (mut earlier, tail) = (std::mem::take(&mut self.cursors), self.tail.take());
        let mut open = Vec::new();
        for instance in instances {
            let cursors = match earlier.remove(&instance.id) {
                Some(None) => {
                    self.cursors.insert(instance.id, None);
                    continue;
                }
                Some(Some(cursors)) => cursors,
                None => STREAMS.map(|_| Cursor::new(instance.started_at.and(tail))),
            };
            open.push(Reading { instance, cursors, is_behind: false });
        }
        open.sort_by_key(|Reading { instance, .. }| (instance.index, instance.id));
        let cells: HashSet<_> = open.iter().map(|reading| &reading.instance.cell).collect();
        let [cells, others] = [cells.len(), open.len()].map(|all| all.saturating_sub(1) as u32);
        (self.is_busy, self.least_rest) =
            (false, REST_PER_CELL * cells + REST_PER_INSTANCE * others);
        self.shunned.retain(|_, until| !is_last_call && *until > Instant::now());
        for group in open.chunks_mut(MAX_LOG_READS / STREAMS.len()) {
            self.copy(group, is_last_call).await?;
        }
        let mut ended = Vec::new();
        for Reading { instance, cursors, is_behind } in open {
            let has_ended = is_last_call || instance.state.is_final();
            self.cursors.insert(instance.id, (!has_ended || is_behind).then_some(cursors));
            ended.extend(has_ended.then_some(instance));
        }
        Ok(ended)
    }

    async fn copy(&mut self, group: &mut [Reading<'_>], is_last_call: bool) -> Result<()> {
        let (mut asked, mut reads) = (Vec::new(), Vec::new());
        for reading in group.iter_mut().filter(|it| it.instance.started_at.is_some()) {
            reading.is_behind = !is_last_call && self.shunned.contains_key(&reading.instance.cell);
            if !reading.is_behind {
                reads.extend(STREAMS.into_iter().zip(&reading.cursors).map(|(stream, cursor)| {
                    let LogQuery { offset, last, .. } = cursor.query(stream);
                    LogRead { id: reading.instance.id, stream, offset, last }
                }));
                asked.push(reading);
            }
        }
        if reads.is_empty() {
            return Ok(());
        }
        let (began, client) = (Instant::now(), self.client);
        let replies = patiently(async || client.read_logs(reads.clone(), None).await).await?;
        let (took, mut replies) = (began.elapsed(), replies.into_iter());
        for Reading { instance, cursors, is_behind } in asked {
            for ((stream, cursor), reply) in STREAMS.into_iter().zip(cursors).zip(&mut replies) {
                let failure = match reply {
                    LogReply::Output { start, bytes, full } => {
                        let first = cursor.take(start, &bytes, full);
                        self.read_on(instance, stream, cursor, first, is_last_call).await?
                    }
                    LogReply::Refused(problem) => Some(self.shun(&instance.cell, problem, took)),
                };
                let may_mend = !is_last_call && failure.as_ref().is_some_and(is_passing);
                let is_last = (is_last_call || instance.state.is_final()) && !may_mend;
                *is_behind |= may_mend;
                self.sink.write(instance, stream, &mut cursor.held, is_last)?;
                match failure {
                    None => self.gaps.note_read(&instance.cell),
                    Some(why) => {
                        self.gaps.note_unread(instance, &why, is_last, self.sink.needs_all(stream))
                    }
                }
            }
        }
        Ok(())
    }

    /// Reads what did not fit in the batch. Returns why it could not, if so.
    async fn read_on(
        &mut self,
        instance: &InstanceStatus,
        stream: Stream,
        cursor: &mut Cursor,
        mut fetched: Fetched,
        is_last_call: bool,
    ) -> Result<Option<Problem>> {
        let (mut turn_bytes, mut chunks) = (0, 0);
        loop {
            // With no later turn, only a writer that we cannot catch up with is left behind.
            chunks += usize::from(!is_last_call || fetched.dropped_bytes > 0);
            turn_bytes += fetched.bytes;
            self.is_busy |= turn_bytes >= BUSY_TURN_BYTES;
            self.gaps.note_dropped(fetched.dropped_bytes, self.sink.needs_all(stream));
            if !fetched.has_more || !instance.state.is_final() && chunks > MAX_CHUNKS_IN_TURN {
                return Ok(None);
            }
            if self.shunned.get(&instance.cell).is_some_and(|until| *until > Instant::now()) {
                return Ok(Some(Problem::bad_gateway("the cell does not answer")));
            }
            self.sink.write(instance, stream, &mut cursor.held, false)?;
            let (began, client, query) = (Instant::now(), self.client, cursor.query(stream));
            fetched = match patiently(async || client.logs(instance.id, query).await).await {
                Ok(it) => cursor.take(it.start, &it.bytes, it.bytes.len() >= MAX_LOG_CHUNK_BYTES),
                Err(Error::Refused(problem)) => {
                    return Ok(Some(self.shun(&instance.cell, problem, began.elapsed())));
                }
                Err(error) => return Err(error.into()),
            };
        }
    }

    fn shun(&mut self, cell: &CellName, problem: Problem, took: Duration) -> Problem {
        if problem.status == 502 {
            self.shunned.insert(cell.clone(), Instant::now() + took * SHUN_FACTOR);
        }
        problem
    }
}

/// Whether the same read may succeed later, unlike one of a log that is gone or forbidden.
fn is_passing(problem: &Problem) -> bool {
    !matches!(problem.status, 403 | 404)
}
