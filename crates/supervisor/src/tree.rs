//! An instance's processes as their supervisor sees them, and the steps of stopping them.

use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitStatus};

use crate::cgroup::Cgroup;
use crate::processes;

/// Processes outside the program's group get the stop signal this much later. Most trees are gone by
/// then, which saves looking for them.
const SWEEP_DELAY: Duration = Duration::from_millis(100);
/// A process may fork between being found and being killed.
const KILL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Tree {
    /// The program, which leads a process group.
    main: Pid,
    pub status: Option<WaitStatus>,
    pub cgroup: Option<Cgroup>,
    stop_signal: Signal,
    grace: Duration,
    stopping: bool,
    sweep_at: Option<Instant>,
    kill_at: Option<Instant>,
}

impl Tree {
    pub fn new(main: Pid, cgroup: Option<Cgroup>, stop_signal: Signal, grace: Duration) -> Tree {
        Tree {
            main,
            status: None,
            cgroup,
            stop_signal,
            grace,
            stopping: false,
            sweep_at: None,
            kill_at: None,
        }
    }

    /// Says whether any process is left. A subreaper without children has no descendants.
    pub fn reap(&mut self) -> bool {
        processes::reap(|pid, status| {
            if pid == self.main {
                self.status.get_or_insert(status);
            }
        })
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    pub fn stop(&mut self, now: Instant) {
        self.stopping = true;
        self.kill_at = now.checked_add(self.grace);
        // A suspended process acts on the signal only once it continues.
        let signals = [self.stop_signal, Signal::CONT];
        if self.signal_group(&signals) {
            self.sweep_at = Some(now + SWEEP_DELAY.min(self.grace / 2));
        } else {
            signal_descendants(&signals, None);
        }
    }

    /// Takes the steps that are due, and returns the time of the next.
    pub fn advance(&mut self, now: Instant) -> Option<Instant> {
        if self.sweep_at.take_if(|at| *at <= now).is_some() {
            signal_descendants(&[self.stop_signal, Signal::CONT], Some(self.main));
        }
        if self.kill_at.is_some_and(|at| at <= now) {
            self.cgroup.iter().for_each(Cgroup::kill);
            self.signal_group(&[Signal::KILL]);
            signal_descendants(&[Signal::KILL], None);
            self.kill_at = Some(Instant::now() + KILL_INTERVAL);
        }
        self.sweep_at.or(self.kill_at)
    }

    /// The group's id is certain to be ours only until the program is reaped.
    fn signal_group(&self, signals: &[Signal]) -> bool {
        self.status.is_none()
            && signals.iter().all(|&signal| process::kill_process_group(self.main, signal).is_ok())
    }
}

fn signal_descendants(signals: &[Signal], except_group: Option<Pid>) {
    for process in processes::descendants(|_| true) {
        if except_group.is_none_or(|group| group.as_raw_pid() != process.group) {
            process.identity().signal(signals);
        }
    }
}
