//! The embedded store: a SQLite table of keys and JSON records.

mod checks;
mod commits;
mod reader;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bidwell_control::auctioneer::{FORMAT_VERSION, Key, Record, Shelf, Write};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags, Params};
use tempfile::NamedTempFile;

use self::commits::Commits;
pub use self::reader::Reader;

const FILE: &str = "state.db";
/// The store while a restore is filling the folder.
const UNFINISHED_FILE: &str = "state.db.restoring";
/// "Bidw", which tells Bidwell's store from another program's database.
const APPLICATION_ID: u32 = 0x4269_6477;
/// SQLite empties the write-ahead log at 4 MB. One that a large commit grew is cut back to this.
const MAX_IDLE_WAL_BYTES: u32 = 8 << 20;
const PUT: &str = "INSERT OR REPLACE INTO records VALUES (?, ?)";

pub struct Store {
    connection: Connection,
    commits: Commits,
    dir: PathBuf,
    has_committed: bool,
}

impl Store {
    /// Loads all but the audit log's earlier entries. A store that is refused is left as it is.
    pub fn open(dir: &Path) -> Result<(Self, Vec<Record>)> {
        let path = dir.join(FILE);
        let open = || {
            if !checks::exists(dir)? {
                create(dir)?;
                checks::warn_if_reset(dir);
            }
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(&path, flags)?;
            connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            checks::version(&connection)?;
            checks::pages(&connection)?;
            let count = Commits::check(&connection, dir)?;
            let records = load(&connection)?;
            connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            connection.pragma_update(None, "journal_mode", "wal")?;
            // In WAL mode only FULL makes a commit survive the loss of power.
            connection.pragma_update(None, "synchronous", "full")?;
            connection.pragma_update(None, "journal_size_limit", MAX_IDLE_WAL_BYTES)?;
            let commits = Commits::open(&connection, dir, count)?;
            anyhow::Ok((
                Self { connection, commits, dir: dir.into(), has_committed: false },
                records,
            ))
        };
        (open().map_err(|error| checks::explain(error, dir)))
            .with_context(|| format!("cannot open the store {}", path.display()))
    }

    /// Stores all of the writes or none, durably.
    pub fn commit(&mut self, writes: &[Write]) -> Result<()> {
        let mut commit = || {
            let transaction = self.connection.transaction()?;
            {
                let mut put = transaction.prepare_cached(PUT)?;
                let mut delete = transaction.prepare_cached("DELETE FROM records WHERE key = ?")?;
                for (key, record) in writes {
                    match record {
                        Some(record) => put.execute((key.to_string(), to_json(record)))?,
                        None => delete.execute([key.to_string()])?,
                    };
                }
            }
            self.commits.commit(transaction)
        };
        commit().map_err(|error| checks::explain(error.into(), &self.dir))?;
        if !std::mem::replace(&mut self.has_committed, true) {
            self.checkpoint();
        }
        Ok(())
    }

    /// Moves the write-ahead log into the store's own file. If that fails, the log still has it all.
    pub fn checkpoint(&self) {
        if let Err(error) = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)") {
            let error = checks::explain(error.into(), &self.dir);
            tracing::warn!("cannot move {FILE}-wal into {FILE}: {error}");
        }
    }

    /// Fills an empty folder. No auctioneer starts on it unless `add_files` has finished too.
    pub fn restore(
        dir: &Path,
        rows: impl Iterator<Item = Result<(String, String)>>,
        add_files: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let unfinished = dir.join(UNFINISHED_FILE);
        bidwell_daemon::files::write_durably(&unfinished, "")?;
        let mut connection = with_schema(&unfinished)?;
        let transaction = connection.transaction()?;
        let mark = (Key::Restored.to_string(), to_json(&Record::Restored { has_served: false }));
        for row in rows.chain([Ok(mark)]) {
            transaction.prepare_cached(PUT)?.execute(row?)?;
        }
        transaction.commit()?;
        add_files()?;
        std::fs::rename(unfinished, dir.join(FILE))?;
        Ok(File::open(dir)?.sync_all()?)
    }
}

fn to_json(record: &Record) -> String {
    serde_json::to_string(record).expect("records have only string keys")
}

pub fn parse(key: &str, value: &[u8]) -> Result<Record> {
    serde_json::from_slice(value).with_context(|| format!("its record {key:?} is damaged"))
}

fn select(connection: &Connection, clause: &str, keys: impl Params) -> Result<Vec<Record>> {
    let mut select = connection.prepare(&format!("SELECT key, value FROM records {clause}"))?;
    let records = select.query_and_then(keys, |row| {
        parse(&String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?), row.get_ref(1)?.as_bytes()?)
    })?;
    records.collect()
}

fn load(connection: &Connection) -> Result<Vec<Record>> {
    // `0` is the character after `/`.
    let mut records = select(connection, "WHERE key < 'audit/' OR key >= 'audit0'", [])?;
    for shelf in Shelf::ALL {
        let ends = [0, u64::MAX].map(|place| Key::Audit(shelf, place).to_string());
        let last = "WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1";
        records.extend(select(connection, last, ends)?);
    }
    Ok(records)
}

/// Made under another name first, so that a crash cannot leave half a store behind.
fn create(dir: &Path) -> Result<()> {
    let file = NamedTempFile::new_in(dir)?;
    with_schema(file.path())?;
    file.persist_noclobber(dir.join(FILE))?;
    Ok(File::open(dir)?.sync_all()?)
}

fn with_schema(empty_file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(empty_file)?;
    connection.execute_batch(&format!(
        "BEGIN;
         PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = {FORMAT_VERSION};
         CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
         COMMIT;"
    ))?;
    Ok(connection)
}
