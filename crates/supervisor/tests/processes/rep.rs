//! A stand-in for the rep in a process of its own. It starts what it reads, and prints each event.

use std::io::{self, BufRead, BufReader, Lines, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use bidwell_supervisor::{Config, Ending, Event, Runtime, Start};

use crate::cell::config;

const DATA_VARIABLE: &str = "STAND_IN_DATA";
const FORGET_VARIABLE: &str = "STAND_IN_FORGETS";

pub fn run_if_asked() {
    let Some(data) = std::env::var_os(DATA_VARIABLE) else { return };
    let forgets = std::env::var_os(FORGET_VARIABLE).is_some();
    let config = Config { keep_ended: 0, ..config(Path::new(&data)) };
    let (runtime, _) = Runtime::open(config, |event| match event {
        Event::Started { id, pid, .. } => println!("started {id} {pid}"),
        Event::Ended { ending, .. } => println!("{}", serde_json::to_string(&ending).unwrap()),
    })
    .unwrap();
    for line in io::stdin().lines() {
        let start: Start = serde_json::from_str(&line.unwrap()).unwrap();
        let id = start.id;
        runtime.start(start);
        if forgets {
            runtime.forget(id);
        }
    }
    std::process::exit(0)
}

/// Dropping it kills its process group.
pub struct Rep {
    pub process: Child,
    events: Lines<BufReader<ChildStdout>>,
}

impl Rep {
    pub fn new(data: &Path) -> Rep {
        Rep::spawn(&mut Command::new("/proc/self/exe"), data)
    }

    /// Forgets and removes every instance as it ends.
    pub fn forgetful(command: &mut Command, data: &Path) -> Rep {
        Rep::spawn(command.env(FORGET_VARIABLE, "1"), data)
    }

    pub fn spawn(command: &mut Command, data: &Path) -> Rep {
        command.env(DATA_VARIABLE, data).process_group(0);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let events = BufReader::new(process.stdout.take().unwrap()).lines();
        Rep { process, events }
    }

    pub fn start(&mut self, start: &Start) {
        let line = serde_json::to_string(start).unwrap() + "\n";
        self.process.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    /// Starts a program and returns its process id. Adopted instances may report theirs first.
    pub fn launch(&mut self, start: &Start) -> u32 {
        self.start(start);
        let prefix = format!("started {} ", start.id);
        self.events.find_map(|line| line.unwrap().strip_prefix(&prefix)?.parse().ok()).unwrap()
    }

    pub fn await_any_start(&mut self) {
        assert!(self.events.any(|line| line.unwrap().starts_with("started ")));
    }

    pub fn next_ending(&mut self) -> Ending {
        self.events.by_ref().find_map(|line| serde_json::from_str(&line.unwrap()).ok()).unwrap()
    }
}

impl Drop for Rep {
    fn drop(&mut self) {
        let group = rustix::process::Pid::from_child(&self.process);
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        let _ = self.process.wait();
    }
}
