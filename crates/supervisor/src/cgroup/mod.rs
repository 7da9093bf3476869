//! An instance's cgroup (version 2), which holds it to its limits and counts what it uses.

mod cell;
mod delegation;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

pub use self::cell::CellGroup;
pub use self::delegation::{MOUNT, Subtree};
use crate::{Ending, Usage};

/// Below this, a program could be killed before it is executed.
const LEAST_MEMORY: u64 = 4 << 20;
/// How long a supervisor waits for killed processes that are not its descendants.
const CLEAR_PATIENCE: Duration = Duration::from_secs(10);
const CLEAR_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// In thousandths of a CPU. It sets a weight, not a cap.
    pub cpu: u64,
    /// In bytes.
    pub memory: u64,
    /// Processes and threads together.
    pub pids: u32,
}

impl Limits {
    /// One CPU has the kernel's default weight, and the kernel takes 1 to 10,000.
    fn weight(&self) -> u64 {
        self.cpu.div_ceil(10).clamp(1, 10_000)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    /// Returns the descriptor by which a process is started inside.
    pub fn create(&self, limits: &Limits) -> io::Result<OwnedFd> {
        fs::create_dir(&self.0)?;
        self.write("memory.max", limits.memory.max(LEAST_MEMORY))?;
        match self.write("memory.swap.max", 0) {
            // Such a kernel was accepted only because the host has no swap.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            written => written?,
        }
        // An instance that lost one of its processes would limp on, and nobody would be told.
        self.write("memory.oom.group", 1)?;
        self.write("cpu.weight", limits.weight())?;
        self.write("pids.max", limits.pids)?;
        Ok(File::open(&self.0)?.into())
    }

    /// The ending, if the kernel killed any of its processes for want of memory.
    pub fn out_of_memory(&self) -> Option<Ending> {
        let events = self.read("memory.events").ok()?;
        let happened = |event| field(&events, event).is_some_and(|count| count > 0);
        // `oom_kill` counts the victims of any shortage, and `oom` only this cgroup's own.
        let ending = if happened("oom") { Ending::OutOfMemory } else { Ending::CellOutOfMemory };
        happened("oom_kill").then_some(ending)
    }

    pub fn usage(&self) -> Option<Usage> {
        // The kernel drops these pages before it kills anything.
        let idle_cache = field(&self.read("memory.stat").ok()?, "inactive_file")?;
        Some(Usage {
            memory: Some(self.number("memory.current")?.saturating_sub(idle_cache)),
            pids: self.number("pids.current"),
            max_pids: self.number("pids.max"),
            ..self.totals()?
        })
    }

    /// What still has a meaning once the processes are gone.
    pub fn totals(&self) -> Option<Usage> {
        Some(Usage {
            cpu_time: Duration::from_micros(field(&self.read("cpu.stat").ok()?, "usage_usec")?),
            peak_memory: self.number("memory.peak"),
            ..Usage::default()
        })
    }

    pub fn kill(&self) {
        if self.write("cgroup.kill", 1).is_ok() {
            return;
        }
        // Linux has that file from 5.14 on. An id that is listed after it was opened is no stranger's.
        let open = |pid| Some((pid, pidfd_open(pid, PidfdFlags::empty()).ok()?));
        let opened: Vec<_> = self.processes().into_iter().filter_map(open).collect();
        let listed = self.processes();
        for (_, process) in opened.iter().filter(|(pid, _)| listed.contains(pid)) {
            let _ = pidfd_send_signal(process, Signal::KILL);
        }
    }

    /// Removes it, or else kills what keeps it and returns false.
    pub fn clear(&self) -> bool {
        let is_busy = self.remove().is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy);
        if is_busy {
            self.kill();
        }
        !is_busy
    }

    pub fn clear_and_wait(&self) {
        let deadline = Instant::now() + CLEAR_PATIENCE;
        while !self.clear() && Instant::now() < deadline {
            thread::sleep(CLEAR_INTERVAL);
        }
    }

    /// Fails if it holds a process. Privileged work may have made cgroups below its own.
    fn remove(&self) -> io::Result<()> {
        fs::remove_dir(&self.0).or_else(|_| {
            self.children().iter().try_for_each(Cgroup::remove)?;
            fs::remove_dir(&self.0)
        })
    }

    fn child(&self, name: impl AsRef<Path>) -> Cgroup {
        Cgroup(self.0.join(name))
    }

    fn children(&self) -> Vec<Cgroup> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.map(|entry| Cgroup(entry.path())).collect()
    }

    fn name(&self) -> &str {
        self.0.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    fn processes(&self) -> Vec<Pid> {
        let list = self.read("cgroup.procs").unwrap_or_default();
        list.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }

    fn number(&self, file: &str) -> Option<u64> {
        self.read(file).ok()?.trim().parse().ok()
    }

    fn read(&self, file: &str) -> io::Result<String> {
        fs::read_to_string(self.0.join(file))
    }

    /// The kernel takes each value in one write.
    fn write(&self, file: &str, value: impl ToString) -> io::Result<()> {
        File::options().write(true).open(self.0.join(file))?.write_all(value.to_string().as_bytes())
    }
}

/// A value from a file of `key value` lines.
fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}
