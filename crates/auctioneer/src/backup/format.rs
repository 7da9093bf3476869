//! A backup is lines of text. It does not depend on how the store lays out its records.
//!
//! ```text
//! bidwell-backup 1
//! about {"taken_at":"...","store_format":1}
//! file NAME_IN_HEX BYTES_IN_HEX
//! record KEY JSON
//! sha256 OF_ALL_EARLIER_LINES
//! ```

use std::io::{BufRead, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use bidwell_control::auctioneer::FORMAT_VERSION;
use bidwell_core::Timestamp;
use serde::{Deserialize, Serialize};

use crate::digest::Sha256;

/// How every backup begins, whatever its version.
pub const MAGIC: &str = "bidwell-backup ";
const VERSION: u32 = 1;
/// Above the largest job or key file, so that a wrong file cannot fill the memory.
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct About {
    taken_at: Timestamp,
    store_format: u32,
}

pub enum Item {
    /// The name is relative to the data folder.
    File {
        name: String,
        bytes: Vec<u8>,
    },
    Record {
        key: String,
        json: String,
    },
}

pub struct Writer<W> {
    to: W,
    sum: Sha256,
}

impl<W: Write> Writer<W> {
    pub fn new(to: W, taken_at: Timestamp) -> Result<Self> {
        let mut this = Self { to, sum: Sha256::new() };
        this.line(&format!("{MAGIC}{VERSION}\n"))?;
        let about = serde_json::to_string(&About { taken_at, store_format: FORMAT_VERSION })?;
        this.line(&format!("about {about}\n"))?;
        Ok(this)
    }

    pub fn file(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.line(&format!("file {} {}\n", hex::encode(name), hex::encode(bytes)))
    }

    pub fn record(&mut self, key: &str, json: &str) -> Result<()> {
        self.line(&format!("record {key} {json}\n"))
    }

    pub fn finish(mut self) -> Result<()> {
        writeln!(self.to, "sha256 {}", self.sum.finish())?;
        Ok(self.to.flush()?)
    }

    fn line(&mut self, line: &str) -> Result<()> {
        self.sum.update(line.as_bytes());
        Ok(self.to.write_all(line.as_bytes())?)
    }
}

/// Yields the items, and then an error if the checksum is wrong.
pub struct Reader<R> {
    pub taken_at: Timestamp,
    from: R,
    /// Gone once it has been checked.
    sum: Option<Sha256>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(mut from: R) -> Result<Self> {
        let mut magic = Vec::new();
        from.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        ensure!(magic == MAGIC.as_bytes(), "it is not a Bidwell backup");
        let mut sum = Sha256::new();
        sum.update(&magic);
        let mut this = Self { taken_at: Timestamp::default(), from, sum: Some(sum) };
        let version = this.summed_line()?.parse().context("it is damaged: it has no version")?;
        check_version("version", version, VERSION)?;
        let about = this.summed_line()?;
        let about = about.strip_prefix("about ").and_then(|json| serde_json::from_str(json).ok());
        let About { taken_at, store_format } = about.context("it is damaged: it has no header")?;
        check_version("store format", store_format, FORMAT_VERSION)?;
        Ok(Self { taken_at, ..this })
    }

    fn item(&mut self) -> Result<Option<Item>> {
        let line = self.line()?;
        if let Some(stated) = line.trim_end().strip_prefix("sha256 ") {
            let is_right = self.sum.take().is_some_and(|sum| sum.finish() == stated);
            ensure!(is_right, "it is damaged: its checksum does not match");
            ensure!(self.from.fill_buf()?.is_empty(), "it is damaged: text follows its checksum");
            return Ok(None);
        }
        self.sum.iter_mut().for_each(|sum| sum.update(line.as_bytes()));
        parse(line.trim_end_matches('\n')).context("it is damaged: a line is garbled").map(Some)
    }

    fn summed_line(&mut self) -> Result<String> {
        let line = self.line()?;
        self.sum.iter_mut().for_each(|sum| sum.update(line.as_bytes()));
        Ok(line.trim_end().to_owned())
    }

    fn line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        self.from.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        match String::from_utf8(line) {
            Ok(line) if line.ends_with('\n') => Ok(line),
            Ok(_) => bail!("it is damaged: it is cut short"),
            Err(_) => bail!("it is damaged: a line is not text"),
        }
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Item>;

    fn next(&mut self) -> Option<Result<Item>> {
        self.sum.as_ref()?;
        self.item().transpose()
    }
}

fn parse(line: &str) -> Option<Item> {
    let (kind, rest) = line.split_once(' ')?;
    let (name, content) = rest.split_once(' ')?;
    match kind {
        "record" => Some(Item::Record { key: name.into(), json: content.into() }),
        "file" => Some(Item::File {
            name: String::from_utf8(hex::decode(name).ok()?).ok()?,
            bytes: hex::decode(content).ok()?,
        }),
        _ => None,
    }
}

fn check_version(what: &str, found: u32, known: u32) -> Result<()> {
    ensure!(
        found <= known,
        "it has {what} {found}, from a newer Bidwell; this one reads up to {what} {known}"
    );
    Ok(())
}
