//! Repeated and conditional writes, and paging.

use std::thread;

use bidwell_api::{CellStatus, Change, InstanceStatus, JobSummary};
use serde_json::json;

use crate::harness::{Cluster, IDLE, Reply, identities, tally};

fn put_if_match(cluster: &Cluster, tag: &str, count: u32) -> Reply {
    let body = cluster.service("web", IDLE, json!({"count": count})).to_string();
    Reply::to(cluster.api.request("PUT /v1/jobs/web").header("if-match", tag).body(body)).unwrap()
}

fn entity_tag(cluster: &Cluster) -> String {
    cluster.api.call("GET /v1/jobs/web").headers["etag"].to_str().unwrap().to_owned()
}

#[test]
fn the_same_body_again_or_the_spec_read_back_changes_nothing() {
    let cluster = Cluster::start().with_rep("c0", "--simulated");
    let job = cluster.service("web", IDLE, json!({"count": 2, "resources": {"memory": "1.5GB"}}));
    let created = cluster.put(&job);
    let before = cluster.wait_running("web", 2);
    assert_eq!(created.change, Change::Created);

    for body in [job, json!(before.spec)] {
        let again = cluster.put(&body);
        assert_eq!((again.change, again.revision), (Change::Unchanged, created.revision));
    }
    assert_eq!(identities(&cluster.job("web")), identities(&before));
}

#[test]
fn if_match_refuses_a_write_to_a_job_that_has_changed_or_gone() {
    let cluster = Cluster::start();
    put_if_match(&cluster, "*", 1).problem(412);
    cluster.put(&cluster.service("web", IDLE, json!({})));
    let first = entity_tag(&cluster);

    put_if_match(&cluster, &first, 2).ok();
    put_if_match(&cluster, &first, 3).problem(412);
    assert_eq!(cluster.job("web").spec.count, 2);

    cluster.remove("web");
    cluster.put(&cluster.service("web", IDLE, json!({})));
    put_if_match(&cluster, &first, 4).problem(412);
    put_if_match(&cluster, "*", 5).ok();
}

#[test]
fn of_racing_writers_with_one_tag_exactly_one_wins() {
    let cluster = &Cluster::start();
    cluster.put(&cluster.service("web", IDLE, json!({})));
    let tag = &entity_tag(cluster);

    let statuses = thread::scope(|scope| {
        let write = |count| scope.spawn(move || put_if_match(cluster, tag, count).status);
        let writers: Vec<_> = (2..10).map(write).collect();
        tally(writers.into_iter().map(|writer| writer.join().unwrap()))
    });
    assert_eq!(statuses, [(200, 1), (412, 7)].into());
}

#[test]
fn pages_cover_every_job_cell_and_instance_once() {
    let cluster = Cluster::start().with_fleet(7, "");
    let names: Vec<_> = (0..10).map(|number| format!("job{number}")).collect();
    for name in names.iter().rev() {
        cluster.put(&cluster.service(name, IDLE, json!({"count": 0})));
    }
    let jobs = cluster.api.pages::<JobSummary>("/v1/jobs", 4);
    assert_eq!(jobs.iter().map(Vec::len).collect::<Vec<_>>(), [4, 4, 2]);
    assert!(jobs.concat().iter().map(|job| job.name.as_str()).eq(&names));

    let cells = cluster.api.pages::<CellStatus>("/v1/cells", 3);
    assert_eq!(cells.iter().map(Vec::len).collect::<Vec<_>>(), [3, 3, 1]);
    assert_eq!(tally(cells.concat().iter().map(|cell| &cell.name)).len(), 7);

    assert_eq!(cluster.scale("job0", 1200).instances.len(), 1000);
    let instances = cluster.api.pages::<InstanceStatus>("/v1/jobs/job0/instances", 500);
    assert!(instances.concat().iter().map(|one| one.index).eq(0..1200));
}

#[test]
fn a_page_may_end_among_the_attempts_of_one_index() {
    let cluster = Cluster::start().with_rep("c0", "");
    let more = json!({"count": 2, "retries": 2, "restart": {"delay": "10ms"}});
    cluster.finish(&cluster.task("failing", "false", more));

    let tasks = cluster.api.pages::<InstanceStatus>("/v1/jobs/failing/instances", 2).concat();
    let attempts: Vec<_> = tasks.iter().map(|task| (task.index, task.attempt)).collect();
    assert_eq!(attempts, [(0, 3), (0, 2), (0, 1), (1, 3), (1, 2), (1, 1)]);
}
