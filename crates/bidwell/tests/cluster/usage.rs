//! Usage on a cell that enforces no limits. `scripts/check-cgroups` covers one that does.

use bidwell_api::{CellState, InstanceUsage, Page};
use bidwell_core::{Amount, Bytes, Span};
use serde_json::json;

use crate::harness::images::{Images, container_job};
use crate::harness::{Cluster, IDLE, assert_mentions, wait_until};

/// Three processes, which hold 32 MiB and spin.
const BUSY: &str = "dd if=/dev/zero bs=32M count=1 | sleep 600 & while :; do :; done";

fn is_busy(item: &InstanceUsage) -> bool {
    item.used.is_some_and(|used| {
        used.memory > Some(Bytes::mib(32)) && used.cpu > Some(Amount(0)) && used.pids >= Some(3)
    })
}

fn usage(cluster: &Cluster, of: &str) -> Vec<InstanceUsage> {
    cluster.api.call(&format!("GET /v1/{of}/usage")).json::<Page<_>>().items
}

#[test]
fn a_whole_tree_is_measured_beside_its_reservation() {
    let cluster = Cluster::start().with_rep("c0", "--cgroup off");
    let resources = json!({"resources": {"cpu": 0.25, "memory": "64MiB"}});
    cluster.run(&cluster.service("busy", BUSY, resources));
    cluster.run(&cluster.service("idle", IDLE, json!({"count": 2})));

    let busy = &wait_until(|| usage(&cluster, "jobs/busy"), |items| is_busy(&items[0]))[0];
    assert_eq!(json!(busy.reserved), json!({"cpu": 0.25, "memory": "64MiB"}));
    assert!(busy.used.is_some_and(|used| used.cpu_time > Span(0) && used.max_pids.is_none()));
    for idle in usage(&cluster, "jobs/idle") {
        assert!(idle.used.unwrap().memory.unwrap() < Bytes::mib(16), "{idle:?}");
    }
    let pages = cluster.api.pages::<InstanceUsage>("/v1/cells/c0/usage", 2);
    assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [2, 1]);
    assert_mentions(&cluster.cli(&["usage", "busy"]), &["/0.25", "MiB/64MiB", "3/-"]);
    assert_mentions(&cluster.cli(&["usage", "--cell", "c0"]), &["3 instances", "of 320MiB"]);
    assert_mentions(&cluster.cli(&["cells"]), &["not enforced on c0", "--cgroup off"]);
    cluster.api.call("GET /v1/cells/other/usage").problem(404);
    cluster.api.call("GET /v1/cells/c0/usage?after=x").problem(400);
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_container_is_measured_by_its_engine() {
    let images = Images::new();
    let image = images.build("usage", &[]);
    let cluster = Cluster::start().with_rep("c0", "");
    let more = json!({"resources": {"pids": 20}, "stop_grace": "0s"});
    cluster.run(&container_job("busy", &image, BUSY, more));
    let items = wait_until(|| usage(&cluster, "jobs/busy"), |items| is_busy(&items[0]));
    assert_eq!(items[0].used.unwrap().max_pids, Some(20));
    cluster.remove("busy");
    cluster.wait_empty();
}

#[test]
fn a_silent_cell_costs_only_its_own_measurements() {
    let mut cluster =
        Cluster::start_with("--cell-timeout 4s").with_rep("c0", "").with_rep("c1", "");
    let apart = json!({"count": 2, "max_per_cell": 1, "replace_after": "1h"});
    cluster.run(&cluster.service("web", IDLE, apart));
    cluster.rep("c1").kill();
    let check = |cause| {
        let mut items = usage(&cluster, "jobs/web");
        items.sort_by_key(|item| item.cell.clone());
        assert!(items[0].used.is_some() && items[1].used.is_none(), "{items:?}");
        assert_mentions(items[1].reason.as_ref().unwrap(), &[cause]);
    };
    check("c1");
    cluster.wait_cell("c1", CellState::Suspect);
    check("c1 is suspect");
}

#[test]
fn a_cell_without_limits_says_why_and_can_be_avoided() {
    let cluster = Cluster::start().with_rep("c0", "--cgroup off");
    let attributes = cluster.cell("c0").attributes;
    assert_eq!(attributes["limits"], "not-enforced");
    assert_mentions(&attributes["limits-cause"], &["--cgroup off"]);
    cluster.put(&cluster.service("web", IDLE, json!({"constraints": ["limits == enforced"]})));
    assert_mentions(&cluster.wait_unplaced("web", "constraint").message, &["limits == enforced"]);

    for pids in [json!(0), json!(-1), json!(4_194_305), json!(1.5)] {
        let job = cluster.service("bad", IDLE, json!({"resources": {"pids": pids}}));
        let problem = cluster.api.send("PUT /v1/jobs/bad", &job).problem(400);
        assert_eq!(problem.field.unwrap(), "resources.pids");
    }
}
