use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{Cluster, GATE, wait_until};

/// Starts a task that holds a secret file until the gate opens. Returns where the file really is.
fn hold_secret(cluster: &Cluster) -> PathBuf {
    cluster.api.send("PUT /v1/secrets/key", &json!({"value": "open sesame"})).ok();
    let look = "cat tls/key; echo; stat -Lc '%a %u' tls/key; id -u; readlink tls/key";
    let script = format!("({look}) >$OUT/seen; {GATE}");
    cluster.put(&cluster.task("t", &script, json!({"secrets": {"files": {"tls/key": "key"}}})));
    let seen = wait_until(|| cluster.lines("seen"), |lines| lines.len() == 4);
    assert_eq!(seen[..2], ["open sesame".into(), format!("400 {}", seen[2])]);
    assert!(seen[3].starts_with("/dev/shm/"), "{seen:?}");
    seen[3].clone().into()
}

#[test]
fn a_secret_file_outlives_the_rep_but_not_its_instance() {
    let mut cluster = Cluster::start().with_rep("a", "");
    let file = hold_secret(&cluster);
    cluster.rep("a").kill_and_restart();
    cluster.finish(&cluster.task("other", "true", json!({"files": {"a": ""}})));
    cluster.rep("a").kill();
    assert!(file.exists());
    cluster.open_gate();
    wait_until(|| file.parent().unwrap().exists(), |exists| !exists);
}

#[test]
fn the_next_rep_removes_what_a_killed_supervisor_left() {
    let mut cluster = Cluster::start().with_rep("a", "");
    let file = hold_secret(&cluster);
    let pid = cluster.wait_running("t", 1).instances[0].pid.unwrap();
    cluster.rep("a").kill();
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap();
    kill_process(Pid::from_raw(parent.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    cluster.rep("a").start_again();
    wait_until(|| file.parent().unwrap().exists(), |exists| !exists);
}
