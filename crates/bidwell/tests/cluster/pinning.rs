//! Instances that stay with their data.

use bidwell_api::{CellState, Counts};
use serde_json::{Value, json};

use crate::harness::{Cluster, IDLE, assert_mentions, identities, stays, wait_until, with};

/// Appends to a file in its volume, and notes how long that is. It fails if a copy holds the lock.
fn db(cluster: &Cluster, name: &str, more: Value) -> Value {
    let script = format!(
        "exec 9> data/lock; flock -n 9 || echo >> $OUT/doubled; echo >> data/starts; \
         echo $BIDWELL_CELL $(wc -l < data/starts) >> $OUT/starts; {IDLE}"
    );
    cluster.service(name, &script, with(json!({"volumes": {"data": "data"}}), more))
}

fn wait_starts(cluster: &Cluster, count: usize) -> Vec<String> {
    let starts = wait_until(|| cluster.lines("starts"), |starts| starts.len() >= count);
    assert_eq!(cluster.lines("doubled").len(), 0);
    starts
}

#[test]
fn a_volume_keeps_its_job_on_its_cell_and_outlives_it() {
    let mut cluster = Cluster::start().with_rep("c1", "");
    cluster.run(&db(&cluster, "db", json!({})));
    wait_starts(&cluster, 1);
    cluster = cluster.with_rep("c0", "");
    cluster.run(&db(&cluster, "db", json!({"stop_grace": "5s"})));
    wait_starts(&cluster, 2);
    cluster.api.send("PUT /v1/jobs/rival", &db(&cluster, "rival", json!({}))).problem(409);
    assert_mentions(&cluster.cli_error(&["volumes", "rm", "data"]), &["db uses"]);

    cluster.remove("db");
    cluster.wait_empty();
    cluster.auctioneer.kill_and_restart();
    let heir = db(&cluster, "heir", json!({}));
    wait_until(|| cluster.api.send("PUT /v1/jobs/heir", &heir).status, |status| *status == 200);
    assert_eq!(wait_starts(&cluster, 3), ["c1 1", "c1 2", "c1 3"]);
    assert_mentions(&cluster.cli(&["volumes"]), &["data", "c1", "heir"]);

    cluster.remove("heir");
    wait_until(|| cluster.api.call("DELETE /v1/volumes/data").status, |status| *status == 200);
    cluster.put(&db(&cluster, "db", json!({"constraints": ["cell == c1"]})));
    assert_eq!(wait_starts(&cluster, 4)[3], "c1 1");
}

#[test]
fn a_pinned_instance_is_replaced_only_once_its_silent_cell_is_removed() {
    let mut cluster = Cluster::start_with("--cell-timeout 2s").with_rep("c0", "");
    let before = cluster.run(&db(&cluster, "db", json!({})));
    cluster = cluster.with_rep("c1", "");
    cluster.rep("c0").pause();
    assert_mentions(&cluster.wait_unplaced("db", "pinned").message, &["c0", "silent"]);
    stays(1, Counts { pending: 1, ..Counts::default() }, || cluster.counts("db"));
    cluster.rep("c0").resume();
    assert_eq!(identities(&cluster.wait_running("db", 1)), identities(&before));

    cluster.rep("c0").kill();
    cluster.wait_cell("c0", CellState::Suspect);
    assert_mentions(
        &cluster.cli_error(&["cells", "rm", "c0"]),
        &["volume data", "--abandon-volumes"],
    );
    cluster.cli(&["cells", "rm", "c0", "--abandon-volumes"]);
    assert_eq!(wait_starts(&cluster, 2), ["c0 1", "c1 1"]);
}

#[test]
fn a_reader_waits_for_the_volume_and_then_joins_it() {
    let cluster = Cluster::start().with_reps(3, "");
    let reads = json!({"volumes": {"data": {"path": "data", "read_only": true}}});
    let backup = cluster.task("backup", "true", reads);
    cluster.put(&backup);
    cluster.wait_unplaced("backup", "no_volume");
    assert_eq!(cluster.dry_run(&backup).unplaced[0].reason, "no_volume");

    cluster.run(&db(&cluster, "db", json!({"constraints": ["cell == c2"]})));
    assert_eq!(cluster.wait_finished("backup").instances[0].cell.as_str(), "c2");
}

#[test]
fn a_volume_whose_job_never_started_is_not_tied_to_that_cell() {
    let cluster = Cluster::start().with_reps(2, "");
    let broken =
        json!({"kind": "task", "command": ["/no/such/program"], "constraints": ["cell == c0"]});
    cluster.finish(&db(&cluster, "db", broken));
    cluster.put(&db(&cluster, "db", json!({"kind": "task", "constraints": ["cell == c1"]})));
    assert_eq!(wait_starts(&cluster, 1), ["c1 1"]);
}
