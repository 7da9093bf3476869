//! Measures the runtime: `cargo bench -p bidwell-supervisor`. The data goes under `TMPDIR`.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bidwell_supervisor::{Config, Ending, Event, Limits, Runtime, Start, Subtree};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use uuid::Uuid;

const BURST: usize = 200;
const BURSTS: usize = 7;
const SINGLES: usize = 301;
const DRAINED: usize = 1000;
const GRACE: Duration = Duration::from_secs(1);
const TASKS: usize = 5000;

struct Cell {
    runtime: Runtime,
    events: Receiver<Event>,
}

impl Cell {
    fn start(&self, command: &[&str]) -> Uuid {
        let id = Uuid::new_v4();
        self.runtime.start(Start {
            id,
            label: String::new(),
            command: command.iter().map(|&word| word.into()).collect(),
            env: Vec::new(),
            masked: Vec::new(),
            user: None,
            stop_signal: libc::SIGTERM,
            stop_grace: GRACE,
            timeout: None,
            limits: Some(Limits { cpu: 100, memory: 128 << 20, pids: 4096 }),
            shim: None,
            supplied: None,
            outputs: None,
        });
        id
    }

    fn next_pid(&self) -> u32 {
        match self.events.recv().unwrap() {
            Event::Started { pid, .. } => pid,
            ended => panic!("{ended:?}"),
        }
    }

    fn await_endings(&self, count: usize, expected: &Ending) {
        let endings = self.events.iter().filter_map(|event| match event {
            Event::Ended { id, ending, .. } => Some((id, ending)),
            Event::Started { .. } => None,
        });
        for (id, ending) in endings.take(count) {
            assert_eq!(&ending, expected);
            self.runtime.forget(id);
        }
    }

    fn stop(&self, ids: &[Uuid]) {
        ids.iter().for_each(|&id| self.runtime.stop(id));
        self.await_endings(ids.len(), &Ending::Stopped { code: None });
    }
}

fn timed<T>(times: &mut Vec<Duration>, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    times.push(began.elapsed());
    result
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    println!("{what}: median {:.2?}, least {:.2?}", times[times.len() / 2], times[0]);
}

fn field(pid: u64, file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}

/// A program that shows it runs by making a file, and the wait until a burst of them have.
fn marker(folder: &Path) -> (String, impl Fn()) {
    let script = format!(": >{}/$$; exec sleep 100", folder.display());
    (script, move || {
        while fs::read_dir(folder).unwrap().count() < BURST {
            std::thread::sleep(Duration::from_millis(2));
        }
    })
}

fn public_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    folder
}

fn shell_loop(times: &mut Vec<Duration>, folder: &Path) {
    let (program, wait) = marker(folder);
    let script = format!(r#"for _ in $(seq {BURST}); do sh -c "$0" & done; wait"#);
    let mut sh = Command::new("sh");
    sh.env_clear().envs([("PATH", "/usr/bin:/bin"), ("LANG", "C.UTF-8")]).process_group(0);
    let (mut shell, ()) =
        timed(times, || (sh.args(["-c", &script, &program]).spawn().unwrap(), wait()));
    kill_process_group(Pid::from_child(&shell), Signal::KILL).unwrap();
    shell.wait().unwrap();
}

fn bursts(cell: &Cell) {
    let [mut shell, mut starts, mut stops] = [const { Vec::new() }; 3];
    let mut memory = 0;
    let folders = [(); BURSTS].map(|()| (public_folder(), public_folder()));
    for (for_shell, for_cell) in &folders {
        shell_loop(&mut shell, for_shell.path());
        let (program, wait) = marker(for_cell.path());
        let (ids, ()) = timed(&mut starts, || {
            ([(); BURST].map(|()| cell.start(&["sh", "-c", &program])), wait())
        });
        let mut helpers = Vec::from(ids.map(|_| field(cell.next_pid().into(), "status", "PPid:")));
        helpers.push(field(helpers[0], "status", "PPid:"));
        memory = helpers.iter().map(|&pid| field(pid, "smaps_rollup", "Pss:")).sum();
        timed(&mut stops, || cell.stop(&ids));
    }
    report(&format!("{BURST} processes from a shell loop"), shell);
    report(&format!("{BURST} instances started"), starts);
    report(&format!("{BURST} instances stopped"), stops);
    println!("helpers' PSS for each instance: {} KiB", memory / BURST as u64);
}

/// Programs that ignore the stop signal make every supervisor look for its whole tree.
fn drain(cell: &Cell) {
    let ids = [(); DRAINED].map(|()| cell.start(&["sh", "-c", "trap '' TERM; exec sleep 100"]));
    (0..DRAINED).for_each(|_| _ = cell.next_pid());
    let began = Instant::now();
    cell.stop(&ids);
    println!("{DRAINED} instances killed after a grace of {GRACE:?}: {:.2?}", began.elapsed());
}

fn main() {
    bidwell_supervisor::run_if_helper();
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let config = Config {
        dir: data.clone(),
        work_dir: None,
        default_user: "nobody".into(),
        log_limit: 1 << 20,
        keep_ended: 2000,
        keep_bytes: 1 << 30,
        cgroup: Subtree::Auto,
    };
    let (send, events) = mpsc::channel();
    let (runtime, _) = Runtime::open(config, move |event| drop(send.send(event))).unwrap();
    let cell = Cell { runtime, events };

    let [mut flushes, mut singles, mut tasks] = [const { Vec::new() }; 3];
    for number in 0..SINGLES {
        let mut file = File::create(folder.path().join(number.to_string())).unwrap();
        file.write_all(&[b' '; 1024]).unwrap();
        timed(&mut flushes, || file.sync_all().unwrap());
        let (id, _) = timed(&mut singles, || (cell.start(&["sleep", "100"]), cell.next_pid()));
        cell.stop(&[id]);
    }
    report("one fsync of a new file", flushes);
    report("one instance started", singles);
    bursts(&cell);
    drain(&cell);
    timed(&mut tasks, || {
        (0..TASKS).for_each(|_| _ = cell.start(&["echo", "done"]));
        cell.await_endings(TASKS, &Ending::Exited(0));
    });
    println!("{TASKS} short tasks from start to result: {:.2?}", tasks[0]);
    drop(cell);
    bidwell_supervisor::stop_all(&data).unwrap();
}
