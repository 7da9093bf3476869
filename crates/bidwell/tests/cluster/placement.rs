//! Where instances go, and which of them stay.

use std::collections::BTreeMap;
use std::thread;
use std::time::Instant;

use bidwell_api::JobStatus;
use serde_json::{Value, json};

use crate::harness::{Cluster, IDLE, assert_mentions, identities, tally, wait_until};

fn per_zone(job: &JobStatus) -> Vec<usize> {
    tally(job.instances.iter().map(|one| &one.zone)).into_values().collect()
}

fn cells_of(job: &JobStatus) -> Vec<&str> {
    job.instances.iter().map(|one| one.cell.as_str()).collect()
}

/// An unoptimised build cannot serve 5,000 cells; `scripts/bench --only racks` has that size.
#[test]
fn spreading_over_100_racks_is_level_and_takes_at_most_three_times_as_long() {
    const COUNT: u32 = 2000;
    // Racks of three and of two cells, so that levelling cells does not level racks by chance.
    let cluster = Cluster::start().with_fleet(250, "--racks 100");
    let cells = cluster.cells().into_iter();
    let racks: BTreeMap<_, _> =
        cells.map(|cell| (cell.name, cell.attributes["rack"].clone())).collect();
    let place = |name: String, spread_by: Option<&str>| {
        let began = Instant::now();
        cluster.put(&cluster.service(&name, IDLE, json!({"count": COUNT, "spread_by": spread_by})));
        wait_until(|| cluster.counts(&name).running, |&running| running == COUNT);
        let took = began.elapsed();
        let per_rack = tally(cluster.history(&name).iter().map(|one| &racks[&one.cell]));
        let is_level = per_rack.len() == 100 && per_rack.values().all(|&count| count == 20);
        assert_eq!(is_level, spread_by.is_some(), "{per_rack:?}");
        took
    };

    // A neighbour's load can slow any one pair.
    let mut pairs = (0..3).map(|pair| {
        (place(format!("plain{pair}"), None), place(format!("spread{pair}"), Some("rack")))
    });
    assert!(pairs.any(|(plain, spread)| spread <= 3 * plain));
}

#[test]
fn scaling_down_leaves_zones_level_and_restarts_no_survivor() {
    let cluster = Cluster::start().with_fleet(6, "--zones 3");
    let before = cluster.run(&cluster.service("web", IDLE, json!({"count": 10})));
    assert_eq!(tally(per_zone(&before)), [(3, 2), (4, 1)].into());

    let after = cluster.scale("web", 3);
    assert_eq!(per_zone(&after), [1, 1, 1]);
    assert_eq!(identities(&after), identities(&before)[..3]);
}

/// Both jobs pack, so only the rule keeps them apart.
fn avoider_and_avoided(cluster: &Cluster) -> [Value; 2] {
    [
        cluster.service("a", IDLE, json!({"policy": "pack", "avoid": ["b"]})),
        cluster.service("b", IDLE, json!({"policy": "pack"})),
    ]
}

fn clear(cluster: &Cluster) {
    ["a", "b"].into_iter().for_each(|name| cluster.remove(name));
    cluster.wait_empty();
}

#[test]
fn a_job_and_one_that_it_avoids_never_share_a_cell_in_any_order() {
    let cluster = Cluster::start().with_reps(2, "--simulated");
    let [a, b] = avoider_and_avoided(&cluster);
    for (first, second) in [(&a, &b), (&b, &a)] {
        assert_ne!(cells_of(&cluster.run(first)), cells_of(&cluster.run(second)));
        clear(&cluster);
    }
    for _ in 0..10 {
        thread::scope(|scope| {
            let [a, b] = [&a, &b].map(|job| scope.spawn(|| cluster.run(job)));
            assert_ne!(cells_of(&a.join().unwrap()), cells_of(&b.join().unwrap()));
        });
        clear(&cluster);
    }
}

#[test]
fn on_one_cell_the_second_of_two_such_jobs_waits_and_names_the_rule() {
    let cluster = Cluster::start().with_rep("c0", "--simulated");
    let [a, b] = avoider_and_avoided(&cluster);
    for (first, second) in [(&a, &b), (&b, &a)] {
        let first = cluster.run(first).name;
        let second = cluster.put(second).name;
        let why = cluster.wait_unplaced(second.as_str(), "avoid");
        assert_mentions(&why.message, &["`avoid`", "a may not share a cell with b"]);

        cluster.remove(first.as_str());
        cluster.wait_running(second.as_str(), 1);
        cluster.remove(second.as_str());
        cluster.wait_empty();
    }
}

#[test]
fn a_constrained_job_waits_until_a_cell_that_suits_it_joins() {
    let cluster = Cluster::start();
    let rules = json!({"constraints": ["disk == ssd", "firmware >= 5.10"]});
    cluster.put(&cluster.service("db", IDLE, rules));
    cluster.wait_unplaced("db", "no_cells");

    let cluster = cluster.with_rep("old", "--simulated --attr disk=ssd --attr firmware=5.9");
    let why = cluster.wait_unplaced("db", "constraint");
    assert_mentions(&why.message, &["old", "firmware >= 5.10", "5.9"]);
    assert!(why.never_fits);

    let cluster = cluster.with_rep("new", "--simulated --attr disk=ssd --attr firmware=5.15");
    assert_eq!(cells_of(&cluster.wait_running("db", 1)), ["new"]);
}

#[test]
fn max_per_cell_holds_back_what_would_break_it() {
    let cluster = Cluster::start().with_reps(2, "--simulated");
    let capped = json!({"count": 5, "max_per_cell": 2, "policy": "pack"});
    cluster.put(&cluster.service("web", IDLE, capped));

    assert_eq!(cluster.wait_unplaced("web", "max_per_cell").count, 1);
    let job = cluster.wait_job("web", |job| job.counts.running == 4);
    assert_eq!(tally(cells_of(&job)), [("c0", 2), ("c1", 2)].into());
}

#[test]
fn freed_room_goes_to_the_highest_priority_then_the_longest_waiting() {
    let cluster = Cluster::start().with_rep("c0", "--slots 1");
    cluster.run(&cluster.service("holder", IDLE, json!({})));
    for (name, priority) in [("low", 10), ("older", 50), ("newer", 50), ("high", 90)] {
        let script = "echo $BIDWELL_JOB >>$OUT/order";
        cluster.put(&cluster.task(name, script, json!({"priority": priority})));
    }

    cluster.remove("holder");
    cluster.wait_all_finished();
    assert_eq!(cluster.lines("order"), ["high", "older", "newer", "low"]);
}
