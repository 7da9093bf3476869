//! One rep's state machine under its lock, and the carrying out of its effects.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, anyhow};
use bidwell_api::{Problem, Token};
use bidwell_control::rep::{Effect, Rep, Saved};
use bidwell_core::Timestamp;
use bidwell_daemon::Clock;
use bidwell_daemon::tls::CellServer;
use tokio::sync::Notify;

use crate::folder::Folder;
use crate::health::Probes;
use crate::processes::Processes;

pub struct Cell {
    pub token: Token,
    /// Absent if the cell serves plain HTTP, or the operator's certificate.
    pub server: Option<Arc<CellServer>>,
    /// Absent if the cell is simulated.
    pub processes: Option<Processes>,
    /// Absent in a fleet, which keeps nothing.
    pub folder: Option<Folder>,
    pub probes: Probes,
    clock: Clock,
    locked: Mutex<Locked>,
    alarm_moved: Notify,
}

struct Locked {
    rep: Rep,
    /// When the task in [`Cell::sleep`] wakes by itself, if one is asleep.
    alarm: Option<Timestamp>,
    /// What the disk has yet to take. Until it does, the rep neither takes calls nor reports.
    unsaved: Option<Saved>,
    failure: Option<anyhow::Error>,
}

const NEVER: Timestamp = Timestamp(u64::MAX);

impl Cell {
    pub fn new(
        rep: Rep,
        token: Token,
        server: Option<Arc<CellServer>>,
        folder: Option<Folder>,
        processes: Option<Processes>,
    ) -> Result<Self> {
        let locked = Mutex::new(Locked { rep, alarm: None, unsaved: None, failure: None });
        let (probes, clock, alarm_moved) = Default::default();
        let cell = Self { token, server, processes, folder, probes, clock, locked, alarm_moved };
        cell.step(Rep::tick);
        cell.save().and_then(|()| cell.check()).map(|()| cell)
    }

    /// Runs one step of the state machine. Its effects happen under the lock, which keeps their order.
    pub fn step<T>(&self, step: impl FnOnce(&mut Rep, Timestamp) -> T) -> T {
        self.step_locked(&mut self.lock(), step)
    }

    /// A step that answers a call, which may bring work.
    pub fn answer<T>(
        &self,
        step: impl FnOnce(&mut Rep, Timestamp) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let is_full = self.processes.is_some() && self.folder.as_ref().is_some_and(Folder::is_full);
        let mut locked = self.lock();
        if locked.unsaved.is_some() {
            return Err(Problem::unavailable("this rep cannot write to its data folder"));
        }
        locked.rep.note_disk(is_full);
        self.step_locked(&mut locked, step)
    }

    /// Stores what the last steps asked to keep, if they did.
    pub fn save(&self) -> Result<()> {
        let unsaved = &mut self.lock().unsaved;
        if let (Some(folder), Some(saved)) = (&self.folder, &unsaved) {
            folder.save(saved)?;
        }
        *unsaved = None;
        Ok(())
    }

    fn step_locked<T>(
        &self,
        locked: &mut Locked,
        step: impl FnOnce(&mut Rep, Timestamp) -> T,
    ) -> T {
        let Locked { rep, alarm, unsaved, failure } = locked;
        let result = step(rep, self.clock.now());
        for effect in rep.effects() {
            if let Err(error) = self.carry_out(effect, rep, unsaved) {
                *failure = Some(error);
            }
        }
        // Most steps leave nothing to do before the next heartbeat, and wake nobody.
        if alarm.take_if(|alarm| rep.next_wake().is_some_and(|wake| wake < *alarm)).is_some() {
            self.alarm_moved.notify_one();
        }
        result
    }

    /// Fails once the rep cannot go on.
    pub fn check(&self) -> Result<()> {
        self.lock().failure.take().map_or(Ok(()), Err)
    }

    /// Waits until the state machine may have something to do. Only one task calls this.
    pub async fn sleep(&self) {
        let wake = {
            let mut locked = self.lock();
            let wake = locked.rep.next_wake();
            if wake.is_some_and(|wake| wake <= self.clock.now()) {
                return;
            }
            locked.alarm = Some(wake.unwrap_or(NEVER));
            wake
        };
        let moved = self.alarm_moved.notified();
        match wake {
            Some(wake) => drop(tokio::time::timeout_at(self.clock.instant_of(wake), moved).await),
            None => moved.await,
        }
        self.lock().alarm = None;
    }

    fn carry_out(&self, effect: Effect, rep: &Rep, unsaved: &mut Option<Saved>) -> Result<()> {
        let processes = || self.processes.as_ref().expect("a simulated rep asks for no process");
        match effect {
            Effect::Persist(saved) => *unsaved = Some(saved),
            Effect::Start(start) => processes().start(*start, rep.profile()),
            Effect::Stop(id) => processes().stop(id),
            Effect::Probe(probe) => self.probes.push(probe),
            Effect::Forget(id) => processes().forget(id),
            Effect::Quit(problem) => {
                let name = &rep.profile().name;
                return Err(anyhow!(problem).context(format!("the cell {name} cannot join")));
            }
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Locked> {
        self.locked.lock().expect("a ledger is not trusted after a panic in the middle of a step")
    }
}
