//! Finds and signals processes, without ever trusting a bare process id.

use std::collections::HashMap;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions, WaitStatus};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// What `ps` shows for the helpers. The kernel keeps 15 bytes.
pub const LAUNCHER_NAME: &CStr = c"bidwell-launch";
pub const SUPERVISOR_NAME: &CStr = c"bidwell-super";

/// Names one process within a boot: a later holder of the id must have started after `alive_at`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    /// In clock ticks since boot.
    pub alive_at: u64,
}

impl Identity {
    /// The process must be the caller or its unreaped child.
    pub fn of(pid: Pid) -> Identity {
        let now = clock_gettime(ClockId::Boottime);
        let rate = rustix::param::clock_ticks_per_second();
        Identity {
            pid: pid.as_raw_pid(),
            alive_at: now.tv_sec as u64 * rate + now.tv_nsec as u64 * rate / 1_000_000_000,
        }
    }

    pub fn is(self, process: &Process) -> bool {
        self.pid == process.pid && process.started <= self.alive_at
    }

    /// A descriptor that stays with this very process, and becomes readable when it ends.
    pub fn open(self) -> io::Result<OwnedFd> {
        let pid = Pid::from_raw(self.pid.max(0)).ok_or(Errno::SRCH)?;
        let handle = process::pidfd_open(pid, PidfdFlags::empty())?;
        if self.is(&Process::read(self.pid)?) { Ok(handle) } else { Err(Errno::SRCH.into()) }
    }

    /// A process that is already gone needs no signal.
    pub fn signal(self, signals: &[Signal]) {
        let Ok(handle) = self.open() else { return };
        for &signal in signals {
            let _ = process::pidfd_send_signal(&handle, signal);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// In clock ticks since boot.
    pub started: u64,
    pub running: bool,
    /// It bears the name of a launcher or a supervisor.
    pub helper: bool,
    pub load: Load,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// Its CPU time, and that of the children that it has reaped.
    pub ticks: u64,
    pub reaped_ticks: u64,
    pub threads: u64,
    pub resident_pages: u64,
}

impl Process {
    fn read(pid: i32) -> io::Result<Process> {
        let mut stat = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat"))?.read(&mut stat)?;
        Process::parse(pid, &stat[..length]).ok_or(io::ErrorKind::InvalidData.into())
    }

    fn parse(pid: i32, stat: &[u8]) -> Option<Process> {
        // The name, in parentheses, may hold any bytes.
        let opening = stat.iter().position(|&byte| byte == b'(')?;
        let closing = stat.iter().rposition(|&byte| byte == b')')?;
        let (name, after_name) = (stat.get(opening + 1..closing)?, &stat[closing + 1..]);
        let fields: Vec<&str> =
            str::from_utf8(after_name).ok()?.split_ascii_whitespace().take(22).collect();
        let &[state, parent, group, session, .., threads, _, started, _, resident] =
            fields.as_slice()
        else {
            return None;
        };
        let sum = |times: &[&str]| times.iter().filter_map(|time| time.parse::<u64>().ok()).sum();
        let load = Load {
            ticks: sum(fields.get(11..13)?),
            reaped_ticks: sum(fields.get(13..15)?),
            threads: threads.parse().ok()?,
            resident_pages: resident.parse().ok()?,
        };
        Some(Process {
            load,
            pid,
            parent: parent.parse().ok()?,
            group: group.parse().ok()?,
            session: session.parse().ok()?,
            started: started.parse().ok()?,
            // A process whose first thread has exited shows as a zombie while the others run.
            running: !matches!(state, "Z" | "X") || load.threads > 1,
            helper: [LAUNCHER_NAME, SUPERVISOR_NAME].iter().any(|own| own.to_bytes() == name),
        })
    }

    /// Whether it was started with this `NAME=VALUE`.
    pub fn has_variable(&self, variable: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|own| own == variable.as_bytes())
    }

    pub fn identity(&self) -> Identity {
        Identity { pid: self.pid, alive_at: self.started }
    }
}

pub fn all() -> io::Result<Vec<Process>> {
    let pids =
        fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(pids.filter_map(|pid| Process::read(pid).ok()).collect())
}

/// The running processes in the trees of the caller's chosen children. The caller must have one thread.
pub fn descendants(chosen: impl Fn(i32) -> bool) -> Vec<Process> {
    let own = process::getpid().as_raw_pid();
    // If each supervisor read all of `/proc`, stopping a whole cell would take quadratic time.
    let candidates = match children_of(Path::new("/proc/thread-self")) {
        Ok(children) => families(children.into_iter().filter(|&pid| chosen(pid)).collect()),
        // A kernel without `CONFIG_PROC_CHILDREN` leaves no other way.
        Err(_) => all().unwrap_or_default(),
    };
    trees(&candidates, |process| process.parent == own && chosen(process.pid))
}

fn children_of(thread: &Path) -> io::Result<Vec<i32>> {
    let list = fs::read_to_string(thread.join("children"))?;
    Ok(list.split_ascii_whitespace().filter_map(|pid| pid.parse().ok()).collect())
}

/// These processes and all below them.
fn families(mut pending: Vec<i32>) -> Vec<Process> {
    let mut found = Vec::new();
    while let Some(pid) = pending.pop() {
        found.extend(Process::read(pid));
        for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            pending.extend(children_of(&thread.path()).unwrap_or_default());
        }
    }
    found
}

/// The running processes among the roots and their descendants, parents first.
pub fn trees(all: &[Process], is_root: impl Fn(&Process) -> bool) -> Vec<Process> {
    let (mut found, others): (Vec<Process>, Vec<Process>) =
        all.iter().partition(|process| is_root(process));
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    for process in others {
        children.entry(process.parent).or_default().push(process);
    }
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        let children = children.remove(&parent.pid).unwrap_or_default();
        found.extend(children.into_iter().filter(|child| child.started >= parent.started));
        next += 1;
    }
    found.retain(|process| process.running);
    found
}

/// Reaps the children that have ended, and says whether any child is left.
pub fn reap(mut on_end: impl FnMut(Pid, WaitStatus)) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => on_end(pid, status),
            Ok(None) => return true,
            Err(errno) => return errno != Errno::CHILD,
        }
    }
}

pub fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let stat = b"9 (\xff) Z 1 1 1) S 4 5 6 0 -1 0 0 0 0 0 1 2 30 40 20 0 1 0 777 1000 10";
        let expected = Process {
            pid: 9,
            parent: 4,
            group: 5,
            session: 6,
            started: 777,
            running: true,
            helper: false,
            load: Load { ticks: 3, reaped_ticks: 70, threads: 1, resident_pages: 10 },
        };
        assert_eq!(Process::parse(9, stat), Some(expected));
    }

    #[test]
    fn a_later_holder_of_an_id_is_another_process() {
        let own = Identity::of(process::getpid());
        assert!(own.open().is_ok());
        let started = Process::read(own.pid).unwrap().started;
        assert!(Identity { alive_at: started - 1, ..own }.open().is_err());
    }
}
