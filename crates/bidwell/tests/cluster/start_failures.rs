//! Programs that cannot start, on one cell or on any.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use bidwell_api::State;
use serde_json::{Value, json};

use crate::harness::{Cluster, GATE, Receiver, assert_mentions, tally, text, wait_until, with};

/// A task whose program exists only on the cells named.
fn task_for(cluster: &Cluster, name: &str, cells: &[&str], script: &str) -> Value {
    let program = cluster.out().join(format!("{name}-on-"));
    for cell in cells {
        symlink("/bin/sh", format!("{}{cell}", text(&program))).unwrap();
    }
    let command = [&format!("{}${{BIDWELL_CELL}}", text(&program)), "-c", script];
    cluster.task(name, script, json!({"command": command}))
}

fn flagged(cluster: &Cluster) -> Vec<String> {
    let cells = cluster.cells().into_iter().filter(|cell| cell.flag.is_some());
    cells.map(|cell| cell.name.to_string()).collect()
}

#[test]
fn tasks_end_elsewhere_and_the_cell_that_fails_every_start_is_flagged() {
    let cluster = Cluster::start().with_reps(3, "");
    let script = format!("echo $BIDWELL_JOB >>$OUT/runs; {GATE}");
    for number in 0..30 {
        cluster.put(&task_for(&cluster, &format!("t{number}"), &["c1", "c2"], &script));
    }
    wait_until(|| cluster.lines("runs").len(), |&runs| runs >= 30);
    cluster.open_gate();

    assert!(cluster.wait_all_finished().iter().all(|job| job.counts.succeeded == 1));
    assert_eq!(cluster.lines("runs").len(), 30);
    assert_eq!(flagged(&cluster), ["c0"]);
}

#[test]
fn one_job_of_many_tasks_gets_past_a_cell_that_cannot_start_it() {
    let cluster = Cluster::start().with_reps(3, "");
    let batch = task_for(&cluster, "batch", &["c1", "c2"], "true");
    assert_eq!(cluster.finish(&with(batch, json!({"count": 30}))).counts.succeeded, 30);
    assert_eq!(flagged(&cluster), ["c0"]);
}

#[test]
fn a_program_that_is_missing_everywhere_fails_with_its_cause_and_flags_no_cell() {
    let cluster = Cluster::start().with_reps(3, "");
    let missing = json!({"count": 6, "command": ["no-such-program"]});
    let job = cluster.finish(&cluster.task("typo", "", missing));

    assert_eq!(job.counts.failed, 6);
    for task in &job.instances {
        assert_eq!(task.exit_code, None);
        let reason = task.reason.as_deref().unwrap();
        assert_mentions(reason, &["command", "no-such-program", "not found"]);
    }
    let tries = tally(cluster.history("typo").iter().map(|task| task.index));
    assert!(tries.values().all(|tries| (2..=6).contains(tries)), "{tries:?}");
    assert_eq!(flagged(&cluster), [""; 0]);
    cluster.wait_empty();
}

#[test]
fn each_task_reaches_one_final_state_through_failed_starts_and_an_auctioneer_crash() {
    const TASKS: usize = 100;
    let mut cluster = Cluster::start().with_reps(2, "--slots 4");
    let receiver = Receiver::answering(200);
    let script = "echo $BIDWELL_JOB >>$OUT/runs; sleep 0.05";
    for number in 0..TASKS {
        let cells: &[_] = match number % 20 {
            0 => &[],
            10 => &["c1"],
            _ => &["c0", "c1"],
        };
        let task = task_for(&cluster, &format!("t{number}"), cells, script);
        cluster.put(&with(task, json!({"callback": receiver.url})));
        if number == TASKS / 2 {
            wait_until(|| cluster.lines("runs").len(), |&runs| runs > 0);
            cluster.auctioneer.kill_and_restart();
        }
    }

    let jobs = cluster.wait_all_finished();
    let ends = tally(jobs.iter().map(|job| (job.counts.succeeded, job.counts.failed)));
    assert_eq!(ends, [((1, 0), 95), ((0, 1), 5)].into());
    assert_eq!(tally(tally(cluster.lines("runs")).into_values()), [(1, 95)].into());
    let told = || {
        let ends = receiver.deliveries().into_iter().map(|delivery| delivery.ended);
        ends.map(|end| (end.job, end.state == State::Succeeded)).collect::<BTreeSet<_>>()
    };
    let stored = jobs.into_iter().map(|job| (job.name, job.counts.succeeded == 1)).collect();
    assert_eq!(wait_until(told, |told| told.len() >= TASKS), stored);
    cluster.wait_empty();
}
