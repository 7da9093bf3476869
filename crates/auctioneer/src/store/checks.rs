//! Telling a sound store from a damaged one, and naming what went wrong.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Error, Result, anyhow, bail, ensure};
use bidwell_control::auctioneer::FORMAT_VERSION;
use rusqlite::{Connection, ErrorCode};

use super::commits::MARKER_FILE;
use super::{APPLICATION_ID, FILE, UNFINISHED_FILE};

pub const ADVICE: &str = "`bidwell restore` puts a backup in a new folder";
/// From SQLite's file format: how a database begins, how its log does, and that log's header size.
const DATABASE_MAGIC: &[u8] = b"SQLite format 3\0";
const WAL_MAGIC: &[u8] = &[0x37, 0x7f, 0x06];
const WAL_HEADER_BYTES: u64 = 32;
/// SQLite needs this much for the log's index alone.
const NEARLY_FULL_BYTES: u64 = 32 << 10;

/// Whether there is a store. It also refuses what SQLite would silently discard: a log whose
/// database is empty or missing, or whose header is damaged.
///
/// Must come before SQLite opens the store, since closing a file drops the process's locks on it.
pub fn exists(dir: &Path) -> Result<bool> {
    ensure!(
        !dir.join(UNFINISHED_FILE).try_exists()?,
        "a restore into this folder did not finish; empty the folder and restore again"
    );
    let wal = head(&dir.join(format!("{FILE}-wal")))?;
    let wal = wal.filter(|head| head.len() as u64 > WAL_HEADER_BYTES);
    match (head(&dir.join(FILE))?, wal) {
        (None, None) if dir.join(MARKER_FILE).try_exists()? => bail!(
            "it is missing, though this folder has served; {ADVICE}, or delete {MARKER_FILE} to \
             start empty"
        ),
        (None, None) => Ok(false),
        (None, Some(_)) => bail!("it is missing, though {FILE}-wal is there; {ADVICE}"),
        (Some(head), _) if head.is_empty() => Err(damaged("it is empty")),
        (Some(head), _) if !head.starts_with(DATABASE_MAGIC) => {
            Err(damaged("it is not a database"))
        }
        (_, Some(wal)) if !wal.starts_with(WAL_MAGIC) => {
            Err(damaged(&format!("{FILE}-wal, with the latest changes, is not a log")))
        }
        (Some(_), _) => Ok(true),
    }
}

/// For a store that was just made. On a first start it comes before the tokens and keys.
pub fn warn_if_reset(dir: &Path) {
    if ["admin.token", "join.token", "ca.key"].iter().any(|name| dir.join(name).exists()) {
        tracing::warn!("starting with an empty store in a folder that has served; {ADVICE}");
    }
}

fn head(path: &Path) -> Result<Option<Vec<u8>>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let mut head = Vec::new();
    file.take(WAL_HEADER_BYTES + 1).read_to_end(&mut head)?;
    Ok(Some(head))
}

pub fn version(connection: &Connection) -> Result<()> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    ensure!(pragma("application_id")? == APPLICATION_ID, "it is damaged, or is not Bidwell's");
    let version = pragma("user_version")?;
    ensure!(
        version <= FORMAT_VERSION,
        "it has format version {version}, from a newer Bidwell; this one reads up to version {FORMAT_VERSION}"
    );
    Ok(())
}

/// Finds damage in pages that loading does not read, or would take for empty.
pub fn pages(connection: &Connection) -> Result<()> {
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    match verdict.lines().last() {
        Some("ok") => Ok(()),
        fault => Err(damaged(fault.unwrap_or_default())),
    }
}

/// SQLite calls some failures on a full disk "disk I/O error", or "unable to open database file".
pub fn explain(error: Error, dir: &Path) -> Error {
    let Some(fault) = error.downcast_ref::<rusqlite::Error>() else { return error };
    let is_full = || {
        rustix::fs::statvfs(dir).is_ok_and(|disk| disk.f_bavail * disk.f_frsize < NEARLY_FULL_BYTES)
    };
    match fault.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(&fault.to_string()),
        Some(ErrorCode::DiskFull) => anyhow!("the disk is full"),
        Some(_) if is_full() => anyhow!("the disk is full ({fault})"),
        _ => anyhow!("{fault}"),
    }
}

fn damaged(cause: &str) -> Error {
    anyhow!("it is damaged ({cause}); {ADVICE}")
}
