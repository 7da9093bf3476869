//! Counting commits both in the store and beside it, to notice a store that has lost some.
//!
//! SQLite takes a damaged or missing write-ahead log for one that ends early. The count beside
//! the store is written after each commit and never flushed, so it can lag but cannot lead.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bidwell_daemon::files::write_durably;
use rusqlite::{Connection, Transaction};

use super::FILE;
use super::checks::ADVICE;

/// Named so that `rm state.db*` takes it too.
pub const MARKER_FILE: &str = "state.db-commits";

pub struct Commits {
    count: u64,
    marker: File,
}

impl Commits {
    /// The store's own count, unless it is behind the marker's. Writes nothing.
    pub fn check(connection: &Connection, dir: &Path) -> Result<u64> {
        let stored = if connection.table_exists(None, "commits")? {
            connection
                .query_row("SELECT ifnull(max(count), 0) FROM commits", [], |row| row.get(0))?
        } else {
            0
        };
        let marked: u64 = match fs::read(dir.join(MARKER_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            bytes => String::from_utf8_lossy(&bytes?).trim().parse().ok().with_context(|| {
                format!("{MARKER_FILE} is damaged; delete it to serve the store as it is")
            })?,
        };
        ensure!(
            stored >= marked,
            "it has lost acknowledged changes: it holds {stored} of {marked} commits, so {FILE}-wal \
             is damaged or missing, or {FILE} is an older copy; {ADVICE}, or delete {MARKER_FILE} \
             to serve what is left"
        );
        Ok(stored)
    }

    pub fn open(connection: &Connection, dir: &Path, count: u64) -> Result<Self> {
        connection.execute_batch(
            "CREATE TABLE IF NOT EXISTS commits (id INTEGER PRIMARY KEY, count INTEGER NOT NULL)",
        )?;
        let path = dir.join(MARKER_FILE);
        if !path.try_exists()? {
            write_durably(&path, line(count))?;
        }
        Ok(Self { count, marker: File::options().write(true).open(path)? })
    }

    /// Commits the transaction, with the next count in it.
    pub fn commit(&mut self, transaction: Transaction) -> rusqlite::Result<()> {
        let count = self.count + 1;
        transaction.prepare_cached("REPLACE INTO commits VALUES (0, ?)")?.execute([count])?;
        transaction.commit()?;
        self.count = count;
        if let Err(error) = self.marker.write_all_at(line(count).as_bytes(), 0) {
            tracing::warn!("cannot write {MARKER_FILE}: {error}");
        }
        Ok(())
    }
}

/// Of one length, so that overwriting it takes no more room on the disk.
fn line(count: u64) -> String {
    format!("{count:020}\n")
}
