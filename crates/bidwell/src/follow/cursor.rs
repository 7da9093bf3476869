//! How far one stream has been read.

use bidwell_api::limits::MAX_LOG_CHUNK_BYTES;
use bidwell_api::{LogQuery, Stream};

#[derive(Default)]
pub struct Cursor {
    offset: u64,
    /// Until the first read: begin this many lines before the end.
    tail: Option<usize>,
    /// Read and not yet written.
    pub held: Vec<u8>,
}

/// What one read came to.
pub struct Fetched {
    pub dropped_bytes: u64,
    pub bytes: usize,
    pub has_more: bool,
}

impl Cursor {
    pub fn new(tail: Option<usize>) -> Self {
        Self { tail, ..Self::default() }
    }

    pub fn query(&self, stream: Stream) -> LogQuery {
        LogQuery {
            stream,
            offset: self.offset,
            last: self.tail.map(|_| MAX_LOG_CHUNK_BYTES as u64),
        }
    }

    /// Takes the answer to [`Self::query`]. It `is_full` if it has all the bytes that it may.
    pub fn take(&mut self, start: u64, bytes: &[u8], is_full: bool) -> Fetched {
        let (new, dropped_bytes) = match self.tail {
            Some(lines) => (last_lines(bytes, lines), 0),
            None => (bytes, start.saturating_sub(self.offset)),
        };
        let is_tail = self.tail.is_some();
        if is_tail && is_full && new.len() == bytes.len() && bytes.len() < MAX_LOG_CHUNK_BYTES {
            // The lines begin before this share of a batch, so a whole chunk must be read.
            return Fetched { dropped_bytes: 0, bytes: 0, has_more: true };
        }
        (self.offset, self.tail) = (start + bytes.len() as u64, None);
        self.held.extend(new);
        // A chunk also comes short when the writer overtakes it.
        let has_more = !is_tail && (is_full || dropped_bytes > 0);
        Fetched { dropped_bytes, bytes: bytes.len(), has_more }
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
