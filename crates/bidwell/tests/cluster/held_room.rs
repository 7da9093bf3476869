//! A service keeps its room through crashes and updates, whatever else is waiting for it.

use bidwell_api::JobStatus;
use serde_json::{Value, json};

use crate::harness::{Cluster, GATE, IDLE, with};

fn whole_cell() -> Value {
    json!({"resources": {"cpu": 1}, "preemptible": false})
}

/// One full cell, and a more urgent job that waits for it.
fn contested(script: &str) -> Cluster {
    let cluster = Cluster::start().with_rep("c0", "--cpu 1");
    cluster.run(&cluster.service("web", script, whole_cell()));
    cluster.put(&cluster.service("rival", IDLE, with(whole_cell(), json!({"priority": 90}))));
    cluster.wait_unplaced("rival", "insufficient_resources");
    cluster
}

fn is_updated(job: &JobStatus) -> bool {
    job.updating == 0 && job.counts.running == job.spec.count
}

#[test]
fn a_crash_does_not_give_the_room_away() {
    let cluster = contested(&format!("[ $BIDWELL_ATTEMPT = 1 ] || {IDLE}; {GATE}; exit 1"));
    cluster.open_gate();

    cluster.wait_job("web", |job| job.counts.running == 1 && job.instances[0].restarts == 1);
    assert_eq!(cluster.counts("rival").pending, 1);
}

#[test]
fn an_update_gets_the_room_of_the_copy_that_it_stops() {
    let cluster = contested(IDLE);
    cluster.put(&cluster.service("web", &format!("true; {IDLE}"), whole_cell()));

    cluster.wait_job("web", is_updated);
    assert_eq!(cluster.counts("rival").pending, 1);
}

#[test]
fn stopping_a_crash_loop_frees_its_room() {
    let cluster = contested(&format!("{GATE}; exit 1"));
    cluster.open_gate();
    cluster.wait_unplaced("web", "back_off");

    cluster.act("web", "stop");
    cluster.wait_running("rival", 1);
}

#[test]
fn the_turn_passes_to_the_index_whose_copy_is_in_the_way() {
    let cluster = Cluster::start().with_reps(2, "--cpu 1");
    let job = cluster.run(&cluster.service("web", IDLE, with(whole_cell(), json!({"count": 2}))));
    let rule = format!("cell == {}", job.instances[1].cell);

    let moved = json!({"count": 2, "resources": {"cpu": 0.5}, "constraints": [rule]});
    cluster.put(&cluster.service("web", IDLE, moved));
    cluster.wait_job("web", is_updated);
}
