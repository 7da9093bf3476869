//! A *shim*: the host binary again, run in place of a program, to stand for work that runs elsewhere.
//!
//! Its standard input is a socket to its supervisor. It reads its order from there, which keeps
//! secrets out of its arguments, and says there when the work has started and how it ended. Its
//! output is the work's. [`STOP_SIGNAL`] asks it to stop the work. An instance whose shim gave no
//! ending is [`Ending::Lost`], and its work may still run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::stdio::{dup2_stdin, stdin};
use serde::{Deserialize, Serialize};

use crate::Ending;
use crate::sys::Exec;

/// Not `SIGTERM`: a signal meant for Bidwell's own processes must stop no work.
pub const STOP_SIGNAL: i32 = crate::supervisor::STOP_REQUEST.as_raw();

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// With the work's main process, if that is known.
    Started(Option<u32>),
    /// The work no longer runs.
    Ended(Ending),
}

/// The shim's end of the socket.
pub struct Supervisor(UnixStream);

impl Supervisor {
    /// Also returns the order.
    pub fn meet() -> io::Result<(Self, String)> {
        let socket = UnixStream::from(stdin().try_clone_to_owned()?);
        let order = io::read_to_string(&socket)?;
        Ok((Self(socket), order))
    }

    pub fn tell(&self, report: &Report) -> io::Result<()> {
        (&self.0).write_all(format!("{}\n", serde_json::to_string(report)?).as_bytes())
    }
}

/// The supervisor's end.
pub(crate) struct Shim(BufReader<UnixStream>);

impl Shim {
    /// Makes `exec` a shim, whose end of the socket is this process's input until [`Shim::order`].
    pub fn prepare(exec: &mut Exec) -> io::Result<Self> {
        let (own, theirs) = UnixStream::pair()?;
        dup2_stdin(theirs.as_fd())?;
        // This path names the running binary even after an upgrade has replaced its file.
        exec.paths = vec![c"/proc/self/exe".into()];
        Ok(Self(BufReader::new(own)))
    }

    /// Waits for the work's start, or for the ending of work that did not start. `until_readable`
    /// passes the time, and is given the socket.
    pub fn order(
        &mut self,
        order: &str,
        until_readable: impl FnOnce(BorrowedFd),
    ) -> Result<Option<u32>, Ending> {
        let mut socket = self.0.get_ref();
        File::open("/dev/null")
            .and_then(|null| Ok(dup2_stdin(null)?))
            .and_then(|()| socket.write_all(order.as_bytes()))
            .and_then(|()| socket.shutdown(Shutdown::Write))
            .map_err(|_| Ending::Lost)?;
        until_readable(socket.as_fd());
        match self.hear() {
            Some(Report::Started(pid)) => Ok(pid),
            Some(Report::Ended(ending)) => Err(ending),
            None => Err(Ending::Lost),
        }
    }

    /// The work's ending, given that of the shim, which is gone.
    pub fn ending(mut self, own: Ending) -> Ending {
        match (self.hear(), own) {
            (None | Some(Report::Started(_) | Report::Ended(Ending::Lost)), _) => Ending::Lost,
            (Some(Report::Ended(Ending::Exited(code))), Ending::Stopped { .. }) => {
                Ending::Stopped { code: Some(code) }
            }
            (_, Ending::Stopped { .. }) => Ending::Stopped { code: None },
            (_, Ending::TimedOut) => Ending::TimedOut,
            (Some(Report::Ended(ending)), _) => ending,
        }
    }

    fn hear(&mut self) -> Option<Report> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }
}
