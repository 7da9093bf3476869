//! Writing into a folder that work cannot reach yet, without ever following a link.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{self as at, AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::Owner;

/// Linux's own limit, which also bounds a tree's depth.
const MAX_PATH_BYTES: usize = 4096;
const FOLDER_MODE: u32 = 0o755;

pub struct Tree {
    top: OwnedFd,
    owner: Option<Owner>,
    made: Cell<u64>,
}

pub fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> Result<OwnedFd, Errno> {
    at::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

/// The names along a path that stays inside its folder.
pub fn names(path: &Path) -> Result<Vec<&OsStr>> {
    ensure!(path.as_os_str().len() <= MAX_PATH_BYTES, "its path is too long");
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| match part {
            Component::Normal(name) => Ok(name),
            _ => bail!("its path is absolute or has `..`"),
        })
        .collect()
}

impl Tree {
    /// All that is made in it belongs to `owner`.
    pub fn open(top: &Path, owner: Option<Owner>) -> Result<Self> {
        Ok(Self { top: open_folder(CWD, top)?, owner, made: Cell::new(0) })
    }

    /// The tree below one of this one's folders.
    pub fn below(&self, path: &Path) -> Result<Self> {
        Ok(Self { top: self.folder(path)?, owner: self.owner, made: Cell::new(0) })
    }

    /// How many folders it has made.
    pub fn folders_made(&self) -> u64 {
        self.made.get()
    }

    pub fn folder(&self, path: &Path) -> Result<OwnedFd> {
        let mut folder = self.top.try_clone()?;
        for name in names(path)? {
            folder = match open_folder(&folder, name) {
                Err(Errno::NOENT) => {
                    at::mkdirat(&folder, name, Mode::RWXU)?;
                    self.made.set(self.made.get() + 1);
                    self.hand_over(open_folder(&folder, name)?, FOLDER_MODE)?
                }
                Err(Errno::NOTDIR | Errno::LOOP) => {
                    bail!("{name:?} is a file or link, not a folder")
                }
                opened => opened?,
            };
        }
        Ok(folder)
    }

    pub fn empty_folder(&self, path: &Path) -> Result<OwnedFd> {
        self.vacate(path)?;
        self.folder(path)
    }

    pub fn file(&self, path: &Path, mode: u32) -> Result<File> {
        let (folder, name) = self.vacate(path)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(self.hand_over(at::openat(folder, name, flags, Mode::empty())?, mode)?.into())
    }

    pub fn symlink(&self, path: &Path, target: &Path) -> Result<()> {
        let (folder, name) = self.vacate(path)?;
        Ok(at::symlinkat(target, folder, name)?)
    }

    /// Only to a regular file: a symbolic link would mean something else in another folder.
    pub fn hard_link(&self, path: &Path, target: &Path) -> Result<()> {
        let (source, original) =
            self.split(target).with_context(|| format!("it links to {target:?}"))?;
        let found = at::statat(&source, original, AtFlags::SYMLINK_NOFOLLOW);
        let is_file = found.is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_file());
        ensure!(is_file, "it links to {target:?}, which is no earlier file of the archive");
        // GNU tar stores a file that it is given twice as a link to itself.
        if names(path)? != names(target)? {
            let (folder, name) = self.vacate(path)?;
            at::linkat(source, original, folder, name, AtFlags::empty())?;
        }
        Ok(())
    }

    fn split<'a>(&self, path: &'a Path) -> Result<(OwnedFd, &'a OsStr)> {
        let name = names(path)?.pop().context("its path has no name")?;
        Ok((self.folder(path.parent().unwrap_or(path))?, name))
    }

    /// Removes the file, link or empty folder that is in the way.
    fn vacate<'a>(&self, path: &'a Path) -> Result<(OwnedFd, &'a OsStr)> {
        let (folder, name) = self.split(path)?;
        let removed = match at::unlinkat(&folder, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => at::unlinkat(&folder, name, AtFlags::REMOVEDIR),
            removed => removed,
        };
        match removed {
            Ok(()) | Err(Errno::NOENT) => Ok((folder, name)),
            Err(Errno::NOTEMPTY | Errno::EXIST) => bail!("an artifact has filled a folder there"),
            Err(errno) => Err(errno.into()),
        }
    }

    fn hand_over(&self, file: OwnedFd, mode: u32) -> Result<OwnedFd> {
        at::fchmod(&file, Mode::from_raw_mode(mode))?;
        if let Some(Owner { uid, gid }) = self.owner {
            std::os::unix::fs::fchown(&file, Some(uid), Some(gid))?;
        }
        Ok(file)
    }
}
