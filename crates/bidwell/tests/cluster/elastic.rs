//! Services that a percentage sizes.

use bidwell_api::{CellState, JobStatus};
use bidwell_core::SizeCause;
use serde_json::{Value, json};

use crate::harness::{Cluster, IDLE, assert_mentions, identities, stays, wait_until, with};

fn elastic(name: &str, percent: u32, more: Value) -> Value {
    with(json!({"name": name, "command": ["idle"], "percent": percent}), more)
}

fn cause(job: &JobStatus) -> SizeCause {
    job.sizing.as_ref().unwrap().cause
}

#[test]
fn sizes_follow_jobs_and_cells_and_restart_nothing() {
    let cluster = Cluster::start().with_reps(2, "--simulated --slots 5");
    cluster.put(&elastic("a", 70, json!({"min": 2})));
    let first = identities(&cluster.wait_running("a", 7));
    cluster.put(&elastic("b", 30, json!({"max": 4})));
    cluster.wait_running("b", 3);
    cluster.put(&elastic("c", 20, json!({})));
    assert_mentions(&cluster.cli(&["why", "c"]), &["Elastic, at 0", "pass 100", "a (70%)"]);

    let cluster = cluster.with_rep("big", "--simulated --slots 10");
    let grown = cluster.wait_running("a", 16);
    assert_eq!(
        (identities(&grown)[..7].to_vec(), cause(&grown)),
        (first.clone(), SizeCause::Spares)
    );
    assert_eq!(cause(&cluster.wait_running("b", 4)), SizeCause::Maximum);
    assert_mentions(&cluster.cli(&["status", "a"]), &["could hold 20", "70% is 14", "2 more"]);

    let plan = cluster.dry_run(&elastic("b", 30, json!({})));
    assert_eq!((plan.sizing.unwrap().count, plan.placed.len(), plan.kept), (6, 2, 4));
    assert_eq!(json!(plan.resized), json!([{"job": "a", "from": 16, "to": 14}]));

    cluster.act("b", "stop");
    assert_eq!(identities(&cluster.wait_running("a", 14))[..7], first);
    cluster.wait_running("c", 4);
    cluster.api.call("POST /v1/cells/big/drain").ok();
    cluster.wait_cell("big", CellState::Drained);
    assert_eq!(identities(&cluster.wait_running("a", 7)), first);
    assert_mentions(&cluster.cli(&["events", "a"]), &["resized", "from 14 to 7"]);
}

#[test]
fn a_percentage_is_of_the_room_for_the_jobs_own_instances() {
    let cluster = Cluster::start().with_rep("s", "--simulated --cpu 2 --attr disk=ssd");
    let cluster = cluster.with_rep("l", "--simulated --cpu 8");
    let cpus = |cpu: u32| json!({"resources": {"cpu": cpu}});
    cluster.put(&elastic("large", 50, cpus(2)));
    cluster.wait_running("large", 2);
    cluster.put(&elastic("small", 50, cpus(1)));
    cluster.wait_running("small", 5);
    assert_eq!(cluster.job("large").count, 2);

    let size =
        |more: Value| cluster.dry_run(&elastic("small", 50, with(cpus(1), more))).sizing.unwrap();
    let confined = size(json!({"constraints": ["disk == ssd"]}));
    assert_eq!((confined.count, confined.cause), (2, SizeCause::Constraints));
    assert_eq!(size(json!({"max_per_cell": 1})).count, 1);
    assert_mentions(&size(json!({"min": 6})).message, &["50% is 5", "below its `min` of 6"]);
}

#[test]
fn restarts_resize_nothing_and_a_lost_cell_stays_uncounted() {
    let mut cluster = Cluster::start_with("--cell-timeout 3s").with_reps(2, "--slots 2");
    let script = format!("echo $BIDWELL_COUNT >> $OUT/counts; {IDLE}");
    cluster.put(&cluster.service("web", &script, json!({"percent": 50})));
    let before = identities(&cluster.wait_running("web", 2));
    assert_eq!(wait_until(|| cluster.lines("counts"), |it| it.len() == 2), ["2", "2"]);
    let mut cluster = {
        cluster.rep("c0").kill_and_restart();
        cluster
    }
    .with_rep("gone", "--simulated --slots 2");
    cluster.wait_running("web", 3);
    cluster.rep("gone").kill();
    assert_eq!(identities(&cluster.wait_running("web", 2)), before);
    cluster.wait_job("web", |job| job.count == 2);

    // A change is stored after all that came before it.
    cluster.put(&elastic("idle", 0, json!({})));
    cluster.auctioneer.kill_and_restart();
    stays(2, (2, before), || (cluster.job("web").count, identities(&cluster.job("web"))));
}

#[test]
fn bad_sizes_are_refused() {
    let cluster = Cluster::start();
    for (more, message) in [
        (json!({"percent": 120}), "percent: \"120\" is out of range"),
        (json!({"min": 3, "max": 2}), "min: the minimum, 3, is above"),
        (json!({"count": 3}), "count: does not apply"),
        (json!({"kind": "task"}), "percent: applies only to services"),
        (json!({"percent": null, "max": 2}), "max: applies only with `percent`"),
    ] {
        let reply = cluster.api.send("PUT /v1/jobs/a", &elastic("a", 50, more));
        assert_mentions(&reply.problem(400).detail, &[message]);
    }
    cluster.put(&elastic("a", 50, json!({})));
    let reply = cluster.api.send("POST /v1/jobs/a/scale", &json!({"count": 1}));
    assert_mentions(&reply.problem(409).detail, &["`percent`"]);
}

#[test]
fn a_job_that_cannot_run_claims_nothing() {
    let cluster = Cluster::start().with_reps(2, "--simulated --cpu 10 --slots 10");
    cluster.put(&elastic("a", 70, json!({})));
    cluster.put(&elastic("b", 30, json!({})));
    for more in [
        json!({"resources": {"cpu": 100}}),
        json!({"constraints": ["disk == tape"]}),
        json!({"min": 19}),
        json!({"min": 21}),
        json!({"max": 0}),
    ] {
        cluster.put(&elastic("c", 90, more.clone()));
        assert_eq!(["a", "b", "c"].map(|name| cluster.job(name).count), [14, 6, 0], "{more}");
    }
}

#[test]
fn a_team_claims_within_its_quota_and_leaves_others_running() {
    let cluster = Cluster::start().with_reps(2, "--simulated --cpu 10 --slots 10");
    let set = |name: &str, team: Value| {
        cluster.api.send(&format!("PUT /v1/teams/{name}"), &team).ok();
    };
    let put = |team: &str, percent: u32, more: Value| {
        let job = with(json!({"team": team, "resources": {"cpu": 1}}), more);
        cluster.put(&elastic(team, percent, job));
    };
    let sizes = || ["a", "b"].map(|name| cluster.job(name).count);
    set("a", json!({"percent": 70}));
    set("b", json!({"percent": 30, "quota": {"cpu": 2}}));
    put("a", 70, json!({"min": 2}));
    let before = identities(&cluster.wait_running("a", 14));
    put("b", 80, json!({"priority": 1}));
    assert_eq!(cause(&cluster.wait_running("b", 2)), SizeCause::Quota);
    assert_eq!(sizes(), [14, 2]);

    set("b", json!({"percent": 30}));
    assert_eq!(cause(&cluster.wait_running("b", 6)), SizeCause::Teams);
    assert_eq!(identities(&cluster.job("a")), before);

    put("a", 90, json!({"min": 17}));
    assert_eq!(sizes(), [17, 3]);

    // Both want the same cell, and the larger claim would take all of it.
    put("a", 10, json!({"min": 2, "constraints": ["cell == c0"]}));
    put("b", 80, json!({"constraints": ["cell == c0"]}));
    assert_eq!(sizes(), [2, 8]);
}
