//! A work folder that the rep has filled, and what comes with it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};

use rustix::process::{Gid, Uid};
use serde::{Deserialize, Serialize};

use crate::sys::Helper;
use crate::work;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supplied {
    /// Beside the work folder, which it becomes. Only the rep can enter it.
    pub staged: PathBuf,
    /// Only this instance's processes see them.
    pub mounts: Vec<Mount>,
    /// Folders that are removed as the instance ends, whether or not a rep runs.
    pub passing: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    /// A folder in the work folder, reached without any link.
    pub path: PathBuf,
    pub read_only: bool,
}

impl Supplied {
    /// In place of [`work::create`]. The folder is handed over last, so work cannot change the
    /// paths that are mounted on.
    pub(crate) fn install(
        &self,
        helper: &Helper,
        work: &Path,
        owner: Option<(Uid, Gid)>,
    ) -> io::Result<File> {
        let root = work::create(work, None)?;
        fs::rename(&self.staged, work)?;
        if !self.mounts.is_empty() {
            let mount = |it: &Mount| helper.bind(&it.source, &work.join(&it.path), it.read_only);
            helper.own_mounts().and_then(|()| self.mounts.iter().try_for_each(mount)).map_err(
                |error| io::Error::other(format!("its volumes cannot be mounted: {error}")),
            )?;
        }
        lchown(work, owner.map(|(uid, _)| uid.as_raw()), owner.map(|(_, gid)| gid.as_raw()))?;
        Ok(root)
    }

    /// The rep tries again, and reports a failure.
    pub(crate) fn clear(&self) {
        self.passing.iter().for_each(|folder| drop(work::remove(folder)));
    }
}
