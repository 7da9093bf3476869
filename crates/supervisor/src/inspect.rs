//! Works out from a claim what became of an instance, and what to wait for next.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::SystemTime;

use rustix::process::Signal;

use crate::claim::{Claim, History};
use crate::processes::{self, Identity, Process};
use crate::{Ending, Error};

pub enum State {
    /// A supervisor holds the claim. The descriptor is its process.
    Supervised(OwnedFd),
    /// The supervisor died, and the processes that it left were killed. The descriptor is one of them.
    Clearing(OwnedFd),
    /// Between two states, with nothing to wait on.
    Changing,
    /// Nobody holds the claim, and no supervisor ever did.
    Untouched,
    Ended(SystemTime, Ending),
}

/// `killed` carries the processes known to be the instance's from one call to the next.
pub fn inspect(
    path: &Path,
    boot: &str,
    killed: &mut Vec<Identity>,
) -> Result<(History, State), Error> {
    let (history, locked) = History::read(path)?;
    let state = if locked {
        let process =
            history.supervisor.as_ref().and_then(|supervisor| supervisor.process.open().ok());
        process.map_or(State::Changing, State::Supervised)
    } else if let Some((at, ending)) = history.ended.clone() {
        State::Ended(at, ending)
    } else if history.untouched() {
        State::Untouched
    } else {
        *killed = survivors(&history, boot, killed)?.iter().map(Process::identity).collect();
        killed.iter().for_each(|process| process.signal(&[Signal::KILL]));
        match killed.first() {
            Some(process) => process.open().map_or(State::Changing, State::Clearing),
            None => conclude(path, &history, Ending::Lost),
        }
    };
    Ok((history, state))
}

/// Records a result in place of a supervisor.
pub fn conclude(path: &Path, history: &History, ending: Ending) -> State {
    let at = SystemTime::now();
    // If this is not stored, the next rep draws the same conclusion from the same claim.
    if history.header.is_some()
        && let Err(error) =
            Claim::resume(path, history).and_then(|mut claim| claim.finish(at, &ending))
    {
        tracing::warn!(path = %path.display(), %error, "cannot record a result");
    }
    State::Ended(at, ending)
}

/// The processes that provably belong to an instance whose supervisor is dead.
///
/// The launcher kills them all without needing proof, but it may have died too.
fn survivors(history: &History, boot: &str, known: &[Identity]) -> Result<Vec<Process>, Error> {
    let (Some(header), Some(supervisor)) = (&history.header, &history.supervisor) else {
        return Ok(Vec::new());
    };
    if header.boot != boot {
        return Ok(Vec::new());
    }
    let link = |process: &Process, name| {
        fs::read_link(format!("/proc/{}/{name}", process.pid)).unwrap_or_default()
    };
    let pipes = supervisor.pipes.map(|inode| format!("pipe:[{inode}]"));
    let in_session = |process: &Process| process.session == supervisor.process.pid;
    let is_proven = |process: &Process| {
        let mut named = known.iter().chain(history.started.as_ref().map(|(main, _)| main));
        named.any(|identity| identity.is(process))
            || ["fd/1", "fd/2"].iter().any(|fd| pipes.iter().any(|pipe| link(process, *fd) == Path::new(pipe)))
            // Neither is proof alone: a session's id can be used again, and an operator can visit the folder.
            || in_session(process) && link(process, "cwd").starts_with(&header.work)
    };
    let mut all = processes::all().map_err(Error::file(Path::new("/proc")))?;
    all.retain(|process| process.started >= supervisor.process.alive_at);
    let session_is_proven = all.iter().any(|process| in_session(process) && is_proven(process));
    Ok(processes::trees(&all, |process| {
        session_is_proven && in_session(process) || is_proven(process)
    }))
}
