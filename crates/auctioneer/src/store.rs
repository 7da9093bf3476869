//! The embedded store: one SQLite table of keys and JSON records.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bidwell_control::auctioneer::{FORMAT_VERSION, Record, Write};
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;

/// "Bidw", which tells Bidwell's store from another program's database.
const APPLICATION_ID: u32 = 0x4269_6477;

pub struct Store {
    connection: Connection,
}

impl Store {
    /// Loads everything. A file that exists is never replaced, whatever it holds.
    pub fn open(path: &Path) -> Result<(Self, Vec<Record>)> {
        let open = || {
            if !path.try_exists()? {
                create(path)?;
            }
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let store = Self { connection: Connection::open_with_flags(path, flags)? };
            store.check_format()?;
            store.connection.pragma_update(None, "journal_mode", "wal")?;
            // In WAL mode only FULL makes a commit survive the loss of power.
            store.connection.pragma_update(None, "synchronous", "full")?;
            let records = store.load()?;
            anyhow::Ok((store, records))
        };
        open().with_context(|| format!("cannot open the store {}", path.display()))
    }

    /// Stores all of the writes or none, durably.
    pub fn commit(&mut self, writes: &[Write]) -> rusqlite::Result<()> {
        let transaction = self.connection.transaction()?;
        {
            let mut put =
                transaction.prepare_cached("INSERT OR REPLACE INTO records VALUES (?, ?)")?;
            let mut delete = transaction.prepare_cached("DELETE FROM records WHERE key = ?")?;
            for (key, record) in writes {
                match record {
                    Some(record) => {
                        let json =
                            serde_json::to_string(record).expect("records have only string keys");
                        put.execute((key.to_string(), json))?
                    }
                    None => delete.execute([key.to_string()])?,
                };
            }
        }
        transaction.commit()
    }

    fn check_format(&self) -> Result<()> {
        let pragma =
            |name| self.connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        ensure!(pragma("application_id")? == APPLICATION_ID, "it is damaged, or is not Bidwell's");
        let version = pragma("user_version")?;
        ensure!(
            version == FORMAT_VERSION,
            "it has format version {version}, from a newer Bidwell; this one reads version {FORMAT_VERSION}"
        );
        Ok(())
    }

    fn load(&self) -> Result<Vec<Record>> {
        let mut select = self.connection.prepare("SELECT key, value FROM records")?;
        let records = select.query_and_then([], |row| {
            let (key, value) = (row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?);
            serde_json::from_str(value).with_context(|| format!("its record {key:?} is damaged"))
        })?;
        records.collect()
    }
}

/// Made under another name first, so that a crash cannot leave half a store behind.
fn create(path: &Path) -> Result<()> {
    let dir = path.parent().context("it has no folder")?;
    let file = NamedTempFile::new_in(dir)?;
    Connection::open(file.path())?.execute_batch(&format!(
        "BEGIN;
         PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = {FORMAT_VERSION};
         CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
         COMMIT;"
    ))?;
    file.persist_noclobber(path)?;
    Ok(File::open(dir)?.sync_all()?)
}
