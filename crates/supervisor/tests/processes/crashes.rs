//! Killing the rep, the launcher and supervisors.

use std::fs;
use std::time::Duration;

use bidwell_supervisor::{Ending, Error, Runtime, Start, Stream, stop_all};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::cell::stubborn::{CHILD, DAEMON, SESSION, TRACELESS};
use crate::cell::{Cell, command, kill, parent, pids, runs, shell, signal, status, until};
use crate::rep::Rep;

pub fn all() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        work_outlives_the_rep_and_is_adopted,
        results_logs_and_time_outs_need_no_rep,
        a_stop_goes_on_without_the_rep,
        helpers_ignore_the_usual_signals,
        a_killed_supervisor_is_lost_once_its_tree_is_gone,
        leftovers_are_found_when_all_of_bidwell_was_killed,
        a_killed_launcher_is_replaced,
        no_kill_makes_an_attempt_start_twice,
        one_rep_at_a_time_uses_a_folder,
        stop_all_leaves_nothing_running,
    ]
}

fn work_outlives_the_rep_and_is_adopted() {
    let mut cell = Cell::closed();
    let start = command(&["sleep", "100"]);
    let mut rep = Rep::new(&cell.config.dir);
    let pid = rep.launch(&start);
    assert_ne!(status(parent(pid), "NSsid"), status(rep.process.id(), "NSsid"));
    drop(rep);

    let [found] = &cell.open()[..] else { panic!("one instance") };
    assert_eq!((found.id, &found.label, &found.ended), (start.id, &start.label, &None));
    assert_eq!(cell.pid(start.id), pid);
    assert!(runs(pid));
    cell.runtime().stop(start.id);
    assert_eq!(cell.ending(start.id), Ending::Stopped { code: None });
    assert!(!runs(pid));
}

fn results_logs_and_time_outs_need_no_rep() {
    let mut cell = Cell::closed();
    let go = cell.public.path().join("go");
    let task =
        shell(&format!("until [ -e {} ]; do sleep 0.01; done; echo late; exit 9", go.display()));
    let slow = Start { timeout: Some(Duration::from_millis(500)), ..command(&["sleep", "100"]) };
    let mut rep = Rep::new(&cell.config.dir);
    let launcher = parent(parent(rep.launch(&task)));
    rep.launch(&slow);
    drop(rep);
    fs::write(go, "").unwrap();
    until("the launcher to leave after its last supervisor", || !runs(launcher));

    assert!(cell.open().iter().all(|found| found.ended.is_some()));
    assert_eq!(cell.ending(task.id), Ending::Exited(9));
    assert_eq!(cell.log(task.id, Stream::Stdout), "late\n");
    assert_eq!(cell.ending(slow.id), Ending::TimedOut);
}

fn a_stop_goes_on_without_the_rep() {
    let mut cell = Cell::new();
    let script = "trap 'echo asked' TERM; echo ready; until [ -e go ]; do sleep 0.01; done; exit 5";
    let id = cell.start(shell(script));
    cell.lines(id, 1);
    cell.runtime().stop(id);
    cell.lines(id, 2);
    assert!(cell.open()[0].stopping);
    fs::write(cell.runtime().work_dir(id).join("go"), "").unwrap();
    assert_eq!(cell.ending(id), Ending::Stopped { code: Some(5) });
}

fn helpers_ignore_the_usual_signals() {
    let mut cell = Cell::new();
    let id = cell.start(shell("until [ -e go ]; do sleep 0.01; done"));
    let supervisor = parent(cell.pid(id));
    let launcher = parent(supervisor);
    for usual in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        [supervisor, launcher].into_iter().for_each(|helper| signal(helper, usual));
    }
    fs::write(cell.runtime().work_dir(id).join("go"), "").unwrap();
    assert_eq!(cell.ending(id), Ending::Exited(0));
    assert!(runs(launcher));
}

fn a_killed_supervisor_is_lost_once_its_tree_is_gone() {
    let mut cell = Cell::new();
    let id = cell.start(shell(&format!("echo $$; {CHILD} {SESSION} {DAEMON} {TRACELESS} wait")));
    let tree = pids(&cell.lines(id, 5));
    let neighbour = cell.start(command(&["sleep", "100"]));
    let neighbour = cell.pid(neighbour);
    let supervisor = parent(cell.pid(id));
    // The launcher would kill the tree too, but the report must not count on its being quick.
    let launcher = parent(supervisor);
    signal(launcher, Signal::STOP);
    kill(supervisor);
    let ending = cell.ending(id);
    let left = tree.into_iter().filter(|&pid| runs(pid)).count();
    signal(launcher, Signal::CONT);
    assert_eq!((ending, left), (Ending::Lost, 0));
    assert!(runs(neighbour));
    cell.open();
    assert_eq!(cell.ending(id), Ending::Lost);

    let id = cell.start(shell(&format!("{TRACELESS} sleep 100")));
    let daemon = pids(&cell.lines(id, 1))[0];
    let supervisor = parent(cell.pid(id));
    cell.close();
    kill(supervisor);
    until("the launcher to clear up without a rep", || !runs(daemon));
}

fn leftovers_are_found_when_all_of_bidwell_was_killed() {
    let mut cell = Cell::new();
    let id = cell.start(shell(&format!("{CHILD} {SESSION} {DAEMON} wait")));
    let tree = pids(&cell.lines(id, 3));
    let supervisor = parent(cell.pid(id));
    let work = cell.runtime().work_dir(id);
    cell.close();
    kill(parent(supervisor));
    kill(supervisor);
    assert!(tree.iter().all(|&pid| runs(pid)));
    let mut visitor =
        std::process::Command::new("sleep").arg("100").current_dir(work).spawn().unwrap();

    cell.open();
    let ending = cell.ending(id);
    let visitor_runs = runs(visitor.id());
    visitor.kill().unwrap();
    visitor.wait().unwrap();
    assert_eq!(ending, Ending::Lost);
    assert!(visitor_runs && !tree.into_iter().any(runs));
}

fn a_killed_launcher_is_replaced() {
    let mut cell = Cell::new();
    let first = cell.start(command(&["sleep", "100"]));
    let launcher = parent(parent(cell.pid(first)));
    signal(launcher, Signal::STOP);
    let in_flight = cell.start(shell("exit 1"));
    until("a claim", || cell.folder("claims").join(in_flight.to_string()).exists());
    kill(launcher);
    assert_eq!(cell.ending(in_flight), Ending::Exited(1));
    cell.runtime().stop(first);
    assert_eq!(cell.ending(first), Ending::Stopped { code: None });
}

/// Each round repeats every start so far, and kills something at another point of the burst.
fn no_kill_makes_an_attempt_start_twice() {
    let mut cell = Cell::closed();
    let runs_file = cell.public.path().join("runs");
    let mut starts = Vec::new();
    for round in 0..24 {
        let mut rep = Rep::new(&cell.config.dir);
        let launcher = parent(parent(rep.launch(&command(&["sleep", "100"]))));
        starts.extend((0..12).map(|number| {
            let name = round * 12 + number;
            shell(&format!("echo {name} >>{}; exit 6", runs_file.display()))
        }));
        starts.iter().for_each(|start| rep.start(start));
        (0..round / 4 + 1).for_each(|_| rep.await_any_start());
        if round % 2 == 1 {
            kill_children(launcher);
        }
        if round % 4 >= 2 {
            kill(launcher);
        }
    }

    cell.open();
    starts.iter().for_each(|start| _ = cell.start(start.clone()));
    let endings: Vec<Ending> = starts.iter().map(|start| cell.ending(start.id)).collect();
    let ran = fs::read_to_string(runs_file).unwrap();
    for (name, ending) in endings.iter().enumerate() {
        let times = ran.lines().filter(|line| *line == name.to_string()).count();
        let allowed = match ending {
            Ending::Exited(6) => 1..=1,
            Ending::NotStarted(_) => 0..=0,
            Ending::Lost | Ending::Signalled(_) => 0..=1,
            other => panic!("{other:?}"),
        };
        assert!(allowed.contains(&times), "{name} ran {times} times and ended as {ending:?}");
    }
    assert!(endings.contains(&Ending::Exited(6)));
}

fn kill_children(launcher: u32) {
    let all = fs::read_dir("/proc").unwrap();
    for pid in all.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok()) {
        let handle = pidfd_open(Pid::from_raw(pid.cast_signed()).unwrap(), PidfdFlags::empty());
        if let Ok(handle) = handle
            && status(pid, "PPid") == Some(launcher.to_string())
        {
            let _ = pidfd_send_signal(handle, Signal::KILL);
        }
    }
}

fn one_rep_at_a_time_uses_a_folder() {
    let cell = Cell::new();
    assert!(matches!(Runtime::open(cell.config.clone(), |_| {}), Err(Error::InUse(_))));
}

fn stop_all_leaves_nothing_running() {
    let mut cell = Cell::new();
    let id = cell.start(command(&["sleep", "100"]));
    let pid = cell.pid(id);
    let launcher = parent(parent(pid));
    let work = cell.runtime().work_dir(id);
    cell.close();
    stop_all(&cell.config.dir).unwrap();
    assert!(!runs(pid));
    assert!(work.starts_with(&cell.config.dir) || !work.parent().unwrap().exists());
    until("the launcher to leave", || !runs(launcher));
}
