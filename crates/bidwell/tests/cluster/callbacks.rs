//! A task's final state reaches its callback at least once.

use bidwell_api::State;
use serde_json::json;

use crate::harness::{Cluster, IDLE, Receiver, stays};

#[test]
fn only_the_final_attempt_is_announced_and_no_token_goes_with_it() {
    let (cluster, receiver) = (Cluster::start().with_rep("c0", ""), Receiver::answering(200));
    let more = json!({"callback": receiver.url, "retries": 1, "restart": {"delay": "10ms"}});
    let task = cluster.finish(&cluster.task("task", "exit 5", more)).instances.remove(0);

    let delivery = receiver.wait_answered(200, 1).remove(0);
    let ended = delivery.ended;
    assert_eq!((ended.job.as_str(), ended.index, ended.instance), ("task", 0, Some(task.id)));
    assert_eq!((ended.state, ended.exit_code, ended.attempt), (State::Failed, Some(5), 2));
    assert!(!delivery.headers.contains_key("authorization"));
    stays(1, 1, || receiver.deliveries().len());
}

#[test]
fn killed_tasks_are_announced_whether_or_not_they_had_started() {
    let cluster = Cluster::start().with_rep("c0", "--slots 1");
    let receiver = Receiver::answering(200);
    cluster.put(&cluster.task("task", IDLE, json!({"count": 2, "callback": receiver.url})));
    cluster.wait_job("task", |job| job.counts.running == 1);

    cluster.act("task", "stop");
    let mut ends: Vec<_> =
        receiver.wait_answered(200, 2).into_iter().map(|one| one.ended).collect();
    ends.sort_by_key(|end| end.index);
    let ends: Vec<_> = ends.iter().map(|end| (end.index, end.state, end.cell.is_some())).collect();
    assert_eq!(ends, [(0, State::Stopped, true), (1, State::Stopped, false)]);
}

#[test]
fn a_failing_receiver_is_called_until_it_accepts() {
    let (cluster, receiver) = (Cluster::start().with_rep("c0", ""), Receiver::answering(503));
    cluster.finish(&cluster.task("task", "true", json!({"callback": receiver.url})));
    receiver.wait_answered(503, 2);

    receiver.answer(200);
    assert_eq!(receiver.wait_answered(200, 1)[0].ended.state, State::Succeeded);
}

#[test]
fn an_undelivered_callback_survives_a_crash_of_the_auctioneer() {
    let (mut cluster, receiver) = (Cluster::start().with_rep("c0", ""), Receiver::answering(503));
    cluster.finish(&cluster.task("task", "exit 9", json!({"callback": receiver.url})));
    receiver.wait_answered(503, 1);

    cluster.auctioneer.kill();
    receiver.answer(200);
    cluster.auctioneer.start_again();
    assert_eq!(receiver.wait_answered(200, 1)[0].ended.exit_code, Some(9));
}
