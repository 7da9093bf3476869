//! Stop auctions leave one copy of an index.

use bidwell_api::reports::RepState;
use bidwell_api::{InstanceId, StopAuctionResult};
use serde_json::{Value, json};

use crate::harness::{Cluster, IDLE, stays, wait_until};

fn instance(job: &str, index: u32, memory: &str) -> Value {
    json!({"shape": {"job": job, "resources": {"memory": memory}}, "index": index})
}

fn set_instances(cluster: &Cluster, cell: &str, items: &[Value]) {
    cluster.rep_api(cell).send("PUT /v1/simulated-instances", &json!({"items": items})).ok();
}

/// The live copies of an index, by the rep's own account.
fn copies(cluster: &Cluster, cell: &str, job: &str, index: u32) -> Vec<InstanceId> {
    let state: RepState = cluster.rep_api(cell).call("GET /v1/state").json();
    let live = state.instances.into_iter().filter(|held| held.state.holds_resources());
    let copies = live.filter(|held| held.shape.job.as_str() == job && held.index == index);
    copies.map(|held| held.id).collect()
}

fn stop_auction(cluster: &Cluster, job: &str, index: u32) -> StopAuctionResult {
    cluster.api.send("POST /v1/auctions/stop", &json!({"job": job, "index": index})).json()
}

#[test]
fn duplicates_of_a_service_are_settled_unprompted() {
    let cluster = Cluster::start().with_reps(3, "--simulated");
    cluster.run(&cluster.service("web", IDLE, json!({"policy": "first-fit"})));
    let copy = instance("web", 0, "128MiB");
    set_instances(&cluster, "c1", &[copy.clone(), copy.clone()]);
    set_instances(&cluster, "c2", &[copy]);

    let all = || ["c0", "c1", "c2"].map(|cell| copies(&cluster, cell, "web", 0)).concat();
    let left = wait_until(all, |copies| copies.len() == 1);
    cluster.wait_job("web", |job| job.instances.iter().map(|one| one.id).eq(left.clone()));
    stays(1, left, all);
}

#[test]
fn strays_are_left_alone_until_a_stop_auction_keeps_the_copy_on_the_lighter_cell() {
    let cluster = Cluster::start().with_reps(2, "--simulated");
    let copy = instance("app", 0, "128MiB");
    set_instances(&cluster, "c0", &[copy.clone(), instance("app", 1, "8GiB")]);
    set_instances(&cluster, "c1", &[copy.clone(), copy]);
    let strays = || ["c0", "c1"].map(|cell| cluster.cell(cell).strays.len());
    wait_until(strays, |strays| *strays == [2, 2]);
    stays(1, [2, 2], strays);

    let result = stop_auction(&cluster, "app", 0);
    let kept = result.kept.unwrap();
    assert_eq!((kept.cell.as_str(), result.stopped.len()), ("c1", 2));
    let left = || ["c0", "c1"].map(|cell| copies(&cluster, cell, "app", 0));
    wait_until(left, |left| *left == [vec![], vec![kept.id]]);
    assert_eq!(copies(&cluster, "c0", "app", 1).len(), 1);
}

#[test]
fn a_stop_auction_stops_nothing_when_there_is_one_copy_or_none() {
    let cluster = Cluster::start().with_rep("c0", "--simulated");
    let only = cluster.run(&cluster.service("web", IDLE, json!({}))).instances.remove(0);

    let (one, none) = (stop_auction(&cluster, "web", 0), stop_auction(&cluster, "web", 7));
    assert!(one.stopped.is_empty() && none.stopped.is_empty() && none.kept.is_none());
    assert_eq!(one.kept.map(|kept| kept.id), Some(only.id));
    assert_eq!(copies(&cluster, "c0", "web", 0), [only.id]);
}

/// Diego's two cases about stop bids that need a rep.
#[test]
fn a_stop_bid_lists_the_copies_and_needs_one() {
    let cluster = Cluster::start().with_rep("c0", "--simulated");
    let copy = instance("app", 3, "1MiB");
    set_instances(&cluster, "c0", &[copy.clone(), copy.clone(), copy, instance("app", 4, "1MiB")]);

    let asked = json!({"items": [{"job": "app", "index": 3}, {"job": "app", "index": 5}]});
    let reply: Value = cluster.rep_api("c0").send("POST /v1/stop-bids", &asked).json();
    let held = copies(&cluster, "c0", "app", 3);
    assert_eq!((held.len(), &reply["items"][0]["accepted"]["copies"]), (3, &json!(held)));
    assert_eq!(reply["items"][1]["refused"]["reason"], "not_running_that_instance");
}
