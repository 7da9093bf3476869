//! The rep's side of a command.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use uuid::Uuid;

use super::{Command, KNOCK, short_path};
use crate::claim::History;
use crate::folders::Folders;
use crate::parcel;

/// The name of a socket, which goes when this is dropped.
pub struct Door(PathBuf);

impl Door {
    pub(crate) fn knock(folders: &Folders, id: Uuid) -> io::Result<(Door, UnixListener)> {
        let (history, is_held) = History::read(&folders.claim(id)).map_err(io::Error::other)?;
        let supervisor = history.supervisor.filter(|_| is_held);
        let supervisor = supervisor.ok_or_else(|| io::Error::other("the instance has ended"))?;
        let name = format!("{id}.{}", Uuid::new_v4().simple());
        let door = Door(folders.doors().join(&name));
        let listener = UnixListener::bind(short_path(&File::open(folders.doors())?, &name))?;
        listener.set_nonblocking(true)?;
        supervisor.process.signal(&[KNOCK]);
        Ok((door, listener))
    }

    /// Removes those that a killed rep left.
    pub(crate) fn clear_all(folders: &Folders) {
        for entry in fs::read_dir(folders.doors()).into_iter().flatten().flatten() {
            drop(Door(entry.path()));
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Command {
    /// Never blocks. `streams` are the command's stdin, stdout and stderr.
    pub fn send(&self, runner: impl AsFd, streams: [BorrowedFd; 3]) -> io::Result<()> {
        let [stdin, stdout, stderr] = streams;
        parcel::send(runner, &[parcel::file_of(self)?.as_fd(), stdin, stdout, stderr])
    }
}
