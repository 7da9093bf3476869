//! Updates, canaries and rollbacks.

use bidwell_api::{CellState, Event, EventKind, JobStatus, Page, RolloutState, VersionStatus};
use serde_json::{Value, json};

use crate::harness::{
    Cluster, GATE, IDLE, assert_mentions, identities, stays, tally, wait_until, with,
};

/// Version `number` of a service. Its update has no pauses, unless `more` says otherwise.
fn web(cluster: &Cluster, number: u32, more: Value) -> Value {
    let quick = json!({"count": 4, "update": {"min_ready": "0s"}});
    cluster.service("web", &format!("{IDLE} # {number}"), with(quick, more))
}

fn wait_rollout(cluster: &Cluster, state: RolloutState) -> JobStatus {
    cluster.wait_job("web", |job| job.rollout.as_ref().is_some_and(|it| it.state == state))
}

/// Waits for the end of an update, in which `least` instances must always be ready.
fn wait_updated(cluster: &Cluster, count: u32, least: u32) -> JobStatus {
    cluster.wait_job("web", |job| {
        assert!(job.ready >= least, "{job:?}");
        job.updating == 0
    });
    cluster.wait_running("web", count)
}

fn versions(cluster: &Cluster) -> Vec<VersionStatus> {
    cluster.api.call("GET /v1/jobs/web/versions").json::<Page<_>>().items
}

#[test]
fn zones_stay_level_through_many_updates_beside_other_work() {
    let cluster = Cluster::start().with_fleet(2, "--zones 2 --cpu 4");
    let other = json!({"count": 4, "resources": {"cpu": 0.5}, "constraints": ["zone == z0"]});
    cluster.run(&cluster.service("other", IDLE, other));
    for number in 0..=20 {
        cluster.put(&web(&cluster, number, json!({"resources": {"cpu": 0.5}})));
        let job = cluster.wait_running("web", 4);
        let zones = tally(job.instances.iter().map(|one| one.zone.as_str()));
        assert_eq!(zones, [("z0", 2), ("z1", 2)].into(), "after update {number}");
    }
    assert_eq!(
        versions(&cluster).iter().map(|it| it.version).collect::<Vec<_>>(),
        Vec::from_iter((11..=21).rev())
    );
}

#[test]
fn indexes_settle_when_version_and_count_change_and_a_cell_is_lost_midway() {
    for (before, after) in [(4, 7), (7, 4)] {
        let mut cluster = Cluster::start_with("--cell-timeout 2s").with_reps(3, "--simulated");
        cluster.run(&web(&cluster, 1, json!({"count": before})));
        cluster.put(&web(&cluster, 2, json!({"count": after, "update": {"min_ready": "300ms"}})));
        cluster.wait_job("web", |job| job.instances.iter().any(|one| !one.outdated));
        cluster.rep("c1").kill();
        cluster.wait_cell("c1", CellState::Suspect);

        let job = cluster.wait_running("web", after);
        assert_eq!(
            job.instances.iter().map(|one| one.index).collect::<Vec<_>>(),
            Vec::from_iter(0..after)
        );
        assert!(job.instances.iter().all(|one| one.cell.as_str() != "c1"));
    }
}

#[test]
fn one_instance_a_cell_is_updated_one_at_a_time() {
    let cluster = Cluster::start().with_reps(3, "");
    let apart =
        json!({"count": 3, "max_per_cell": 1, "update": {"parallel": 3, "min_ready": "200ms"}});
    cluster.run(&web(&cluster, 1, apart.clone()));
    cluster.put(&web(&cluster, 2, apart));

    let job = wait_updated(&cluster, 3, 2);
    assert_eq!(tally(job.instances.iter().map(|one| &one.cell)).len(), 3);
}

#[test]
fn a_budget_of_none_stops_nothing_and_says_so() {
    let cluster = Cluster::start().with_reps(2, "--simulated");
    let strict = json!({"count": 2, "max_per_cell": 1, "max_unavailable": 0});
    let before = cluster.run(&web(&cluster, 1, strict.clone()));
    cluster.put(&web(&cluster, 2, strict));

    assert_mentions(
        &cluster.wait_unplaced("web", "disruption_budget").message,
        &["max_unavailable"],
    );
    assert_eq!(identities(&cluster.job("web")), identities(&before));
    let cluster = cluster.with_rep("spare", "--simulated");
    wait_updated(&cluster, 2, 2);
}

#[test]
fn a_version_that_fails_is_rolled_back_and_the_old_copies_never_stop() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    let before = cluster.run(&web(&cluster, 1, json!({})));
    let unready = json!({"health": {"command": ["false"]}, "update": {"deadline": "500ms"}});
    for (more, cause) in [
        (json!({"command": ["false"], "update": {}}), "exited with code 1"),
        (json!({"command": ["/no/such/program"]}), "could not start"),
        (unready, "not ready within"),
    ] {
        let asked = cluster.put(&web(&cluster, 2, more));
        let job = cluster.wait_job("web", |job| job.revision > asked.revision);

        assert_mentions(&job.rollout.unwrap().message, &["rolled back", cause]);
        assert_eq!(job.spec, before.spec);
        assert_eq!(identities(&cluster.wait_running("web", 4)), identities(&before));
    }
    cluster.auctioneer.terminate();
    cluster.auctioneer.start_again();
    let failed: Vec<_> = versions(&cluster).iter().map(|it| it.failure.is_some()).collect();
    assert_eq!(failed, [false, true, false, true, false, true, false]);
    let events = cluster.api.call("GET /v1/jobs/web/events").json::<Page<Event>>().items;
    assert_eq!(events.iter().filter(|it| it.kind == EventKind::UpdateFailed).count(), 3);
    assert_mentions(
        &cluster.cli(&["events", "web"]),
        &["created", "started", "exited with code 1"],
    );
    assert_mentions(&cluster.cli(&["versions", "web"]), &["failed", "command:", "current"]);
}

#[test]
fn a_lone_copy_that_must_stop_first_comes_back_as_it_was() {
    let cluster = Cluster::start().with_rep("c0", "");
    let before = cluster.run(&web(&cluster, 1, json!({"count": 1, "pinned": true})));
    cluster.put(&web(
        &cluster,
        2,
        json!({"count": 1, "pinned": true, "command": ["false"], "update": {}}),
    ));
    wait_rollout(&cluster, RolloutState::RolledBack);
    let serving = cluster.wait_running("web", 1);
    assert_eq!(serving.spec, before.spec);

    cluster.put(&web(
        &cluster,
        3,
        json!({"count": 1, "pinned": true, "resources": {"memory": "1TiB"}}),
    ));
    assert_mentions(
        &cluster.wait_unplaced("web", "insufficient_resources").message,
        &["keeps running", "memory"],
    );
    assert_eq!(identities(&cluster.job("web")), identities(&serving));
}

#[test]
fn canaries_wait_for_promotion_across_a_restart_and_the_rest_stay_old() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    cluster.run(&web(&cluster, 1, json!({})));
    cluster.api.call("POST /v1/jobs/web/promote").problem(409);
    cluster.put(&web(&cluster, 2, json!({"count": 5, "update": {"canary": 1, "min_ready": "0s"}})));
    wait_rollout(&cluster, RolloutState::AwaitingPromotion);
    let outdated =
        |job: JobStatus| job.instances.iter().map(|one| one.outdated).collect::<Vec<_>>();
    let held = [false, true, true, true, true];
    let victim = cluster.wait_job("web", |job| job.ready == 5).instances[2].id;

    cluster.rep_api("c0").send("POST /v1/stop", &json!({"items": [{"id": victim}]})).ok();
    let job = cluster.wait_job("web", |job| job.ready == 5 && job.instances[2].id != victim);
    assert_eq!(outdated(job), held);
    cluster.auctioneer.kill_and_restart();
    wait_rollout(&cluster, RolloutState::AwaitingPromotion);
    stays(1, held.to_vec(), || outdated(cluster.job("web")));

    cluster.cli(&["promote", "web"]);
    assert_eq!(outdated(cluster.job("web")), [false; 5]);
}

#[test]
fn canaries_are_promoted_after_their_time_or_undone_without_a_restart() {
    let cluster = Cluster::start().with_rep("c0", "--simulated");
    let before = cluster.run(&web(&cluster, 1, json!({})));
    cluster.put(&web(&cluster, 2, json!({"update": {"canary": 1, "min_ready": "0s"}})));
    wait_rollout(&cluster, RolloutState::AwaitingPromotion);
    cluster.act("web", "rollback");
    assert_eq!(identities(&cluster.wait_running("web", 4))[1..], identities(&before)[1..]);

    cluster.put(&web(
        &cluster,
        3,
        json!({"update": {"canary": 2, "promote_after": "300ms", "min_ready": "0s"}}),
    ));
    wait_updated(&cluster, 4, 4);
}

#[test]
fn a_rollback_restores_a_version_and_keeps_a_scaled_count() {
    let cluster = Cluster::start().with_rep("c0", "--simulated");
    let first = cluster.run(&web(&cluster, 1, json!({})));
    assert_mentions(&cluster.cli_error(&["rollback", "web"]), &["no earlier version"]);
    let second = cluster.run(&web(&cluster, 2, json!({"count": 3})));
    cluster.act("web", "rollback");
    assert_eq!(wait_updated(&cluster, 4, 3).spec, first.spec);

    cluster.scale("web", 2);
    assert_mentions(&cluster.cli_error(&["rollback", "web", "9"]), &["no version 9", "1 to 3"]);
    cluster.cli(&["rollback", "web", "2"]);
    let job = cluster.job("web");
    assert_eq!((&job.spec.command, job.spec.count, job.version), (&second.spec.command, 2, 4));
}

#[test]
fn the_command_line_shows_a_difference_and_reports_a_rollback() {
    let cluster = Cluster::start().with_rep("c0", "");
    cluster.run(&web(&cluster, 1, json!({})));
    let file = cluster.out().join("web.json");
    let save = |more| std::fs::write(&file, web(&cluster, 1, more).to_string()).unwrap();
    let file = file.to_str().unwrap();

    save(json!({"count": 5}));
    assert_mentions(&cluster.cli(&["plan", file]), &["count: 4 → 5", "No instance would restart"]);
    save(json!({"command": ["false"], "update": {}}));
    assert_mentions(&cluster.cli(&["plan", file]), &["command: ", "4 instances would be replaced"]);
    assert_mentions(&cluster.cli_error(&["run", file]), &["rolled back", "exited with code 1"]);
}

#[test]
fn an_instance_leaves_discovery_before_it_is_signalled() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    let script = "trap 'echo >> $OUT/signalled; exit' TERM; echo >> $OUT/up; sleep 600 & wait";
    cluster.run(&cluster.service("web", script, json!({"shutdown_delay": "4s"})));
    wait_until(|| cluster.lines("up").len(), |up| *up == 1);
    let asked = std::time::Instant::now();
    cluster.act("web", "stop");

    assert_eq!(cluster.api.call("GET /v1/discovery/web").json::<Value>()["items"], json!([]));
    cluster.auctioneer.terminate();
    cluster.auctioneer.start_again();
    wait_until(|| cluster.lines("signalled").len(), |signals| *signals == 1);
    assert!(asked.elapsed().as_millis() >= 3990);
}

#[test]
fn a_rollback_goes_ahead_though_another_job_has_taken_an_old_route() {
    let cluster = Cluster::start().with_rep("c0", "");
    let routed = |team: &str, router: &str| {
        let rule = format!("traefik.http.routers.{router}.rule=Host(`{router}.test`)");
        json!({"team": team, "ports": {"http": "any"}, "tags": ["traefik.enable=true", rule]})
    };
    let before = cluster.run(&web(&cluster, 1, routed("shop", "old")));
    let doomed =
        json!({"command": ["sh", "-c", format!("{GATE}; false")], "health": {"tcp": true}});
    cluster.put(&web(&cluster, 2, with(routed("shop", "new"), doomed)));
    cluster.put(&cluster.service("other", IDLE, routed("ads", "old")));
    cluster.open_gate();

    let job = wait_rollout(&cluster, RolloutState::RolledBack);
    assert_eq!(job.spec.command, before.spec.command);
    assert_mentions(&job.spec.tags[1], &["new.test"]);
}

#[test]
fn zones_stay_level_when_one_has_no_room_to_spare() {
    let cluster = Cluster::start().with_fleet(3, "--zones 3 --cpu 4");
    let other = json!({"resources": {"cpu": 1}, "constraints": ["zone == z2"]});
    cluster.run(&cluster.service("other", IDLE, other));
    for (number, count) in [3, 9, 9, 9, 6, 9, 9].into_iter().enumerate() {
        cluster.put(&web(
            &cluster,
            number as u32,
            json!({"count": count, "resources": {"cpu": 1}}),
        ));
        let job = cluster.wait_running("web", count);
        let zones = tally(job.instances.iter().map(|one| one.zone.as_str()));
        assert_eq!(Vec::from_iter(zones.into_values()), [count as usize / 3; 3], "update {number}");
    }
}

#[test]
fn an_index_that_loses_its_only_cell_midway_does_not_hold_up_the_others() {
    let mut cluster = Cluster::start_with("--cell-timeout 2s").with_reps(3, "--simulated");
    let apart = json!({"count": 3, "max_per_cell": 1, "update": {"min_ready": "3s"}});
    cluster.run(&web(&cluster, 1, apart.clone()));
    cluster.put(&web(&cluster, 2, apart));
    let job = cluster.wait_job("web", |job| job.instances.iter().any(|one| !one.outdated));
    cluster.rep(&job.instances.iter().find(|one| !one.outdated).unwrap().cell).kill();

    cluster.wait_job("web", |job| {
        let serving = job.instances.iter().filter(|one| one.ready && !one.outdated);
        serving.count() == 2 && job.counts.pending == 1
    });
}

#[test]
fn copies_that_started_just_before_a_crash_of_the_auctioneer_are_still_protected() {
    let mut cluster = Cluster::start().with_reps(2, "");
    let before = cluster.run(&web(&cluster, 1, json!({"count": 2, "max_per_cell": 2})));
    cluster.rep("c0").pause();
    cluster.rep("c1").pause();
    cluster.auctioneer.kill_and_restart();
    cluster.put(&web(&cluster, 2, json!({"count": 2, "command": ["/no/such/program"]})));
    cluster.rep("c0").resume();
    cluster.rep("c1").resume();

    wait_rollout(&cluster, RolloutState::RolledBack);
    assert_eq!(identities(&cluster.wait_running("web", 2)), identities(&before));
}

#[test]
fn an_old_copy_that_awaits_its_signal_takes_over_from_a_new_one_that_fails() {
    let cluster = Cluster::start().with_rep("c0", "");
    let patient = json!({"count": 1, "shutdown_delay": "5m"});
    let before = cluster.run(&web(&cluster, 1, patient.clone()));
    cluster.put(&web(&cluster, 2, with(patient, json!({"command": ["sh", "-c", GATE]}))));
    cluster.wait_job("web", |job| job.counts.stopping == 1);
    cluster.open_gate();

    wait_rollout(&cluster, RolloutState::RolledBack);
    assert_eq!(identities(&cluster.wait_running("web", 1)), identities(&before));
}

#[test]
fn a_version_must_pass_its_check_more_than_once() {
    let cluster = Cluster::start().with_rep("c0", "");
    let checked = |command: &str| {
        let health = json!({"command": ["sh", "-c", command], "interval": "1s"});
        json!({"count": 2, "health": health, "update": {"deadline": "2s"}})
    };
    cluster.put(&web(&cluster, 1, checked("true")));
    let before = cluster.wait_job("web", |job| job.ready == 2);
    cluster.put(&web(&cluster, 2, checked("mkdir once")));

    wait_rollout(&cluster, RolloutState::RolledBack);
    assert_eq!(identities(&cluster.wait_running("web", 2)), identities(&before));
}

#[test]
fn old_copies_stay_routed_when_an_update_renames_their_port() {
    let cluster = Cluster::start().with_rep("c0", "");
    let first = json!({"count": 1, "ports": {"http": "any"}, "tags": ["traefik.enable=true"]});
    let port = cluster.run(&web(&cluster, 1, first)).instances[0].ports["http"];
    let tags = ["traefik.enable=true", "traefik.http.services.web.loadbalancer.server.port=site"];
    let ports = json!({"site": "any", "metrics": "any"});
    let health = json!({"command": ["false"]});
    cluster.put(&web(
        &cluster,
        2,
        json!({"count": 1, "ports": ports, "tags": tags, "health": health}),
    ));

    assert_mentions(&cluster.api.call("GET /v1/traefik").ok(), &[&format!(":{port}")]);
}

#[test]
fn a_bad_artifact_stops_no_copy_that_is_unready_for_the_moment() {
    let cluster = Cluster::start().with_rep("c0", "");
    let health = json!({"command": ["sh", "-c", "! test -e $OUT/gate"], "interval": "100ms"});
    let pinned = json!({"count": 1, "pinned": true, "health": health});
    cluster.put(&web(&cluster, 1, pinned.clone()));
    let before = cluster.wait_job("web", |job| job.ready == 1);
    cluster.open_gate();
    cluster.wait_job("web", |job| job.ready == 0);
    let missing = json!({"url": format!("{}/none.tgz", cluster.api.url), "checksum": format!("sha256:{:064}", 0)});
    cluster.put(&web(&cluster, 2, with(pinned, json!({"artifacts": [missing]}))));

    let job = wait_rollout(&cluster, RolloutState::RolledBack);
    assert_mentions(&job.rollout.as_ref().unwrap().message, &["cannot fetch", "artifacts[0]"]);
    assert_eq!(identities(&job), identities(&before));
}

#[test]
fn a_version_that_cannot_start_is_rolled_back_though_the_other_cells_are_full() {
    let cluster = Cluster::start().with_rep("full", "--slots 1");
    cluster.run(&cluster.service("other", IDLE, json!({})));
    let cluster = cluster.with_rep("c0", "");
    cluster.run(&web(&cluster, 1, json!({})));
    cluster.put(&web(&cluster, 2, json!({"command": ["/no/such/program"]})));
    wait_rollout(&cluster, RolloutState::RolledBack);
}
