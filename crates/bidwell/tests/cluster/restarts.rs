//! Restarting a daemon disturbs no work.

use bidwell_api::{CellState, State};
use serde_json::json;

use crate::harness::{Cluster, Daemon, GATE, IDLE, identities, is_alive, stays, wait_until};

fn service_outlives_its_rep(end: fn(&mut Daemon)) {
    let mut cluster = Cluster::start().with_rep("c0", "--cpu 4");
    let script = format!("echo before; {GATE}; echo after; echo printed >$OUT/log; {IDLE}");
    let before = cluster.run(&cluster.service("web", &script, json!({"resources": {"cpu": 3}})));
    let (id, free) = (before.instances[0].id, cluster.cell("c0").free);

    end(cluster.rep("c0"));
    cluster.open_gate();
    wait_until(|| cluster.lines("log"), |lines| !lines.is_empty());
    cluster.rep("c0").start_again();

    // Only the new rep can start this, so the auctioneer has its state from then on.
    assert_eq!(cluster.finish(&cluster.task("probe", "true", json!({}))).counts.succeeded, 1);
    assert_eq!(identities(&cluster.wait_running("web", 1)), identities(&before));
    assert!(is_alive(before.instances[0].pid.unwrap()));
    assert_eq!(cluster.logs(id, "stdout"), "before\nafter\n");
    assert_eq!(cluster.cell("c0").free, free);
    cluster.put(&cluster.service("rival", IDLE, json!({"resources": {"cpu": 2}})));
    cluster.wait_unplaced("rival", "insufficient_resources");

    cluster.remove("web");
    cluster.wait_running("rival", 1);
    assert!(!is_alive(before.instances[0].pid.unwrap()));
}

#[test]
fn a_service_keeps_its_pid_logs_and_resources_when_its_rep_restarts_cleanly() {
    service_outlives_its_rep(Daemon::terminate);
}

#[test]
fn a_service_keeps_its_pid_logs_and_resources_when_its_rep_is_killed() {
    service_outlives_its_rep(Daemon::kill);
}

#[test]
fn a_task_that_ends_while_its_rep_is_down_keeps_its_exit_code_and_runs_once() {
    let mut cluster = Cluster::start_with("--cell-timeout 3s").with_reps(2, "");
    let script = format!("echo ran >>$OUT/runs; {GATE}; exit 7");
    let task = cluster.run(&cluster.task("task", &script, json!({}))).instances.remove(0);

    cluster.rep(&task.cell).kill();
    cluster.open_gate();
    wait_until(|| is_alive(task.pid.unwrap()), |alive| !alive);
    cluster.wait_cell(&task.cell, CellState::Suspect);
    cluster.rep(&task.cell).start_again();

    let ended = &cluster.wait_finished("task").instances[0];
    assert_eq!((ended.id, ended.state, ended.exit_code), (task.id, State::Failed, Some(7)));
    assert_eq!(cluster.lines("runs"), ["ran"]);
}

#[test]
fn a_task_that_ends_while_the_auctioneer_is_down_keeps_its_exit_code_and_runs_once() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    let script = format!("echo ran >>$OUT/runs; {GATE}; exit 7");
    let task = cluster.run(&cluster.task("task", &script, json!({}))).instances.remove(0);

    cluster.auctioneer.kill();
    cluster.open_gate();
    wait_until(|| is_alive(task.pid.unwrap()), |alive| !alive);
    cluster.auctioneer.start_again();

    let ended = &cluster.wait_finished("task").instances[0];
    assert_eq!((ended.id, ended.exit_code), (task.id, Some(7)));
    assert_eq!(cluster.lines("runs"), ["ran"]);
}

fn outage_disturbs_nothing(begin: fn(&mut Daemon), end: fn(&mut Daemon)) {
    const CELL_TIMEOUT_S: u64 = 3;
    let options = format!("--cell-timeout {CELL_TIMEOUT_S}s --task-grace 5s");
    let mut cluster = Cluster::start_with(&options).with_reps(2, "");
    let script = format!("echo $$ >>$OUT/pids; {IDLE}");
    let web = cluster.run(&cluster.service("web", &script, json!({"count": 4})));
    let task = cluster.run(&cluster.task("task", &script, json!({"retries": 1})));
    let pids = wait_until(|| cluster.lines("pids"), |pids| pids.len() == 5);
    let alive = || pids.iter().filter(|pid| is_alive(pid.parse().unwrap())).count();

    begin(&mut cluster.auctioneer);
    stays(3 * CELL_TIMEOUT_S, 5, alive);
    end(&mut cluster.auctioneer);
    // A start need not have been stored: its rep reports it again.
    cluster.wait_running("web", 4);
    cluster.wait_running("task", 1);

    let undisturbed = (identities(&web), identities(&task), 5, pids.clone());
    stays(CELL_TIMEOUT_S + 1, undisturbed, || {
        let [web, task] = ["web", "task"].map(|name| identities(&cluster.job(name)));
        (web, task, alive(), cluster.lines("pids"))
    });
    assert!(cluster.cells().iter().all(|cell| cell.state == CellState::Ready));
}

#[test]
fn an_auctioneer_down_for_three_cell_timeouts_stops_and_duplicates_nothing() {
    outage_disturbs_nothing(Daemon::kill, Daemon::start_again);
}

#[test]
fn an_auctioneer_stalled_for_three_cell_timeouts_stops_and_duplicates_nothing() {
    outage_disturbs_nothing(|auctioneer| auctioneer.pause(), |auctioneer| auctioneer.resume());
}

#[test]
fn tasks_that_a_killed_rep_had_yet_to_start_run_once_after_all() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    let batch = json!({"count": 600, "resources": {"cpu": 0.01, "memory": "8MiB"}});
    cluster.put(&cluster.task("batch", "echo $BIDWELL_INDEX >>$OUT/ran", batch));
    for done in [1, 150, 300] {
        wait_until(|| cluster.lines("ran").len(), |&lines| lines >= done);
        cluster.rep("c0").kill_and_restart();
    }

    assert_eq!(cluster.wait_finished("batch").counts.succeeded, 600);
    assert_eq!(cluster.lines("ran").len(), 600);
}
