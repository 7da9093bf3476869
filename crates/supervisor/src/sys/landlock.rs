//! Closes a folder to work whose user owns it, which file permissions cannot do.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags, open};
use rustix::io::Errno;
use rustix::thread::set_no_new_privs;

use super::{check, last_errno};

const WRITE_FILE: u64 = 1 << 1;
const REMOVE_DIR: u64 = 1 << 4;
const MAKE_DIR: u64 = 1 << 7;
/// Moving a file between folders, which every ruleset forbids unless it grants this.
const REFER: u64 = 1 << 13;
const CHANGES: u64 = WRITE_FILE | REMOVE_DIR | MAKE_DIR | REFER;
const RULE_PATH_BENEATH: usize = 1;

#[repr(C, packed)]
struct PathBeneath {
    allowed: u64,
    parent: i32,
}

pub struct Ruleset(OwnedFd);

impl Ruleset {
    /// Landlock can only grant, so this grants all that lies beside the way to the folder.
    /// `None` if the kernel has no Landlock, or one from before Linux 5.19.
    pub fn closing(folder: &Path) -> io::Result<Option<Ruleset>> {
        // SAFETY: the oldest `landlock_ruleset_attr` is one `u64`.
        let fd = unsafe {
            libc::syscall(libc::SYS_landlock_create_ruleset, &CHANGES, size_of::<u64>(), 0usize)
        };
        let Ok(fd) = check(fd as i32) else { return Ok(None) };
        // SAFETY: the descriptor is new, and nothing else owns it.
        let rules = Ruleset(unsafe { OwnedFd::from_raw_fd(fd) });
        for above in folder.ancestors().skip(1) {
            for entry in fs::read_dir(above)?.flatten() {
                // An entry that has vanished, or that Landlock cannot name, needs no grant.
                if !folder.starts_with(entry.path()) {
                    let _ = rules.grant(&entry);
                }
            }
        }
        Ok(Some(rules))
    }

    fn grant(&self, entry: &fs::DirEntry) -> io::Result<()> {
        let allowed = if entry.file_type()?.is_dir() { CHANGES } else { WRITE_FILE };
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = open(entry.path(), flags, Mode::empty())?;
        let (set, rule) = (self.0.as_raw_fd(), PathBeneath { allowed, parent: file.as_raw_fd() });
        // SAFETY: `rule` is the kernel's `landlock_path_beneath_attr`, and outlives the call.
        let result = unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, set, RULE_PATH_BENEATH, &rule, 0usize)
        };
        check(result as i32).map(drop)
    }

    /// Binds the caller and all its descendants, for good.
    pub fn enforce(&self) -> Result<(), Errno> {
        set_no_new_privs(true)?;
        // SAFETY: the call takes no pointer.
        let result =
            unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.0.as_raw_fd(), 0usize) };
        if result == 0 { Ok(()) } else { Err(last_errno()) }
    }
}
