//! Follows every instance from its start until it is forgotten, on one thread.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::time::SystemTime;
use std::{fs, io};

use rustix::process::pidfd_send_signal;
use uuid::Uuid;

use crate::claim::History;
use crate::folders::{Folders, ids_in};
use crate::inspect::{State, conclude, inspect};
use crate::processes::Identity;
use crate::supervisor::STOP_REQUEST;
use crate::watcher::Watcher;
use crate::{Ending, Error, Event, Found, Start, outputs};

/// Starts in progress at once. They fit the launcher's socket, so sending never blocks.
const MAX_LAUNCHING: usize = 64;
/// How often a start is sent to a launcher that dies before acting on it.
const MAX_LAUNCHES: u32 = 3;

#[derive(Default)]
struct Instance {
    /// Kept until a supervisor has taken the claim.
    start: Option<Box<Start>>,
    /// That of its outputs.
    group: Option<String>,
    launches: u32,
    /// The watcher holds its supervisor.
    supervised: bool,
    started: bool,
    ended: bool,
    stop_wanted: bool,
    forget_wanted: bool,
    rechecks: u32,
    killed: Vec<Identity>,
}

pub struct Engine {
    folders: Folders,
    boot: String,
    pub watcher: Watcher,
    instances: HashMap<Uuid, Instance>,
    queue: VecDeque<Uuid>,
    launching: HashSet<Uuid>,
    forgotten: Sender<Uuid>,
    /// Waiting to be delivered.
    pub events: Vec<Event>,
}

impl Engine {
    pub fn new(folders: Folders, boot: String, forgotten: Sender<Uuid>) -> io::Result<Engine> {
        let (instances, queue, launching, events) = Default::default();
        Ok(Engine {
            folders,
            boot,
            watcher: Watcher::new()?,
            instances,
            queue,
            launching,
            forgotten,
            events,
        })
    }

    /// Takes over every claim, and returns each instance with its work folder.
    pub fn adopt(&mut self) -> Result<Vec<(Found, Option<PathBuf>)>, Error> {
        let mut adopted = Vec::new();
        for id in ids_in(&self.folders.claims())? {
            let path = self.folders.claim(id);
            let mut instance = Instance::default();
            let (history, state) = inspect(&path, &self.boot, &mut instance.killed)?;
            if matches!(state, State::Untouched) && history.header.is_none() {
                // The rep died while making the claim, so there is none.
                fs::remove_file(&path).map_err(Error::file(&path))?;
                continue;
            }
            let outputs = history.header.as_ref().and_then(|header| header.outputs.as_ref());
            instance.group = outputs.map(|outputs| outputs.group.clone());
            self.instances.insert(id, instance);
            self.follow(id, &history, state);
            let (label, work) = history.header.map(|header| (header.label, header.work)).unzip();
            let mut found = Found {
                id,
                label: label.unwrap_or_default(),
                started: None,
                stopping: history.stopping,
                ended: None,
            };
            for event in self.events.drain(..) {
                match event {
                    Event::Started { pid, at, .. } => found.started = Some((pid, at)),
                    Event::Ended { at, ending, .. } => found.ended = Some((at, ending)),
                }
            }
            adopted.push((found, work));
        }
        Ok(adopted)
    }

    pub fn start(&mut self, start: Start) {
        let id = start.id;
        if self.instances.contains_key(&id) {
            return;
        }
        let earlier = self.folders.ended_claim(id);
        if earlier.exists() {
            // The caller has forgotten this attempt, and is told its result again.
            let ended = History::read(&earlier).ok().and_then(|(history, _)| history.ended);
            let (at, ending) = ended.unwrap_or((SystemTime::now(), Ending::Lost));
            return self.events.push(Event::Ended { id, at, ending });
        }
        let group = start.outputs.as_ref().map(|outputs| outputs.group.clone());
        self.instances
            .insert(id, Instance { start: Some(Box::new(start)), group, ..Instance::default() });
        self.queue.push_back(id);
    }

    pub fn stop(&mut self, id: Uuid) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        instance.stop_wanted = true;
        if instance.supervised {
            self.watcher.request_stop(id);
        }
    }

    /// An instance that has not ended is forgotten when it does.
    pub fn forget(&mut self, id: Uuid) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        instance.forget_wanted = true;
        if !instance.ended {
            return;
        }
        let group = self.instances.remove(&id).and_then(|instance| instance.group);
        let held = group.map_or(Ok(()), |group| outputs::hold(&self.folders, id, &group));
        // Not flushed: after a power loss the result is merely found once more.
        match held.and_then(|()| fs::rename(self.folders.claim(id), self.folders.ended_claim(id))) {
            Ok(()) => drop(self.forgotten.send(id)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => tracing::warn!(%id, %error, "cannot forget an instance"),
        }
    }

    pub fn has_outputs(&self) -> bool {
        self.instances.values().any(|instance| instance.group.is_some())
    }

    pub fn all_ended(&self) -> bool {
        self.instances.values().all(|instance| instance.ended)
    }

    /// Launches as many waiting starts as there is room for, saying of each whether it is already stopped.
    pub fn launch(&mut self, mut launch: impl FnMut(&Start, bool) -> io::Result<OwnedFd>) {
        while self.launching.len() < MAX_LAUNCHING
            && let Some(id) = self.queue.pop_front()
        {
            let Some(Instance { start: Some(start), launches, stop_wanted, .. }) =
                self.instances.get_mut(&id)
            else {
                continue;
            };
            *launches += 1;
            match launch(start, *stop_wanted) {
                Ok(settled) => {
                    self.launching.insert(id);
                    self.watcher.watch(id, settled);
                }
                // A claim that could not be forgotten still holds the attempt's result.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.look_at(id),
                Err(error) => {
                    let cause = format!("cell: cannot claim and launch the instance: {error}");
                    self.end(id, SystemTime::now(), Ending::NotStarted(cause));
                }
            }
        }
    }

    /// Blocks until something happens to an instance, or the bell rings.
    pub fn wait(&mut self) {
        for id in self.watcher.wait() {
            self.launching.remove(&id);
            self.look_at(id);
        }
    }

    fn look_at(&mut self, id: Uuid) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let (history, state) =
            match inspect(&self.folders.claim(id), &self.boot, &mut instance.killed) {
                Ok(seen) => seen,
                Err(Error::File { source, .. }) if source.kind() == io::ErrorKind::NotFound => {
                    (History::default(), State::Ended(SystemTime::now(), Ending::Lost))
                }
                Err(error) => {
                    tracing::warn!(%id, ?error, "cannot read a claim");
                    (History::default(), State::Changing)
                }
            };
        self.follow(id, &history, state);
    }

    fn follow(&mut self, id: Uuid, history: &History, state: State) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        if !instance.started
            && let Some((process, at)) = history.started
        {
            instance.started = true;
            let pid = history.elsewhere.unwrap_or(process.pid.cast_unsigned());
            self.events.push(Event::Started { id, pid, at });
        }
        instance.supervised = false;
        let path = self.folders.claim(id);
        match state {
            State::Supervised(supervisor) if instance.started || history.ended.is_some() => {
                instance.start = None;
                instance.supervised = true;
                self.watcher.watch(id, supervisor);
                if instance.stop_wanted {
                    self.watcher.request_stop(id);
                }
            }
            // An earlier rep's start is still under way, and the pipe that would announce it died with that rep.
            state @ (State::Supervised(_) | State::Changing) => {
                if let State::Supervised(supervisor) = state
                    && instance.stop_wanted
                {
                    let _ = pidfd_send_signal(supervisor, STOP_REQUEST);
                }
                self.watcher.recheck(id, instance.rechecks);
                instance.rechecks = instance.rechecks.saturating_add(1);
            }
            State::Clearing(process) => self.watcher.watch(id, process),
            State::Untouched
                if instance.start.is_some()
                    && instance.launches < MAX_LAUNCHES
                    && fs::remove_file(&path).is_ok() =>
            {
                self.queue.push_front(id);
            }
            State::Untouched => {
                let ending = Ending::NotStarted(
                    "cell: the start was interrupted before the program ran".into(),
                );
                self.follow(id, history, conclude(&path, history, ending));
            }
            State::Ended(at, ending) => self.end(id, at, ending),
        }
    }

    fn end(&mut self, id: Uuid, at: SystemTime, ending: Ending) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        instance.ended = true;
        instance.start = None;
        self.events.push(Event::Ended { id, at, ending });
        if instance.forget_wanted {
            self.forget(id);
        }
    }
}
