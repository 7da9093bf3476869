//! A data folder with a runtime on it, and ways to look at processes from outside.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bidwell_supervisor::{
    Config, Ending, Event, Found, LogFrom, Runtime, Start, Stream, Subtree, stop_all,
};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use uuid::Uuid;

const PATIENCE: Duration = Duration::from_secs(30);

pub fn config(data: &Path) -> Config {
    Config {
        dir: data.to_owned(),
        work_dir: None,
        default_user: "nobody".into(),
        log_limit: 1 << 16,
        keep_ended: 1000,
        keep_bytes: 1 << 24,
        cgroup: Subtree::Off,
    }
}

pub fn command(words: &[&str]) -> Start {
    Start {
        id: Uuid::new_v4(),
        label: "a label\nof two lines".into(),
        command: words.iter().map(|&word| word.into()).collect(),
        env: Vec::new(),
        masked: Vec::new(),
        user: None,
        stop_signal: Signal::TERM.as_raw(),
        stop_grace: Duration::from_secs(5),
        timeout: None,
        limits: None,
        shim: None,
        supplied: None,
        outputs: None,
    }
}

pub fn shell(script: &str) -> Start {
    command(&["sh", "-c", script])
}

pub struct Cell {
    pub config: Config,
    open: Option<(Runtime, Receiver<Event>)>,
    pub pids: HashMap<Uuid, u32>,
    endings: HashMap<Uuid, Ending>,
    /// Any user may write here.
    pub public: TempDir,
    _private: TempDir,
}

impl Cell {
    pub fn closed() -> Cell {
        let folder = |mode| {
            let folder = tempfile::tempdir_in("/tmp").unwrap();
            fs::set_permissions(&folder, Permissions::from_mode(mode)).unwrap();
            folder
        };
        let private = folder(0o700);
        Cell {
            config: config(&private.path().join("data")),
            open: None,
            pids: HashMap::new(),
            endings: HashMap::new(),
            public: folder(0o777),
            _private: private,
        }
    }

    pub fn new() -> Cell {
        Cell::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Config)) -> Cell {
        let mut cell = Cell::closed();
        change(&mut cell.config);
        assert_eq!(cell.open(), []);
        cell
    }

    pub fn open(&mut self) -> Vec<Found> {
        self.close();
        let (send, events) = mpsc::channel();
        let (runtime, found) =
            Runtime::open(self.config.clone(), move |event| drop(send.send(event))).unwrap();
        self.open = Some((runtime, events));
        self.pids = found.iter().filter_map(|one| Some((one.id, one.started?.0))).collect();
        self.endings =
            found.iter().filter_map(|one| Some((one.id, one.ended.clone()?.1))).collect();
        found
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    pub fn runtime(&self) -> &Runtime {
        &self.open.as_ref().unwrap().0
    }

    pub fn start(&self, start: Start) -> Uuid {
        let id = start.id;
        self.runtime().start(start);
        id
    }

    fn next_event(&mut self) {
        match self.open.as_ref().unwrap().1.recv_timeout(PATIENCE).expect("an event") {
            Event::Started { id, pid, .. } => assert_eq!(self.pids.insert(id, pid), None),
            Event::Ended { id, ending, .. } => assert_eq!(self.endings.insert(id, ending), None),
        }
    }

    pub fn pid(&mut self, id: Uuid) -> u32 {
        while !self.pids.contains_key(&id) {
            assert_eq!(self.endings.get(&id), None);
            self.next_event();
        }
        self.pids[&id]
    }

    pub fn ending(&mut self, id: Uuid) -> Ending {
        loop {
            match self.endings.remove(&id) {
                Some(ending) => return ending,
                None => self.next_event(),
            }
        }
    }

    pub fn run(&mut self, start: Start) -> Ending {
        let id = self.start(start);
        self.ending(id)
    }

    /// What a program that must succeed prints.
    pub fn output(&mut self, start: Start) -> String {
        let id = self.start(start);
        assert_eq!(self.ending(id), Ending::Exited(0), "{}", self.log(id, Stream::Stderr));
        self.log(id, Stream::Stdout)
    }

    pub fn log(&self, id: Uuid, stream: Stream) -> String {
        let chunk = self.runtime().read_log(id, stream, LogFrom::Offset(0), usize::MAX);
        String::from_utf8(chunk.unwrap().unwrap().bytes).unwrap()
    }

    /// Waits until the program has printed this many lines.
    pub fn lines(&self, id: Uuid, count: usize) -> Vec<String> {
        until("output", || self.log(id, Stream::Stdout).matches('\n').count() >= count);
        self.log(id, Stream::Stdout).lines().map(String::from).collect()
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.config.dir.join("processes").join(name)
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        self.close();
        let stopped = stop_all(&self.config.dir);
        if !std::thread::panicking() {
            stopped.unwrap();
        }
    }
}

pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn entries(folder: impl AsRef<Path>) -> usize {
    fs::read_dir(folder).unwrap().count()
}

/// A field of `/proc/PID/status`, or `None` if the process is gone.
pub fn status(pid: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into()))
}

pub fn runs(pid: u32) -> bool {
    status(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

/// The helper above a process. Tests signal it, so it must never be whatever inherited an orphan.
pub fn parent(pid: u32) -> u32 {
    let parent = status(pid, "PPid").unwrap().parse().unwrap();
    let name = status(parent, "Name").unwrap();
    assert!(["bidwell-super", "bidwell-launch"].contains(&name.as_str()), "{name} is no helper");
    parent
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

pub fn kill(pid: u32) {
    signal(pid, Signal::KILL);
    until("a killed process to end", || !runs(pid));
}

pub fn pids(lines: &[String]) -> Vec<u32> {
    lines.iter().map(|line| line.parse().unwrap()).collect()
}

/// Script lines that each start a process which prints its id and then resists all but `SIGKILL`.
pub mod stubborn {
    pub const CHILD: &str = r#"sh -c 'trap "" TERM; echo $$; exec sleep 100' &"#;
    pub const SESSION: &str = r#"setsid sh -c 'trap "" TERM; echo $$; exec sleep 100' &"#;
    pub const DAEMON: &str = r#"(setsid sh -c 'trap "" TERM; cd /; exec 3>&1 >/dev/null 2>&1; echo $$ >&3; exec sleep 100' &);"#;
    /// A daemon that also clears its environment.
    pub const TRACELESS: &str = r#"(setsid env -i sh -c 'trap "" TERM; cd /; exec 3>&1 >/dev/null 2>&1; echo $$ >&3; exec sleep 100' &);"#;
}
