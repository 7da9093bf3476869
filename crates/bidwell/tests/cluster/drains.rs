//! Cordons, drains, maintenance windows and daemons.

use std::time::SystemTime;

use bidwell_api::{CellState, JobStatus};
use bidwell_core::{Span, Timestamp};
use serde_json::json;

use crate::harness::{Cluster, GATE, IDLE, assert_mentions, identities, stays, wait_until};

fn cells_of(job: &JobStatus) -> Vec<&str> {
    let mut cells: Vec<_> = job.instances.iter().map(|one| one.cell.as_str()).collect();
    cells.sort_unstable();
    cells
}

fn wait_stuck(cluster: &Cluster, cell: &str) -> String {
    let stuck = || cluster.cell(cell).drain?.blockers.into_iter().find(|one| one.stuck);
    wait_until(stuck, Option::is_some).unwrap().message
}

#[test]
fn a_lone_instance_that_is_slow_to_be_ready_serves_all_through_a_drain() {
    let cluster = Cluster::start().with_rep("c0", "");
    let health = json!({"health": {"command": ["test", "-e", "ready"]}});
    cluster.put(&cluster.service("web", &format!("sleep 3; touch ready; {IDLE}"), health));
    cluster.wait_job("web", |job| job.ready == 1);
    let cluster = cluster.with_rep("small", "--memory 64MiB");

    cluster.api.call("POST /v1/cells/c0/drain").ok();
    assert_mentions(&wait_stuck(&cluster, "c0"), &["cannot be replaced"]);
    assert_mentions(&cluster.cli(&["cells"]), &["draining", "Index 0 of web", "memory"]);
    let cluster = cluster.with_rep("c1", "");
    let state = || {
        assert!(cluster.job("web").instances.iter().any(|one| one.ready));
        cluster.cell("c0").state
    };
    wait_until(state, |state| *state == CellState::Drained);
    assert_eq!(cells_of(&cluster.job("web")), ["c1"]);

    cluster.api.call("DELETE /v1/cells/c0/drain").ok();
    assert_eq!(cluster.cell("c0").state, CellState::Ready);
}

#[test]
fn two_drains_and_an_update_together_keep_to_one_budget() {
    let cluster = Cluster::start().with_reps(2, "");
    let more = json!({"count": 6, "max_unavailable": 2, "update": {"order": "stop-first", "parallel": 6, "min_ready": "0s"}});
    cluster.run(&cluster.service("web", IDLE, more.clone()));
    let cluster = cluster.with_rep("c2", "");
    cluster.api.call("POST /v1/cells/c0/drain").ok();
    cluster.put(&cluster.service("web", &format!("{IDLE} # 2"), more));
    cluster.api.call("POST /v1/cells/c1/drain").ok();

    cluster.wait_job("web", |job| {
        assert!(job.ready >= 4, "{job:?}");
        job.updating == 0 && cells_of(job) == ["c2"; 6]
    });
}

#[test]
fn a_cordon_keeps_work_where_it_is_and_outlasts_a_restart() {
    let mut cluster = Cluster::start().with_rep("c0", "--simulated");
    let before = cluster.run(&cluster.service("web", IDLE, json!({})));
    assert_mentions(&cluster.cli(&["cordon", "c0"]), &["cordoned"]);
    cluster.auctioneer.kill_and_restart();
    cluster.wait_cell("c0", CellState::Cordoned);

    let late = cluster.service("late", IDLE, json!({}));
    cluster.put(&late);
    assert_mentions(
        &cluster.wait_unplaced("late", "cell_unavailable").message,
        &["c0", "cordoned"],
    );
    assert_eq!(cluster.dry_run(&late).unplaced[0].reason, "cell_unavailable");
    assert_eq!(identities(&cluster.job("web")), identities(&before));
    cluster.cli(&["uncordon", "c0"]);
    cluster.wait_running("late", 1);
    assert_mentions(&cluster.cli_error(&["drain", "c9"]), &["no cell named c9"]);
}

#[test]
fn a_drain_lets_tasks_end_and_stops_daemons_last() {
    let cluster = Cluster::start().with_rep("c0", "");
    cluster.run(&cluster.service("agent", IDLE, json!({"kind": "daemon"})));
    cluster.run(&cluster.task("work", GATE, json!({})));
    cluster.cli(&["drain", "c0", "--detach"]);

    stays(1, (1, 1), || (cluster.counts("agent").running, cluster.counts("work").running));
    cluster.open_gate();
    assert_mentions(&cluster.cli(&["drain", "c0"]), &["c0: drained"]);
    assert_eq!((cluster.counts("work").succeeded, cluster.counts("agent").running), (1, 0));
    cluster.cli(&["uncordon", "c0"]);
    cluster.wait_running("agent", 1);
}

#[test]
fn a_deadline_stops_what_cannot_move_and_reruns_only_tasks_that_allow_it() {
    let cluster = Cluster::start().with_rep("c0", "");
    cluster.run(&cluster.service("db", IDLE, json!({"pinned": true})));
    cluster.run(&cluster.task("once", IDLE, json!({})));
    cluster.run(&cluster.task("again", IDLE, json!({"retries": 1})));
    let cluster = cluster.with_rep("c1", "");
    cluster.api.call("POST /v1/cells/c0/drain").ok();
    assert_mentions(&wait_stuck(&cluster, "c0"), &["pinned", "deadline"]);

    cluster.cli(&["drain", "c0", "--deadline", "200ms"]);
    assert_eq!(cells_of(&cluster.wait_running("again", 1)), ["c1"]);
    assert_eq!(cluster.wait_finished("once").counts.stopped, 1);
    assert_mentions(&cluster.wait_unplaced("db", "cell_unavailable").message, &["c0", "drained"]);
    cluster.cli(&["uncordon", "c0"]);
    assert_eq!(cells_of(&cluster.wait_running("db", 1)), ["c0"]);
}

#[test]
fn a_maintenance_window_drains_a_cell_and_opens_it_again() {
    let cluster = Cluster::start().with_reps(2, "--simulated");
    cluster.run(&cluster.service("web", IDLE, json!({"count": 2, "update": {"min_ready": "0s"}})));
    let past = cluster.cli_error(&["maintenance", "c0", "2020-01-01T00:00:00Z/1h"]);
    assert_mentions(&past, &["windows", "already over"]);
    let start = Timestamp::from(SystemTime::now()) + Span(500);
    cluster.cli(&["maintenance", "c0", &format!("{start}/4s")]);

    cluster.wait_job("web", |job| cells_of(job) == ["c1", "c1"]);
    cluster.wait_cell("c0", CellState::Ready);
}

#[test]
fn a_daemon_follows_the_cells_that_suit_it() {
    let mut cluster = Cluster::start().with_reps(2, "--attr role=web").with_rep("other", "");
    let more =
        json!({"kind": "daemon", "constraints": ["role == web"], "update": {"min_ready": "0s"}});
    let agent = cluster.service("agent", IDLE, more.clone());
    assert_eq!(cluster.dry_run(&agent).placed.len(), 2);
    cluster.put(&agent);
    let before = cluster.wait_running("agent", 2);
    cluster.auctioneer.kill_and_restart();
    let cluster = cluster.with_rep("c2", "--attr role=web");
    assert_eq!(identities(&cluster.wait_running("agent", 3))[..2], identities(&before));

    cluster.put(&cluster.service("agent", &format!("{IDLE} # 2"), more));
    cluster.wait_job("agent", |job| {
        assert!(job.ready >= 2, "{job:?}");
        job.updating == 0
    });
    cluster.cli(&["cells", "rm", "c0"]);
    let job = cluster.wait_running("agent", 2);
    assert_eq!((cells_of(&job), job.count), (vec!["c1", "c2"], 2));
    assert_mentions(&cluster.cli_error(&["scale", "agent", "2"]), &["count", "daemon"]);
}
