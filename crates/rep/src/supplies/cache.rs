//! The cell's copies of downloaded artifacts. Instances get copies of these, never the files.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use anyhow::{Context, Result};
use bidwell_api::Artifact;
use bidwell_core::{Bytes, Key};
use bidwell_daemon::files::private_dir;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

use super::download::{download, has_checksum};
use super::{Disk, lock};

const MAX_DOWNLOADS: usize = 8;
const MAX_CACHED: usize = 4096;
const PARTIAL_PREFIX: &str = ".partial-";

type Fetch = OnceCell<Result<Cached, String>>;

pub struct Cache {
    dir: PathBuf,
    limit: Bytes,
    downloads: Semaphore,
    /// Starts that want the same thing at once share its download, or its failure.
    fetches: Mutex<HashMap<(PathBuf, Url), Weak<Fetch>>>,
}

/// Stays readable if it is evicted.
#[derive(Clone)]
pub struct Cached(Arc<File>);

impl Cached {
    /// With a position of its own.
    pub fn open(&self) -> io::Result<File> {
        File::open(format!("/proc/self/fd/{}", self.0.as_raw_fd()))
    }
}

impl Cache {
    pub fn open(dir: PathBuf, limit: Bytes) -> Self {
        for entry in fs::read_dir(&dir).into_iter().flatten().flatten() {
            if is_partial(&entry) {
                let _ = bidwell_supervisor::remove_folder(&entry.path());
            }
        }
        Self { dir, limit, downloads: Semaphore::new(MAX_DOWNLOADS), fetches: Mutex::default() }
    }

    /// A folder that goes when it is dropped, or else when the next rep starts.
    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PARTIAL_PREFIX).permissions(fs::Permissions::from_mode(0o700));
        builder.tempdir_in(&self.dir).context("cannot write to the cell's cache")
    }

    /// Teams do not share entries, or a checksum alone would give away another's private file.
    pub async fn fetch(
        &self,
        artifact: &Artifact,
        team: Option<&Key>,
        disk: &Disk,
    ) -> Result<Cached, String> {
        let path = self.dir.join(format!("{}~{}", artifact.checksum, team.map_or("", Key::as_str)));
        let fetch = {
            let mut fetches = lock(&self.fetches);
            fetches.retain(|_, fetch| fetch.strong_count() > 0);
            let entry = fetches.entry((path.clone(), artifact.url.clone())).or_default();
            let fetch = entry.upgrade().unwrap_or_default();
            *entry = Arc::downgrade(&fetch);
            fetch
        };
        let obtain = async || match self.obtain(artifact, &path, disk).await {
            Ok(file) => Ok(Cached(Arc::new(file))),
            Err(error) => Err(format!("{error:#}")),
        };
        fetch.get_or_init(obtain).await.clone()
    }

    async fn obtain(&self, artifact: &Artifact, path: &Path, disk: &Disk) -> Result<File> {
        if let Ok(file) = File::open(path) {
            // Checked on each use, so that damage costs only a download.
            let wanted = artifact.checksum.clone();
            let check = move || has_checksum(&file, &wanted).unwrap_or(false).then_some(file);
            if let Some(file) = disk.at_length(check).await {
                let _ = file.set_modified(SystemTime::now());
                return Ok(file);
            }
        }
        let _turn = self.downloads.acquire().await?;
        private_dir(&self.dir)?;
        let partial = tempfile::Builder::new().prefix(PARTIAL_PREFIX).tempfile_in(&self.dir);
        let partial = partial.context("cannot write to the cell's cache")?;
        download(artifact, partial.as_file()).await?;
        let file = partial.persist(path).context("cannot write to the cell's cache")?;
        let (dir, limit) = (self.dir.clone(), self.limit);
        if let Err(error) = Disk::briefly(move || evict(&dir, limit)).await {
            tracing::warn!(%error, "cannot trim the artifact cache");
        }
        Ok(file)
    }
}

fn is_partial(entry: &fs::DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(PARTIAL_PREFIX.as_bytes())
}

/// Keeps the most recently used that fit.
fn evict(dir: &Path, limit: Bytes) -> io::Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(dir)?.flatten().filter(|entry| !is_partial(entry)) {
        let Ok(found) = entry.metadata() else { continue };
        entries.push((found.modified()?, found.len(), entry.path()));
    }
    entries.sort();
    let (mut room, mut count) = (limit.0, 0);
    for (_, bytes, path) in entries.into_iter().rev() {
        if bytes <= room && count < MAX_CACHED {
            (room, count) = (room - bytes, count + 1);
        } else {
            crate::folder::unless_missing(fs::remove_file(path))?;
        }
    }
    Ok(())
}
