//! Work folders: where they go, and how root makes and removes them without trusting their contents.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{self as at, AtFlags, CWD, Dir, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Gid, Uid, geteuid};
use uuid::Uuid;

use crate::Error;
use crate::folders::Folders;

const PUBLIC_FOLDER: &str = "/var/tmp";
/// Others may pass through, but not list.
const PASSAGE_MODE: u32 = 0o711;

/// Chooses and makes the folder that holds the work folders.
pub fn prepare_root(folders: &Folders, chosen: Option<&Path>) -> Result<PathBuf, Error> {
    let passable = |path: &Path| path.metadata().is_ok_and(|found| found.mode() & 0o001 != 0);
    let root = match chosen {
        Some(path) => std::path::absolute(path).map_err(Error::file(path))?,
        None if !geteuid().is_root() || folders.data.ancestors().all(passable) => {
            folders.data.join("work")
        }
        None => return outside_root(folders).map_err(Error::file(Path::new(PUBLIC_FOLDER))),
    };
    let root =
        make_passage(&root).and_then(|()| root.canonicalize()).map_err(Error::file(&root))?;
    open_root(&root).map_err(Error::file(&root))?;
    Ok(root)
}

fn make_passage(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), make_passage)?;
    match DirBuilder::new().mode(PASSAGE_MODE).create(path) {
        // Reps that share the folder may start together.
        Err(_) if path.is_dir() => Ok(()),
        // The umask must not shut the work out.
        made => made.and_then(|()| fs::set_permissions(path, Permissions::from_mode(PASSAGE_MODE))),
    }
}

fn outside_root(folders: &Folders) -> io::Result<PathBuf> {
    let link = folders.work_link();
    if let Ok(root) = fs::read_link(&link) {
        if open_root(&root).is_ok() {
            return Ok(root);
        }
        fs::remove_file(&link)?;
    }
    let root = Path::new(PUBLIC_FOLDER)
        .canonicalize()?
        .join(format!("bidwell-{}", Uuid::new_v4().simple()));
    symlink(&root, &link)?;
    make_passage(&root)?;
    Ok(root)
}

pub fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> rustix::io::Result<OwnedFd> {
    at::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

/// Root refuses a folder in which another user could swap a work folder for something else.
fn open_root(path: &Path) -> io::Result<File> {
    let root = File::from(open_folder(CWD, path)?);
    let found = root.metadata()?;
    let shared = found.mode() & 0o022 != 0 && found.mode() & 0o1000 == 0;
    if geteuid().is_root() && (found.uid() != 0 || shared) {
        return Err(io::Error::other(
            "the folder for work must belong to root, and others must not write to it",
        ));
    }
    Ok(root)
}

fn split(path: &Path) -> io::Result<(File, &std::ffi::OsStr)> {
    let (root, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((open_root(root)?, name))
}

/// Returns the folder above, with the lock that keeps `systemd-tmpfiles` from ageing its contents out.
pub fn create(path: &Path, owner: Option<(Uid, Gid)>) -> io::Result<File> {
    // A cleaner may have removed it while the cell was idle.
    path.parent().map_or(Ok(()), make_passage)?;
    let (root, name) = split(path)?;
    let _ = root.try_lock_shared();
    at::mkdirat(&root, name, Mode::RWXU)?;
    if let Some((uid, gid)) = owner {
        at::chownat(&root, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
    }
    Ok(root)
}

/// Removes a work folder, if it exists.
///
/// Each subfolder's own subfolders are moved to the top before it goes, so no depth can exhaust the
/// stack or the descriptors.
pub fn remove(path: &Path) -> io::Result<()> {
    let (root, name) = match split(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => found?,
    };
    let name = CString::new(name.as_encoded_bytes())?;
    if remove_leaf(&root, &name)? {
        return Ok(());
    }
    let top = open_folder(&root, &name)?;
    loop {
        for entry in entries(&top)? {
            let entry = entry?;
            if remove_leaf(&top, &entry)? {
                continue;
            }
            let folder = open_folder(&top, &entry)?;
            for inner in entries(&folder)? {
                let inner = inner?;
                if !remove_leaf(&folder, &inner)? {
                    at::renameat(&folder, &inner, &top, Uuid::new_v4().to_string())?;
                }
            }
            remove_leaf(&top, &entry)?;
        }
        if remove_leaf(&root, &name)? {
            return Ok(());
        }
    }
}

pub fn entries(folder: &OwnedFd) -> io::Result<impl Iterator<Item = rustix::io::Result<CString>>> {
    let names = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    Ok(names.filter(|name| {
        !name.as_ref().is_ok_and(|name: &CString| matches!(name.to_bytes(), b"." | b".."))
    }))
}

/// Removes anything but a folder with contents; for that it returns false, having made it writable.
fn remove_leaf(parent: &impl AsFd, name: &CString) -> io::Result<bool> {
    let removed = match at::unlinkat(parent, name, AtFlags::REMOVEDIR) {
        Err(Errno::NOTDIR) => at::unlinkat(parent, name, AtFlags::empty()),
        removed => removed,
    };
    match removed {
        Ok(()) | Err(Errno::NOENT) => Ok(true),
        Err(Errno::NOTEMPTY | Errno::EXIST) => {
            // Root needs no permission, and must not risk a call that follows links.
            if !geteuid().is_root() {
                at::chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
            }
            Ok(false)
        }
        Err(errno) => Err(errno.into()),
    }
}
