//! Turns a downloaded artifact into files. Nothing in an archive is trusted.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use bidwell_api::{Artifact, FileMode, Place};
use bidwell_core::Bytes;
use flate2::read::MultiGzDecoder;
use tar::EntryType;

use super::format::Format;
use super::tree::{Tree, names};

/// Of all of an instance's artifacts together.
const MAX_UNPACKED_BYTES: u64 = 32 << 30;
const MAX_ENTRIES: u64 = 500_000;
/// The libraries hold a tar entry's header, and a zip's whole index, in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_INDEX_BYTES: u64 = 64 << 20;
const CHUNK_BYTES: usize = 128 << 10;

/// What one instance's artifacts may still take.
pub struct Budget<'a> {
    limit: u64,
    pub bytes: u64,
    entries: u64,
    cancelled: &'a AtomicBool,
}

impl<'a> Budget<'a> {
    pub fn on_disk_of(folder: &File, cancelled: &'a AtomicBool) -> io::Result<Self> {
        Ok(Self::new(MAX_UNPACKED_BYTES.min(super::room(folder)?), cancelled))
    }

    fn new(limit: u64, cancelled: &'a AtomicBool) -> Self {
        Self { limit, bytes: 0, entries: 0, cancelled }
    }

    fn spend(&mut self, bytes: usize, entries: u64) -> Result<()> {
        self.bytes += bytes as u64;
        self.entries += entries;
        ensure!(!self.cancelled.load(Ordering::Relaxed), "the instance was stopped");
        ensure!(self.entries <= MAX_ENTRIES, "there are over {MAX_ENTRIES} files and folders");
        let limit = Bytes(self.limit);
        ensure!(self.bytes <= limit.0, "unpacked, it takes over the {limit} that the cell allows");
        Ok(())
    }

    fn copy(&mut self, mut from: impl Read, mut to: impl Write) -> Result<u64> {
        let (mut chunk, before) = (Vec::new(), self.bytes);
        while from.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
            self.spend(chunk.len(), 0)?;
            to.write_all(&chunk)?;
            chunk.clear();
        }
        Ok(self.bytes - before)
    }
}

/// Returns the file's name, if the artifact is not an archive.
pub fn unpack(
    artifact: &Artifact,
    mut download: File,
    tree: &Tree,
    budget: &mut Budget,
) -> Result<Option<String>> {
    let format = Format::of(artifact, &mut download)?;
    let mut writer = Writer { tree, strip: artifact.strip.into(), budget, has_written: false };
    match format {
        Format::Plain => {
            let name = Place::part(&artifact.file_name()).ok();
            let name = name.context("the URL does not end in a file's name; set `name`")?;
            budget.copy(download, &tree.file(name.as_ref(), FileMode::PROGRAM.bits())?)?;
            return Ok(Some(name));
        }
        Format::Tar => writer.tar(BufReader::new(download)),
        Format::TarGz => writer.tar(MultiGzDecoder::new(download)),
        Format::Zip => writer.zip(BufReader::new(download)),
    }
    .context("cannot unpack it")?;
    ensure!(writer.has_written || artifact.strip == 0, "`strip` leaves nothing of it");
    Ok(None)
}

enum Entry<'a> {
    Folder,
    File { content: &'a mut dyn Read, size: u64, mode: u32, modified: Option<SystemTime> },
    Symlink(PathBuf),
    HardLink(PathBuf),
    Special,
}

struct Writer<'a, 'b> {
    tree: &'a Tree,
    strip: usize,
    budget: &'a mut Budget<'b>,
    has_written: bool,
}

impl Writer<'_, '_> {
    fn tar(&mut self, source: impl Read) -> Result<()> {
        let allowance = Cell::new(MAX_HEADER_BYTES);
        let mut archive = tar::Archive::new(Metered { source, allowance: &allowance });
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (header, size) = (entry.header().clone(), entry.size());
            let path = entry.path()?.into_owned();
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            let found = match header.entry_type() {
                EntryType::XGlobalHeader => continue,
                EntryType::Directory => Entry::Folder,
                // The oldest format marks a folder only by its name.
                EntryType::Regular if path.as_os_str().as_bytes().ends_with(b"/") => Entry::Folder,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    let age = header.mtime().ok().map(Duration::from_secs);
                    let modified = age.and_then(|age| SystemTime::UNIX_EPOCH.checked_add(age));
                    Entry::File { content: &mut entry, size, mode: header.mode()?, modified }
                }
                EntryType::Symlink => Entry::Symlink(target),
                EntryType::Link => Entry::HardLink(target),
                _ => Entry::Special,
            };
            allowance.set(u64::MAX);
            self.write(&path, found)?;
            allowance.set(MAX_HEADER_BYTES);
        }
        Ok(())
    }

    fn zip(&mut self, source: impl Read + Seek) -> Result<()> {
        let allowance = Cell::new(MAX_INDEX_BYTES);
        let mut archive = zip::ZipArchive::new(Metered { source, allowance: &allowance })?;
        allowance.set(u64::MAX);
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            // Some Windows programs write their own separator.
            let path = PathBuf::from(entry.name()?.replace('\\', "/"));
            let found = if entry.is_dir() {
                Entry::Folder
            } else if entry.is_symlink() {
                let mut target = Vec::new();
                entry.by_ref().take(MAX_HEADER_BYTES).read_to_end(&mut target)?;
                Entry::Symlink(OsStr::from_bytes(&target).into())
            } else {
                // An archive from another system cannot say which of its files are programs.
                let mode = entry.unix_mode().filter(|_| entry.system() == zip::System::Unix);
                let (size, mode) = (entry.size(), mode.unwrap_or(FileMode::PROGRAM.bits()));
                Entry::File { content: &mut entry, size, mode, modified: None }
            };
            self.write(&path, found)?;
        }
        Ok(())
    }

    fn write(&mut self, path: &Path, entry: Entry) -> Result<()> {
        let folders = self.tree.folders_made();
        let is_folder = matches!(entry, Entry::Folder);
        self.place(path, entry).with_context(|| format!("{:.200}", format!("{path:?}")))?;
        self.budget.spend(0, (self.tree.folders_made() - folders + u64::from(!is_folder)).max(1))
    }

    fn place(&mut self, path: &Path, entry: Entry) -> Result<()> {
        let path = &self.stripped(path)?;
        let Some(depth) = path.iter().count().checked_sub(1) else {
            if let Entry::File { content, .. } = entry {
                self.budget.copy(content, io::sink())?;
            }
            return Ok(());
        };
        self.has_written = true;
        match entry {
            Entry::Folder => self.tree.folder(path).map(drop),
            Entry::File { content, size, mode, modified } => {
                // Without setuid, setgid, or writing by others.
                let file = self.tree.file(path, mode & 0o755 | 0o400)?;
                ensure!(self.budget.copy(content, &file)? == size, "it is cut short");
                Ok(modified.map_or(Ok(()), |time| file.set_modified(time))?)
            }
            Entry::Symlink(target) if stays_inside(&target, depth) => {
                self.tree.symlink(path, &target)
            }
            Entry::Symlink(target) => bail!("it links out of the archive, to {target:?}"),
            Entry::HardLink(target) => self.tree.hard_link(path, &self.stripped(&target)?),
            Entry::Special => bail!("it is a device, or another special file"),
        }
    }

    fn stripped(&self, path: &Path) -> Result<PathBuf> {
        Ok(names(path)?.into_iter().skip(self.strip).collect())
    }
}

/// `..` may only lead: after a name, which may be another link, it could go anywhere.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let parts = || target.components().filter(|part| *part != Component::CurDir);
    let ups = parts().take_while(|part| *part == Component::ParentDir).count();
    ups <= depth && parts().skip(ups).all(|part| matches!(part, Component::Normal(_)))
}

/// Fails once it has read more than its allowance.
struct Metered<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("its headers are too large"))?);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.source.seek(to)
    }
}

#[cfg(test)]
mod tests;
