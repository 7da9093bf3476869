//! Cells that fall silent, and what happens if they return.

use bidwell_api::{CellState, InstanceStatus, State};
use serde_json::json;

use crate::harness::{Cluster, GATE, IDLE, identities, is_alive, stays, wait_until};

fn impatient_cluster(cells: usize) -> Cluster {
    Cluster::start_with("--cell-timeout 3s --task-grace 5s").with_reps(cells, "")
}

#[track_caller]
fn wait_replaced(cluster: &Cluster, name: &str, old: &InstanceStatus) -> InstanceStatus {
    let replaces = |one: &InstanceStatus| {
        one.index == old.index && one.cell != old.cell && one.state == State::Running
    };
    let job = cluster.wait_job(name, |job| job.instances.iter().any(replaces));
    job.instances.into_iter().find(replaces).unwrap()
}

#[test]
fn only_the_instances_of_a_lost_cell_move() {
    let mut cluster = impatient_cluster(3);
    let before = cluster.run(&cluster.service("web", IDLE, json!({"count": 3})));
    let victim = &before.instances[0];

    cluster.rep(&victim.cell).kill();
    assert!(is_alive(wait_replaced(&cluster, "web", victim).pid.unwrap()));
    let after = cluster.wait_running("web", 3);
    assert!(identities(&before)[1..].iter().all(|one| identities(&after).contains(one)));
    assert_ne!(cluster.cell(&victim.cell).state, CellState::Ready);

    let later = cluster.run(&cluster.service("later", IDLE, json!({"count": 3})));
    assert!(later.instances.iter().all(|one| one.cell != victim.cell));
}

#[test]
fn one_copy_is_left_when_a_paused_rep_returns_after_its_service_was_replaced() {
    let mut cluster = impatient_cluster(2);
    let first = cluster.run(&cluster.service("web", IDLE, json!({}))).instances.remove(0);

    cluster.rep(&first.cell).pause();
    let second = wait_replaced(&cluster, "web", &first);
    let alive = || [&first, &second].map(|copy| is_alive(copy.pid.unwrap()));
    assert_eq!(alive(), [true, true]);
    cluster.rep(&first.cell).resume();

    let survivors = wait_until(alive, |alive| *alive != [true, true]);
    assert_ne!(survivors, [false, false]);
    let kept = if survivors[0] { &first } else { &second };
    assert_eq!(cluster.wait_running("web", 1).instances[0].id, kept.id);
    stays(1, survivors, alive);
}

#[test]
fn a_task_on_a_lost_cell_runs_again_only_if_it_has_retries() {
    let mut cluster = impatient_cluster(2);
    let script = format!("echo $BIDWELL_JOB $BIDWELL_CELL >>$OUT/runs; {GATE}");
    for (name, retries) in [("once", 0), ("again", 1)] {
        cluster.run(&cluster.task(
            name,
            &script,
            json!({"retries": retries, "policy": "first-fit"}),
        ));
    }

    cluster.rep("c0").kill();
    cluster.wait_cell("c0", CellState::Lost);
    assert_eq!(cluster.wait_finished("once").counts.lost, 1);
    cluster.open_gate();
    let again = &cluster.wait_finished("again").instances[0];
    assert_eq!((again.state, again.attempt, again.cell.as_str()), (State::Succeeded, 2, "c1"));
    let mut runs = cluster.lines("runs");
    runs.sort();
    assert_eq!(runs, ["again c0", "again c1", "once c0"]);
}

#[test]
fn a_rep_that_stops_cleanly_gets_longer_than_the_cell_timeout() {
    let mut cluster = impatient_cluster(2);
    let before = cluster.run(&cluster.service("web", IDLE, json!({})));
    let cell = &before.instances[0].cell;

    cluster.rep(cell).terminate();
    cluster.wait_cell(cell, CellState::Away);
    stays(4, identities(&before), || identities(&cluster.job("web")));
}

#[test]
fn replace_after_overrides_the_cell_timeout_for_its_own_job() {
    let mut cluster = impatient_cluster(2);
    let first_fit = |name, wait| {
        cluster.service(name, IDLE, json!({"policy": "first-fit", "replace_after": wait}))
    };
    let patient = cluster.run(&first_fit("patient", Some("10m")));
    let usual = cluster.run(&first_fit("usual", None));

    cluster.rep("c0").kill();
    wait_replaced(&cluster, "usual", &usual.instances[0]);
    stays(3, identities(&patient), || identities(&cluster.job("patient")));
}

#[test]
fn removing_a_dead_cell_replaces_its_services_at_once() {
    let mut cluster = Cluster::start().with_reps(2, "");
    let first = cluster.run(&cluster.service("web", IDLE, json!({}))).instances.remove(0);

    cluster.rep(&first.cell).terminate();
    cluster.api.call(&format!("DELETE /v1/cells/{}", first.cell)).ok();
    let second = wait_replaced(&cluster, "web", &first);
    let left: Vec<_> = cluster.cells().into_iter().map(|cell| cell.name).collect();
    assert_eq!(left, [second.cell]);
}

#[test]
fn work_on_or_for_an_absent_cell_says_so() {
    let mut cluster = Cluster::start().with_reps(2, "");
    let there = json!({"constraints": ["cell == c1"]});
    cluster.run(&cluster.task("running", IDLE, there.clone()));
    cluster.rep("c1").terminate();
    cluster.wait_cell("c1", CellState::Away);
    cluster.put(&cluster.task("waiting", "true", there));

    let reason = cluster.job("running").instances[0].reason.clone().unwrap();
    assert!(reason.contains("c1, has been silent"), "{reason}");
    assert!(!cluster.wait_unplaced("waiting", "cell_unavailable").never_fits);
    cluster.rep("c1").start_again();
    assert_eq!(cluster.wait_finished("waiting").counts.succeeded, 1);
}
