//! Further commands in a running instance's context, which only its supervisor knows in full.
//!
//! The rep listens on a socket, a *door*, and signals the supervisor, which connects and forks a
//! *runner* for the command. So an instance costs nothing until it is asked, and any rep can ask.
//!
//! The runner sends a [`Context`] as a line of JSON, receives the [`Command`] with its standard
//! streams, and sends the [`crate::Ending`] once the command's last process is gone. It ends them all if
//! the rep hangs up or the instance stops.

mod door;
mod runner;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

pub use self::door::Door;
use crate::cgroup::Cgroup;
use crate::processes::Process;
use crate::sys::{Account, Helper, Signals};
use crate::{Start, processes};

pub(crate) const KNOCK: Signal = Signal::USR2;

#[derive(Serialize, Deserialize)]
pub struct Context {
    pub env: Vec<(String, String)>,
    /// Its secrets' values.
    pub masked: Vec<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
pub struct Command {
    pub words: Vec<String>,
    /// The streams are a terminal of this kind, which becomes `TERM`.
    pub terminal: Option<String>,
}

/// A supervisor's side of it all.
pub(crate) struct Commands {
    instance: Instance,
    doors: PathBuf,
    /// Runners watch the first end, and stop when the second closes.
    lifeline: Option<(OwnedFd, OwnedFd)>,
}

pub(crate) struct Instance {
    pub start: Start,
    pub account: Account,
    pub work: PathBuf,
    pub cgroup: Option<Cgroup>,
}

impl Commands {
    pub fn new(instance: Instance, doors: PathBuf) -> Self {
        Self { instance, doors, lifeline: None }
    }

    /// Serves each of the instance's doors, since signals that arrive together count as one.
    pub fn answer(&mut self, helper: &Helper, signals: &Signals) -> io::Result<()> {
        let (doors, own) = (File::open(&self.doors)?, self.instance.start.id.to_string());
        if self.lifeline.is_none() {
            self.lifeline = Some(pipe_with(PipeFlags::CLOEXEC)?);
        }
        for entry in fs::read_dir(&self.doors)? {
            let name = entry?.file_name();
            let Some(name) = name.to_str().filter(|name| name.starts_with(&own)) else { continue };
            // One that does not listen yet will be followed by its own signal.
            let Ok(rep) = UnixStream::connect(short_path(&doors, name)) else { continue };
            let _ = fs::remove_file(self.doors.join(name));
            if helper.fork()?.is_none() {
                let lifeline = self.lifeline.take().map(|(watched, _)| watched);
                let run = |lifeline| runner::run(helper, signals, &self.instance, rep, lifeline);
                helper.exit(lifeline.is_none_or(|lifeline| run(lifeline).is_err()).into());
            }
        }
        Ok(())
    }
}

/// A socket's path has room for 108 bytes, and a data folder's may be longer.
fn short_path(folder: &File, name: &str) -> String {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd())
}

/// Kills a command inside a container: its `first` process, those that have its `mark`, a
/// `NAME=VALUE` that nobody else has, and all below them. Says whether it saw them go.
pub fn kill_in_container(container: &str, first: Option<i32>, mark: &str) -> io::Result<bool> {
    /// A process may fork between being found and being killed.
    const ROUNDS: usize = 4;
    const PAUSE: Duration = Duration::from_millis(10);
    // The engine's process ids mean nothing to a rep that has a namespace of its own.
    let is_inside = |pid: &i32| {
        let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        !container.is_empty() && cgroups.contains(container)
    };
    for round in 0..ROUNDS {
        let first = first.filter(is_inside);
        let is_root = |process: &Process| Some(process.pid) == first || process.has_variable(mark);
        let found = processes::trees(&processes::all()?, is_root);
        if found.is_empty() {
            return Ok(round > 0);
        }
        found.iter().for_each(|process| process.identity().signal(&[Signal::KILL]));
        std::thread::sleep(PAUSE);
    }
    Ok(false)
}
