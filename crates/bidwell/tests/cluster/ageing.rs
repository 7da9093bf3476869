//! Nobody starves: a lot that has waited holds room, and only room that will come.

use bidwell_api::{Page, QueueState, Queued};
use serde_json::{Value, json};

use crate::harness::{Cluster, assert_mentions, stays, wait_until, with};

fn four_cpus() -> Cluster {
    Cluster::start_with("--cell-timeout 60s --ageing 1s").with_rep("c0", "--simulated --cpu 4")
}

fn tasks(name: &str, count: u32, cpu: u32, runtime: &str) -> Value {
    let command = ["sleep", runtime];
    json!({"name": name, "kind": "task", "count": count, "command": command, "resources": {"cpu": cpu}})
}

fn state(cluster: &Cluster, name: &str) -> Option<QueueState> {
    let queue: Page<Queued> = cluster.api.call("GET /v1/queue").json();
    queue.items.iter().find(|it| it.job.as_str() == name).map(|it| it.state)
}

/// Tasks of two lengths, which never all end together.
fn stream(cluster: &Cluster, priority: u32) {
    let more = json!({"priority": priority});
    cluster.run(&with(tasks("first", 2, 1, "0.45"), more.clone()));
    cluster.put(&with(tasks("stream", 100_000, 1, "0.3"), more));
}

#[test]
fn a_large_task_starts_under_an_endless_stream_of_small_ones() {
    let cluster = four_cpus();
    stream(&cluster, 50);

    assert_eq!(cluster.finish(&tasks("large", 1, 4, "0")).counts.succeeded, 1);
    let done = cluster.counts("stream").succeeded;
    cluster.wait_job("stream", |job| job.counts.succeeded > done + 4);
}

#[test]
fn a_large_task_does_not_wait_for_a_whole_backlog_of_older_small_jobs() {
    let cluster = four_cpus();
    for number in 0..60 {
        let runtime = format!("{}", 2.0 + f64::from(number % 7) / 10.0);
        cluster.put(&tasks(&format!("small{number}"), 1, 1, &runtime));
    }

    assert_eq!(cluster.finish(&tasks("large", 1, 4, "0")).counts.succeeded, 1);
    assert_eq!(cluster.counts("small59").pending, 1);
}

#[test]
fn a_low_priority_ages_past_a_stream_of_higher_ones() {
    let cluster = four_cpus();
    stream(&cluster, 70);

    assert_eq!(cluster.finish(&tasks("low", 1, 1, "0")).counts.succeeded, 1);
}

#[test]
fn held_room_is_filled_only_by_what_ends_in_time_or_is_more_urgent() {
    let cluster = four_cpus();
    cluster.run(&with(tasks("long", 1, 1, "600"), json!({"expected_runtime": "10m"})));
    cluster.put(&tasks("large", 1, 4, "0"));
    wait_until(|| state(&cluster, "large"), |state| *state == Some(QueueState::Holding));

    let late = with(tasks("late", 1, 1, "0"), json!({"timeout": "11m"}));
    let planned = cluster.dry_run(&late).unplaced;
    cluster.put(&late);
    cluster.put(&tasks("unknown", 1, 1, "0"));
    cluster.finish(&with(tasks("short", 6, 1, "0"), json!({"timeout": "1m"})));
    cluster.finish(&with(tasks("urgent", 1, 1, "0"), json!({"priority": 1000})));
    let why = cluster.wait_unplaced("late", "held");
    assert_mentions(&why.message, &["c0", "held for large"]);
    assert_eq!(planned, [why]);
    assert_eq!(cluster.counts("unknown").pending, 1);

    cluster.remove("large");
    cluster.wait_finished("late");
    cluster.wait_finished("unknown");
}

#[test]
fn no_room_is_held_where_a_service_will_never_leave_enough() {
    let cluster = four_cpus();
    cluster.run(&json!({"name": "web", "command": ["true"], "resources": {"cpu": 1}}));
    cluster.put(&tasks("stream", 100_000, 1, "0.1"));
    cluster.put(&tasks("large", 1, 4, "0"));

    stays(2, Some(QueueState::Waiting), || state(&cluster, "large"));
    let done = cluster.counts("stream").succeeded;
    cluster.wait_job("stream", |job| job.counts.succeeded > done + 6);
}

#[test]
fn urgent_jobs_that_fit_no_cell_hold_up_nothing() {
    let cluster = four_cpus();
    cluster.run(&json!({"name": "web", "command": ["true"], "priority": 1}));
    for number in 0..200 {
        cluster.put(&with(
            tasks(&format!("huge{number}"), 1, 5 + number, "0"),
            json!({"priority": 99}),
        ));
    }
    stays(2, Some(QueueState::Waiting), || state(&cluster, "huge0"));

    let first: bidwell_api::AuctionResult =
        cluster.api.send("POST /v1/auctions", &tasks("small", 1, 1, "0")).json();
    assert_eq!(first.placed.len(), 1);
    assert!(cluster.job("huge199").unplaced[0].never_fits);
    assert_eq!(cluster.history("web").len(), 1);
}
