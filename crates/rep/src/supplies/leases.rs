//! What each instance was given, noted on disk so that a later rep can clear it away.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bidwell_api::{InstanceId, VolumeId};
use bidwell_daemon::files::{private_dir, write_durably};
use bidwell_supervisor::remove_folder;
use serde::{Deserialize, Serialize};

use super::{Owner, lock};
use crate::folder::{decode, encode};

/// Of unpacked artifacts in the work folders of ended instances. A service that keeps crashing
/// would otherwise fill the disk with copies.
const KEEP_UNPACKED_BYTES: u64 = 1 << 30;
const KEEP_FOLDERS: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    pub work: PathBuf,
    /// Becomes the work folder when the supervisor takes over.
    pub staged: PathBuf,
    /// Holds what a container finds at absolute paths.
    pub absolute: PathBuf,
    pub secrets: Option<PathBuf>,
    /// Each with the user who writes to it, if one does.
    pub volumes: Vec<(VolumeId, Option<Owner>)>,
    pub unpacked_bytes: u64,
}

impl Note {
    /// The folders that end with the instance.
    pub fn passing(&self) -> impl Iterator<Item = &PathBuf> {
        self.secrets.iter().chain([&self.absolute, &self.staged])
    }
}

/// Clears up once it is released, and whatever was still writing for it has let go.
pub struct Lease {
    pub note: Note,
    pub released: AtomicBool,
    path: PathBuf,
    kept: Arc<Mutex<Kept>>,
}

impl Lease {
    pub fn store(&self, unpacked_bytes: u64) -> Result<()> {
        self.path.parent().map_or(Ok(()), private_dir)?;
        write_durably(&self.path, encode(&Note { unpacked_bytes, ..self.note.clone() }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !*self.released.get_mut() {
            return;
        }
        let failures = self.note.passing().filter(|folder| !remove(folder)).count();
        let bytes = read(&self.path).map_or(0, |note| note.unpacked_bytes);
        if failures > 0 {
            // The note stays, for the next rep to try again.
        } else if bytes > 0 && self.note.work.exists() {
            let surplus = lock(&self.kept).add(self.path.clone(), self.note.work.clone(), bytes);
            for (note, _) in surplus.into_iter().filter(|(_, work)| remove(work)) {
                let _ = fs::remove_file(note);
            }
        } else {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn read(path: &Path) -> Result<Note> {
    decode(&fs::read_to_string(path)?)
}

fn remove(folder: &Path) -> bool {
    let warn = |error: &_| tracing::warn!(%error, "cannot remove {}", folder.display());
    remove_folder(folder).inspect_err(warn).is_ok()
}

/// Notes and work folders of ended instances, oldest first.
#[derive(Default)]
struct Kept {
    folders: VecDeque<(PathBuf, PathBuf, u64)>,
    bytes: u64,
}

impl Kept {
    /// Returns those that must go. The newest never does.
    fn add(&mut self, note: PathBuf, work: PathBuf, bytes: u64) -> Vec<(PathBuf, PathBuf)> {
        let mut surplus = Vec::new();
        self.bytes += bytes;
        while (self.bytes > KEEP_UNPACKED_BYTES || self.folders.len() >= KEEP_FOLDERS)
            && let Some((note, work, bytes)) = self.folders.pop_front()
        {
            self.bytes -= bytes;
            surplus.push((note, work));
        }
        self.folders.push_back((note, work, bytes));
        surplus
    }
}

pub struct Leases {
    dir: PathBuf,
    live: BTreeMap<InstanceId, Arc<Lease>>,
    kept: Arc<Mutex<Kept>>,
}

impl Leases {
    pub fn open(dir: PathBuf) -> Self {
        let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
        let mut leases = Self { dir, live: BTreeMap::new(), kept: Arc::default() };
        for path in entries.map(|entry| entry.path()) {
            let id = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            match id.zip(read(&path).ok()) {
                Some((id, note)) => drop(leases.add(id, note)),
                None => tracing::warn!("{} is damaged, and is left as it is", path.display()),
            }
        }
        leases
    }

    pub fn take_all_but(&mut self, live: &BTreeSet<InstanceId>) -> Vec<Arc<Lease>> {
        let ended: Vec<_> = self.live.keys().copied().filter(|id| !live.contains(id)).collect();
        ended.into_iter().filter_map(|id| self.take(id)).collect()
    }

    pub fn add(&mut self, id: InstanceId, note: Note) -> Arc<Lease> {
        let (path, kept) = (self.dir.join(id.to_string()), self.kept.clone());
        let lease = Arc::new(Lease { note, released: false.into(), path, kept });
        self.live.insert(id, lease.clone());
        lease
    }

    /// Dropping the result blocks on the disk.
    pub fn take(&mut self, id: InstanceId) -> Option<Arc<Lease>> {
        self.live.remove(&id).inspect(|lease| lease.released.store(true, Ordering::Relaxed))
    }

    /// The instances that have a volume, each with its user if it writes.
    pub fn users(&self, volume: &VolumeId) -> impl Iterator<Item = (InstanceId, Option<Owner>)> {
        self.live.iter().filter_map(move |(id, lease)| {
            lease.note.volumes.iter().find(|(it, _)| it == volume).map(|(_, writer)| (*id, *writer))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_unpacked_copies_stay() {
        let mut kept = Kept::default();
        let mut add = |name: &str, bytes| -> Vec<PathBuf> {
            kept.add(name.into(), name.into(), bytes).into_iter().map(|(_, work)| work).collect()
        };
        assert!(add("a", 1).is_empty() && add("b", KEEP_UNPACKED_BYTES - 1).is_empty());
        assert_eq!(add("c", 1), [Path::new("a")]);
        assert_eq!(add("d", 2 * KEEP_UNPACKED_BYTES), [Path::new("b"), Path::new("c")]);
    }
}
