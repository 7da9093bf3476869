//! The folders of named volumes. Each is `<hash>/data`, with a note beside it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bidwell_api::VolumeId;
use bidwell_daemon::files::{private_dir, write_durably};
use bidwell_supervisor::remove_folder;
use ring::digest::{SHA256, digest};
use rustix::fs::{self as at, AtFlags, Dir, FileType, Gid, Mode, OFlags, Uid};

use super::Owner;
use super::tree::open_folder;
use crate::folder::{encode, unless_missing};

const NOTE: &str = "volume.json";
const DATA: &str = "data";
const REMOVED: &str = "removed";
const PASSAGE_MODE: u32 = 0o711;

#[derive(Clone)]
pub struct Volumes {
    dir: PathBuf,
}

impl Volumes {
    pub fn open(dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize().or_else(|_| std::path::absolute(dir))?;
        let entries = fs::read_dir(&dir).into_iter().flatten().flatten().map(|entry| entry.path());
        for unfinished in entries.filter(|path| is_detached(path)) {
            tokio::task::spawn_blocking(move || remove_folder(&unfinished));
        }
        Ok(Self { dir })
    }

    fn folder(&self, id: &VolumeId) -> PathBuf {
        self.dir.join(hex::encode(&digest(&SHA256, id.to_string().as_bytes()).as_ref()[..16]))
    }

    /// Makes the volume if it is new, and returns the folder of its data.
    pub fn provide(&self, id: &VolumeId, is_used: bool) -> Result<PathBuf> {
        let folder = self.folder(id);
        let data = folder.join(DATA);
        ensure!(
            !is_used || data.try_exists()?,
            "it has been used on this cell, but {} is missing; mount its disk or correct the rep's \
             --volume-dir. To start empty instead, remove the job, run `bidwell volumes rm {} \
             --index {}{}`, and run the job again",
            data.display(),
            id.name,
            id.index,
            id.team.as_ref().map(|team| format!(" --team {team}")).unwrap_or_default()
        );
        private_dir(&self.dir)?;
        private_dir(&folder)?;
        if !data.exists() {
            private_dir(&data)?;
            // The folder above keeps others out. A rep that is not root cannot give this one away.
            let mode = if rustix::process::geteuid().is_root() { 0o755 } else { 0o777 };
            fs::set_permissions(&data, Permissions::from_mode(mode))?;
        }
        if !folder.join(NOTE).exists() {
            write_durably(&folder.join(NOTE), encode(id) + "\n")?;
        }
        Ok(data)
    }

    /// Lets another user reach the volume by its path, as it must if the rep cannot mount.
    pub fn expose(&self, id: &VolumeId) -> Result<()> {
        let is_passable = |path: &Path| path.metadata().is_ok_and(|found| found.mode() & 1 != 0);
        ensure!(
            self.dir.canonicalize()?.ancestors().skip(1).all(is_passable),
            "the rep may not mount, and work cannot reach {}; give the rep CAP_SYS_ADMIN, or a \
             --volume-dir that other users can pass through to",
            self.dir.display()
        );
        for path in [&self.dir, &self.folder(id)].into_iter().filter(|path| !is_passable(path)) {
            fs::set_permissions(path, Permissions::from_mode(PASSAGE_MODE))?;
        }
        Ok(())
    }

    /// Gives all of the volume to a new user. Root needs nothing, so what a container's own
    /// start-up gave to another user stays so.
    pub fn hand_over(&self, id: &VolumeId, owner: Owner, may_change: bool) -> Result<()> {
        let folder = File::open(self.folder(id))?;
        folder.lock()?;
        let data = File::from(open_folder(&folder, DATA)?);
        let earlier = data.metadata()?.uid();
        if owner.uid == 0 || owner.uid == earlier {
            return Ok(());
        }
        ensure!(may_change, "a running instance writes to it as another user");
        // If this is cut short, the next start does it again, whichever user that has.
        fchown(&data, Some(0), Some(0))?;
        let is_exposed = folder.metadata()?.mode() & 1 != 0;
        let may_be_foreign = |uid| is_exposed && (uid != earlier || uid == 0);
        change_owners(data.try_clone()?.into(), owner, may_be_foreign)
            .context("cannot give it to the instance's user")?;
        Ok(fchown(&data, Some(owner.uid), Some(owner.gid))?)
    }

    /// Takes the volume out of use at once. [`purge`](Self::purge) deletes it.
    pub fn detach(&self, id: &VolumeId) -> Result<()> {
        let folder = self.folder(id);
        let removed = folder.with_extension(format!("{}.{REMOVED}", super::random_name()));
        unless_missing(fs::rename(folder, removed))?;
        Ok(())
    }

    /// Deletes all that was detached of the volume, which includes what an earlier try left.
    pub fn purge(&self, id: &VolumeId) -> Result<()> {
        let folder = self.folder(id);
        for entry in unless_missing(fs::read_dir(&self.dir))?.into_iter().flatten() {
            let path = entry?.path();
            if is_detached(&path)
                && path.with_extension("").with_extension("") == folder
                && let Err(error) = remove_folder(&path)
                // Another try may have been deleting it too.
                && path.try_exists()?
            {
                bail!(
                    "{error}; what is left of its data is in {}. Delete that as root, and try again",
                    path.display()
                );
            }
        }
        Ok(())
    }
}

fn is_detached(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == REMOVED)
}

/// Follows no link. Outside a mount of its own, work may have made a hard link to another's file.
fn change_owners(
    top: OwnedFd,
    owner: Owner,
    may_be_foreign: impl Fn(u32) -> bool,
) -> io::Result<()> {
    let (uid, gid) = (Some(Uid::from_raw(owner.uid)), Some(Gid::from_raw(owner.gid)));
    let mut open = vec![Dir::new(top)?];
    while let Some(folder) = open.last_mut() {
        let Some(entry) = folder.next().transpose()? else {
            open.pop();
            continue;
        };
        if matches!(entry.file_name().to_bytes(), b"." | b"..") {
            continue;
        }
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = at::openat(folder.fd()?, entry.file_name(), flags, Mode::empty())?;
        let found = at::fstat(&file)?;
        match FileType::from_raw_mode(found.st_mode) {
            FileType::Directory => open.push(Dir::new(open_folder(&file, ".")?)?),
            FileType::BlockDevice | FileType::CharacterDevice => continue,
            _ if found.st_nlink > 1 && may_be_foreign(found.st_uid) => continue,
            _ => {}
        }
        at::chownat(&file, "", uid, gid, AtFlags::EMPTY_PATH)?;
    }
    Ok(())
}
