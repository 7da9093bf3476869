//! A cell never holds more than it has, and gives back all that it lent.

use std::thread;

use bidwell_core::Bytes;
use serde_json::json;

use crate::harness::{Cluster, IDLE, assert_mentions, is_alive, tally, wait_until};

#[test]
fn a_flood_of_tasks_never_overfills_a_cell_and_runs_each_once() {
    const TASKS: usize = 500;
    const CLIENTS: usize = 16;
    let cluster = Cluster::start().with_rep("c0", "--slots 2");
    let script = "echo +$BIDWELL_JOB >>$OUT/log; sleep 0.005; echo -$BIDWELL_JOB >>$OUT/log";
    thread::scope(|scope| {
        for client in 0..CLIENTS {
            let cluster = &cluster;
            scope.spawn(move || {
                for number in (client..TASKS).step_by(CLIENTS) {
                    cluster.put(&cluster.task(&format!("t{number}"), script, json!({})));
                }
            });
        }
    });
    wait_until(|| cluster.lines("log").len(), |&lines| lines >= 2 * TASKS);

    let jobs = cluster.wait_all_finished();
    assert_eq!(tally(jobs.iter().map(|job| job.counts.succeeded)), [(1, TASKS)].into());
    let log = cluster.lines("log");
    assert_eq!(tally(tally(&log).into_values()), [(1, 2 * TASKS)].into());
    let mut alive = 0;
    for line in log {
        alive += if line.starts_with('+') { 1 } else { -1 };
        assert!(alive <= 2, "{alive} alive at {line}");
    }
    cluster.wait_empty();
}

#[test]
fn a_waiting_job_starts_unprompted_when_another_is_removed() {
    let cluster = Cluster::start().with_rep("c0", "--cpu 4");
    cluster.run(&cluster.service("first", IDLE, json!({"resources": {"cpu": 3}})));
    let script = format!("echo started >$OUT/second; {IDLE}");
    cluster.put(&cluster.service("second", &script, json!({"resources": {"cpu": 2}})));
    let why = cluster.wait_unplaced("second", "insufficient_resources");
    assert_mentions(&why.message, &["cpu", "c0"]);
    assert!(!why.never_fits);

    cluster.remove("first");
    // Watches the file and not the job, since a request might be what prompts the auctioneer.
    wait_until(|| cluster.lines("second"), |lines| !lines.is_empty());
}

#[test]
fn exactly_the_reported_free_memory_fits_and_one_mib_more_is_explained() {
    let cluster = Cluster::start()
        .with_rep("roomy", "--simulated --memory 3GB")
        .with_rep("small", "--simulated --memory 1GiB");
    let needing = |name, memory: Bytes| {
        cluster.service(name, IDLE, json!({"resources": {"memory": memory}, "policy": "first-fit"}))
    };
    cluster.run(&needing("tenant", Bytes(123_456_789)));
    let free = cluster.cell("roomy").free.memory;
    assert_eq!(free, Bytes(3_000_000_000 - 123_456_789));

    let over = needing("over", Bytes(free.0 + Bytes::mib(1).0));
    let foreseen = cluster.dry_run(&over);
    cluster.put(&over);
    let why = cluster.wait_unplaced("over", "insufficient_resources");
    assert_mentions(&why.message, &["memory", "roomy", "by 1MiB"]);
    assert!(foreseen.placed.is_empty());
    assert_eq!(foreseen.unplaced, [why]);

    let exact = needing("exact", free);
    assert_eq!(cluster.dry_run(&exact).placed[0].cell.as_str(), "roomy");
    assert_eq!(cluster.run(&exact).instances[0].cell.as_str(), "roomy");
    assert_eq!(cluster.cell("roomy").free.memory, Bytes(0));
}

#[test]
fn stopping_a_job_ends_its_children_even_in_a_new_session() {
    let cluster = Cluster::start().with_rep("c0", "");
    let script = r#"
        sleep 600 & echo $! >>$OUT/pids
        (setsid sh -c 'trap "" TERM; echo $$ >>$OUT/pids; exec sleep 600' &)
        echo $$ >>$OUT/pids; wait"#;
    cluster.run(&cluster.service("tree", script, json!({"stop_grace": "1s"})));
    let pids = wait_until(|| cluster.lines("pids"), |pids| pids.len() == 3);
    let alive = || pids.iter().filter(|pid| is_alive(pid.parse().unwrap())).count();
    assert_eq!(alive(), 3);

    cluster.act("tree", "stop");
    cluster.wait_empty();
    assert_eq!(alive(), 0, "resources came back before the last process was gone");
}

#[test]
fn named_resources_and_fixed_ports_are_held_like_any_other() {
    let cluster = Cluster::start().with_rep("c0", "--simulated --resource licence=2");
    let licensed = json!({"count": 3, "resources": {"named": {"licence": 1}}});
    cluster.put(&cluster.service("licensed", IDLE, licensed));
    cluster.put(&cluster.service("admin", IDLE, json!({"count": 2, "ports": {"admin": 9000}})));

    let why = cluster.wait_unplaced("licensed", "insufficient_resources");
    assert_mentions(&why.message, &["licence"]);
    assert_mentions(&cluster.wait_unplaced("admin", "port_taken").message, &["9000"]);
    cluster.wait_job("licensed", |job| (job.counts.running, job.counts.pending) == (2, 1));
    cluster.wait_job("admin", |job| (job.counts.running, job.counts.pending) == (1, 1));
}
