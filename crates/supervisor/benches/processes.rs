//! Measures the runtime: `cargo bench -p bidwell-supervisor`. The data goes under `TMPDIR`.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bidwell_supervisor::{Config, Ending, Event, Runtime, Start};
use uuid::Uuid;

const BURST: usize = 200;
const BURSTS: usize = 7;
const SINGLES: usize = 301;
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
            user: None,
            stop_signal: libc::SIGTERM,
            stop_grace: Duration::from_secs(5),
            timeout: None,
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

fn shell_loop() -> Duration {
    let script = format!(
        "a=$EPOCHREALTIME; for ((i = 0; i < {BURST}; i++)); do sleep 100 & done; \
         echo $a $EPOCHREALTIME; kill -9 $(jobs -p); wait"
    );
    let mut bash = Command::new("bash");
    let output = bash.env_clear().env("PATH", "/usr/bin:/bin").args(["-c", &script]).output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let times: Vec<f64> = text.split_whitespace().map(|time| time.parse().unwrap()).collect();
    Duration::from_secs_f64(times[1] - times[0])
}

fn bursts(cell: &Cell) {
    let [mut shell, mut starts, mut stops] = [const { Vec::new() }; 3];
    let mut memory = 0;
    for _ in 0..BURSTS {
        shell.push(shell_loop());
        let (ids, pids): (Vec<_>, Vec<_>) = timed(&mut starts, || {
            let ids = (0..BURST).map(|_| cell.start(&["sleep", "100"])).collect();
            (ids, (0..BURST).map(|_| cell.next_pid()).collect())
        });
        let mut helpers: Vec<_> =
            pids.iter().map(|&pid| field(pid.into(), "status", "PPid:")).collect();
        helpers.push(field(helpers[0], "status", "PPid:"));
        memory = helpers.iter().map(|&pid| field(pid, "smaps_rollup", "Pss:")).sum();
        timed(&mut stops, || cell.stop(&ids));
    }
    report(&format!("{BURST} processes from a shell loop"), shell);
    report(&format!("{BURST} instances started"), starts);
    report(&format!("{BURST} instances stopped"), stops);
    println!("helpers' PSS for each instance: {} KiB", memory / BURST as u64);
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
    timed(&mut tasks, || {
        (0..TASKS).for_each(|_| _ = cell.start(&["echo", "done"]));
        cell.await_endings(TASKS, &Ending::Exited(0));
    });
    println!("{TASKS} short tasks from start to result: {:.2?}", tasks[0]);
    drop(cell);
    bidwell_supervisor::stop_all(&data).unwrap();
}
