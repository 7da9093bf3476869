//! A stream's newest bytes, in a ring file with one writer and any number of readers.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::masking::Masker;
use crate::{LogChunk, LogFrom};

/// The format and its version.
const MAGIC: u64 = u64::from_le_bytes(*b"bidlog01");
const HEADER_BYTES: u64 = 40;
/// A read may overlap the writer's update of the header, which the checksum reveals.
const HEADER_READS: usize = 100;

/// The file holds the stream's bytes `start..end`, each at its offset modulo `capacity`.
#[derive(Clone, Copy)]
struct Header {
    capacity: u64,
    start: u64,
    end: u64,
}

impl Header {
    fn encode(self) -> [[u8; 8]; 5] {
        let checksum = self.capacity ^ self.start.rotate_left(32) ^ self.end;
        [MAGIC, self.capacity, self.start, self.end, checksum].map(u64::to_le_bytes)
    }

    fn write(self, file: &File) -> io::Result<()> {
        file.write_all_at(self.encode().as_flattened(), 0)
    }

    /// `None` if nothing has been stored yet.
    fn read(file: &File) -> io::Result<Option<Header>> {
        for _ in 0..HEADER_READS {
            let mut words = [[0; 8]; 5];
            file.read_at(words.as_flattened_mut(), 0)?;
            let [magic, capacity, start, end, _] = words.map(u64::from_le_bytes);
            let header = Header { capacity, start, end };
            if magic == 0 {
                return Ok(None);
            }
            if header.encode() == words
                && capacity > 0
                && end.checked_sub(start).is_some_and(|kept| kept <= capacity)
            {
                return Ok(Some(header));
            }
            std::thread::yield_now();
        }
        Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "the log is damaged or has an unknown format",
        ))
    }

    /// Where `length` bytes from the stream's `offset` lie: before the ring wraps, and after.
    fn spans(self, offset: u64, length: usize) -> [(u64, Range<usize>); 2] {
        let position = offset % self.capacity;
        let first = (self.capacity - position).min(length as u64) as usize;
        [(HEADER_BYTES + position, 0..first), (HEADER_BYTES, first..length)]
    }
}

pub struct Writer {
    path: PathBuf,
    /// Made on first output, since much work prints nothing.
    file: Option<File>,
    header: Header,
    masker: Option<Masker>,
}

impl Writer {
    pub fn new(path: PathBuf, capacity: u64) -> Writer {
        Writer { path, file: None, header: Header { capacity, start: 0, end: 0 }, masker: None }
    }

    pub fn masked_by(mut self, masker: Option<Masker>) -> Writer {
        self.masker = masker;
        self
    }

    /// On failure the bytes are left out, and the log stays readable.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.masker.as_mut().map(|masker| masker.push(bytes)) {
            Some(masked) => self.store(&masked),
            None => self.store(bytes),
        }
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.header.capacity == 0 || bytes.is_empty() {
            return Ok(());
        }
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(
                File::options()
                    .write(true)
                    .create(true)
                    .truncate(true)
                    .mode(0o600)
                    .open(&self.path)?,
            ),
        };
        let end = self.header.end + bytes.len() as u64;
        let start = end.saturating_sub(self.header.capacity).max(self.header.start);
        if start > self.header.start {
            // Readers must learn that bytes are gone before those bytes change.
            let emptied = Header { start, end: self.header.end.max(start), ..self.header };
            emptied.write(file)?;
            self.header = emptied;
        }
        let bytes = &bytes[bytes.len() - (end - self.header.end) as usize..];
        for (position, span) in self.header.spans(self.header.end, bytes.len()) {
            file.write_all_at(&bytes[span], position)?;
        }
        self.header.end = end;
        self.header.write(file)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(rest) = self.masker.as_mut().map(Masker::finish) {
            let _ = self.store(&rest);
        }
    }
}

/// `None` if there is no such file.
pub fn read(path: &Path, from: LogFrom, max: usize) -> io::Result<Option<LogChunk>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let Some(header) = Header::read(&file)? else { return Ok(Some(LogChunk::default())) };
    let asked = match from {
        LogFrom::Offset(offset) => offset,
        LogFrom::Last(count) => header.end.saturating_sub(count),
    };
    let start = asked.clamp(header.start, header.end);
    let mut bytes = vec![0; (header.end - start).min(max as u64) as usize];
    for (position, span) in header.spans(start, bytes.len()) {
        file.read_exact_at(&mut bytes[span], position)?;
    }
    // The writer may have come round in the meantime.
    let intact = Header::read(&file)?.map_or(start, |now| now.start.max(start));
    bytes.drain(..(intact - start).min(bytes.len() as u64) as usize);
    Ok(Some(LogChunk { start: intact, bytes }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_holds_exactly_the_newest_bytes() {
        let folder = tempfile::tempdir().unwrap();
        for capacity in [1, 7, 64] {
            let path = folder.path().join(capacity.to_string());
            let mut writer = Writer::new(path.clone(), capacity as u64);
            let mut all = Vec::new();
            for length in (1..200).map(|step| step * 37 % 150) {
                let bytes: Vec<u8> =
                    (all.len()..all.len() + length).map(|offset| (offset % 251) as u8).collect();
                writer.append(&bytes).unwrap();
                all.extend(bytes);
                let from = |start: usize| {
                    Some(LogChunk { start: start as u64, bytes: all[start..].to_vec() })
                };
                let read = |from| read(&path, from, usize::MAX).unwrap();
                assert_eq!(read(LogFrom::Offset(0)), from(all.len().saturating_sub(capacity)));
                assert_eq!(read(LogFrom::Last(5)), from(all.len().saturating_sub(capacity.min(5))));
                assert_eq!(read(LogFrom::Offset(u64::MAX)), from(all.len()));
            }
        }
    }

    #[test]
    fn a_reader_never_sees_overwritten_bytes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut writer = Writer::new(path.clone(), 1000);
        let writing = std::thread::spawn(move || {
            let period: Vec<u8> = (0..251).collect();
            (0..20_000).for_each(|_| writer.append(&period).unwrap());
        });
        while !writing.is_finished() {
            let chunk = read(&path, LogFrom::Offset(0), 1000).unwrap().unwrap_or_default();
            assert!(
                chunk
                    .bytes
                    .iter()
                    .zip(chunk.start..)
                    .all(|(&byte, offset)| u64::from(byte) == offset % 251)
            );
        }
        writing.join().unwrap();
    }
}
