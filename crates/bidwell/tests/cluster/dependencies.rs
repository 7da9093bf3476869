//! Jobs that wait for other jobs.

use serde_json::{Value, json};

use crate::harness::{Cluster, GATE, IDLE, assert_mentions, wait_until};

fn step(cluster: &Cluster, name: &str, after: Value) -> Value {
    cluster.task(name, "echo $BIDWELL_JOB >>$OUT/ran", json!({"after": after}))
}

#[track_caller]
fn assert_halted(cluster: &Cluster, name: &str, parts: &[&str]) {
    let job = cluster.wait_finished(name);
    assert_eq!(job.counts.stopped, 1);
    assert_mentions(&job.halted.unwrap().message, parts);
}

#[test]
fn steps_run_in_order_whatever_order_they_came_in() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    let last = step(&cluster, "c", json!(["b", "a"]));
    let planned = cluster.dry_run(&last).unplaced;
    cluster.put(&last);
    assert_eq!(cluster.job("c").unplaced, planned);
    assert_mentions(&planned[0].message, &["b to succeed", "no job of that name", "1 more"]);
    cluster.put(&step(&cluster, "b", json!(["a"])));
    cluster.put(&cluster.task("a", &format!("{GATE}; echo a >>$OUT/ran"), json!({"count": 2})));
    cluster.auctioneer.kill_and_restart();
    assert_mentions(&cluster.wait_unplaced("b", "after").message, &["a", "0 of its 2"]);

    cluster.open_gate();
    cluster.wait_finished("c");
    assert_eq!(cluster.lines("ran"), ["a", "a", "b", "c"]);
}

#[test]
fn a_failure_ends_the_steps_behind_it_and_a_rerun_resumes_them() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    cluster.put(&step(&cluster, "b", json!(["a"])));
    cluster.put(&step(&cluster, "c", json!(["b"])));
    cluster.put(&step(&cluster, "alarm", json!([{"job": "a", "on": "failure"}])));
    cluster.put(&step(&cluster, "tidy", json!([{"job": "alarm", "on": "end"}])));
    cluster.put(&cluster.task("a", "[ -e $OUT/gate ]", json!({})));
    cluster.wait_finished("tidy");
    cluster.auctioneer.kill_and_restart();
    assert_halted(&cluster, "b", &["waited for a to succeed"]);
    assert_halted(&cluster, "c", &["waited for b to succeed"]);

    cluster.open_gate();
    cluster.api.send("POST /v1/jobs/a/runs", &json!({"only": "failed"})).ok();
    cluster.wait_finished("c");
    assert_eq!(cluster.lines("ran"), ["alarm", "tidy", "b", "c"]);
    cluster.put(&step(&cluster, "late", json!([{"job": "a", "on": "failure"}])));
    assert_halted(&cluster, "late", &["a to fail, but that succeeded"]);
}

#[test]
fn a_success_outlasts_its_job_and_a_removal_before_the_end_is_a_failure() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    cluster.put(&step(&cluster, "both", json!(["brief", "slow"])));
    cluster.put(&step(&cluster, "orphan", json!(["endless"])));
    cluster.put(&cluster.task("slow", GATE, json!({})));
    cluster.put(&cluster.task("endless", IDLE, json!({})));
    cluster.put(&cluster.task("brief", "true", json!({"retain": "1s"})));
    cluster.remove("endless");
    wait_until(|| cluster.api.call("GET /v1/jobs/brief").status, |&status| status == 404);
    cluster.auctioneer.kill_and_restart();

    assert_halted(&cluster, "orphan", &["endless", "removed"]);
    cluster.open_gate();
    assert_eq!(cluster.wait_finished("both").counts.succeeded, 1);
}

#[test]
fn a_cycle_and_a_service_are_refused() {
    let cluster = Cluster::start();
    cluster.put(&step(&cluster, "a", json!(["other", "b"])));
    cluster.put(&step(&cluster, "b", json!(["c"])));
    cluster.put(&cluster.service("web", IDLE, json!({})));
    for (after, cause) in [("a", "c -> a -> b -> c"), ("web", "web is a service")] {
        for route in ["PUT /v1/jobs/c", "POST /v1/auctions?dry_run=true"] {
            let problem =
                cluster.api.send(route, &step(&cluster, "c", json!([after]))).problem(400);
            assert_mentions(&problem.detail, &["after", cause]);
        }
    }
}
