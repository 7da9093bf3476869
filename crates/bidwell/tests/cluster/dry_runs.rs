//! A dry run foretells the real one and changes nothing.

use bidwell_api::{AuctionResult, Placed};
use serde_json::json;

use crate::harness::{Cluster, IDLE, identities};

fn by_index(mut placed: Vec<Placed>) -> Vec<Placed> {
    placed.sort_by_key(|one| one.index);
    placed
}

#[test]
fn a_dry_run_agrees_with_the_real_auction_under_every_policy() {
    let cluster = Cluster::start().with_fleet(7, "--cpu 4");
    cluster.run(&cluster.service("tenant", IDLE, json!({"count": 4, "resources": {"cpu": 1.5}})));
    let free = || cluster.cells().into_iter().map(|cell| cell.free).collect::<Vec<_>>();

    for policy in ["spread", "pack", "classic", "first-fit"] {
        let more = json!({"count": 9, "policy": policy, "resources": {"cpu": 0.5}});
        let (job, before) = (cluster.service(policy, IDLE, more), free());
        let foreseen = by_index(cluster.dry_run(&job).placed);
        cluster.api.call(&format!("GET /v1/jobs/{policy}")).problem(404);
        assert_eq!((foreseen.len(), free()), (9, before));

        let real: AuctionResult = cluster.api.send("POST /v1/auctions", &job).json();
        assert_eq!(by_index(real.placed), foreseen, "{policy}");
        let running = cluster.wait_running(policy, 9).instances;
        assert!(running.iter().map(|one| &one.cell).eq(foreseen.iter().map(|one| &one.cell)));
    }
}

#[test]
fn a_dry_run_gives_the_real_reason_for_the_part_that_does_not_fit() {
    let cluster = Cluster::start().with_reps(2, "--simulated --cpu 4");
    let job = cluster.service("web", IDLE, json!({"count": 5, "resources": {"cpu": 3}}));

    let foreseen = cluster.dry_run(&job);
    let real: AuctionResult = cluster.api.send("POST /v1/auctions", &job).json();
    assert_eq!((foreseen.placed.len(), foreseen.unplaced[0].count), (2, 3));
    assert_eq!(real.unplaced, foreseen.unplaced);
    assert_eq!(cluster.job("web").unplaced, foreseen.unplaced);
}

#[test]
fn a_dry_run_of_a_change_counts_what_stays_and_touches_nothing() {
    let cluster = Cluster::start().with_reps(2, "--simulated");
    let before = cluster.run(&cluster.service("web", IDLE, json!({"count": 3})));
    let plan = |script, count| {
        let plan = cluster.dry_run(&cluster.service("web", script, json!({"count": count})));
        (plan.kept, plan.stopped, plan.placed.len())
    };

    assert_eq!(plan(IDLE, 5), (3, 0, 2));
    assert_eq!(plan(IDLE, 1), (1, 2, 0));
    assert_eq!(plan("another version", 3), (0, 3, 3));
    let after = cluster.job("web");
    assert_eq!((after.revision, identities(&after)), (before.revision, identities(&before)));
}
