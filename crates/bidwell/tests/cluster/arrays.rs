//! Task arrays: their limits, their items, and their size.

use bidwell_api::limits::MAX_BODY_BYTES;
use bidwell_api::{Change, Item, JobStatus, State};
use serde_json::{Value, json};

use crate::harness::{Cluster, GATE, IDLE, Receiver, assert_mentions, wait_until, with};

fn reasons(unplaced: &[bidwell_api::Unplaced]) -> Vec<(&str, u32)> {
    unplaced.iter().map(|lots| (lots.reason.as_str(), lots.count)).collect()
}

fn ends(job: &JobStatus) -> [u32; 3] {
    [job.counts.succeeded, job.counts.failed, job.counts.stopped]
}

#[test]
fn no_more_than_max_parallel_run_at_once_even_across_a_restart() {
    let mut cluster = Cluster::start().with_reps(2, "");
    let script = format!("echo 1 >>$OUT/steps; {GATE}; echo -1 >>$OUT/steps");
    let job = cluster.task("array", &script, json!({"count": 30, "max_parallel": 3}));
    let planned = cluster.dry_run(&job);
    assert_eq!((planned.placed.len(), reasons(&planned.unplaced)), (3, vec![("max_parallel", 27)]));

    cluster.put(&job);
    let status = cluster.wait_job("array", |job| job.counts.running == 3);
    assert_eq!(status.unplaced, planned.unplaced);
    cluster.auctioneer.kill_and_restart();
    assert_eq!(cluster.job("array").unplaced, planned.unplaced);
    cluster.put(&with(job, json!({"max_parallel": 4})));
    wait_until(|| cluster.lines("steps").len(), |&started| started == 4);
    cluster.open_gate();

    assert_eq!(ends(&cluster.wait_finished("array")), [30, 0, 0]);
    let steps = cluster.lines("steps").into_iter().map(|step| step.parse::<i32>().unwrap());
    let at_once = steps.scan(0, |running, step| {
        *running += step;
        Some(*running)
    });
    assert_eq!(at_once.max(), Some(4));
}

#[test]
fn past_max_failures_the_rest_is_stopped_until_it_is_run_again() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    let receiver = Receiver::answering(200);
    let script = "echo $BIDWELL_INDEX >>$OUT/ran; [ $BIDWELL_INDEX = 0 ] || [ -e $OUT/gate ]";
    let more = json!({"count": 6, "max_parallel": 1, "max_failures": 1, "callback": receiver.url});
    let job = cluster.finish(&cluster.task("array", script, more));

    assert_eq!(ends(&job), [1, 2, 3]);
    assert_eq!(job.halted.as_ref().unwrap().reason, "max_failures");
    let posted = receiver.wait_answered(200, 6);
    let last = &posted.iter().find(|one| one.ended.index == 5).unwrap().ended;
    assert_eq!(last.state, State::Stopped);
    assert_mentions(last.reason.as_ref().unwrap(), &["max_failures = 1"]);
    cluster.auctioneer.kill_and_restart();
    assert_eq!(cluster.job("array").halted, job.halted);

    cluster.open_gate();
    cluster.api.send("POST /v1/jobs/array/runs", &json!({"only": "failed"})).ok();
    let job = cluster.wait_finished("array");
    assert_eq!((ends(&job), job.halted), ([6, 0, 0], None));
    assert_eq!(cluster.lines("ran"), ["0", "1", "2", "1", "2", "3", "4", "5"]);
}

#[test]
fn each_task_gets_its_item_as_text() {
    let cluster = Cluster::start().with_rep("c0", "");
    let items = ["two words", "$(echo no); '\"", "${BIDWELL_JOB}", "é\n"];
    let outputs = |job: &Value| {
        let job = cluster.finish(job);
        job.instances.iter().map(|one| cluster.logs(one.id, "stdout")).collect::<Vec<_>>()
    };
    let direct = json!({"each": items, "command": ["printf", "%s", "${BIDWELL_ITEM}"]});
    assert_eq!(outputs(&cluster.task("direct", "", direct)), items);
    let script = r#"printf %s "${BIDWELL_ITEM}" '<${BIDWELL_ITEM}>'"#;
    let twice = items.map(|item| format!("{item}<{item}>"));
    assert_eq!(outputs(&cluster.task("shell", script, json!({"each": items}))), twice);

    let rows =
        json!({"each": [{"sample": "a", "Read length": 100}, {"Read length": 0.5, "sample": ""}]});
    let script = "echo $BIDWELL_COUNT $BIDWELL_ITEM_READ_LENGTH,$BIDWELL_ITEM_SAMPLE";
    assert_eq!(outputs(&cluster.task("rows", script, rows)), ["2 100,a\n", "2 0.5,\n"]);
}

#[test]
fn a_new_list_runs_afresh_and_the_one_before_can_be_rolled_back_to() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    let job = |each| cluster.task("list", "echo $BIDWELL_ITEM >>$OUT/ran", json!({"each": each}));
    let [first, second, third] = [["a"], ["b"], ["c"]].map(job);
    cluster.finish(&first);
    assert_eq!(cluster.put(&first).change, Change::Unchanged);
    let shown = serde_json::to_value(cluster.finish(&second).spec).unwrap();
    assert_eq!(cluster.put(&shown).change, Change::Unchanged);
    cluster.finish(&third);
    cluster.auctioneer.kill_and_restart();

    let gone = cluster.api.send("POST /v1/jobs/list/rollback", &json!({"version": 1}));
    assert_mentions(&gone.problem(400).detail, &["each", "no longer"]);
    cluster.act("list", "rollback");
    assert_eq!(cluster.wait_finished("list").instances[0].item, Some(Item::Text("b".into())));
    assert_eq!(cluster.lines("ran"), ["a", "b", "c", "b"]);
}

#[test]
fn a_million_items_are_kept_once_and_outlast_a_restart() {
    let mut cluster = Cluster::start().with_rep("c0", "--slots 2");
    let items: Vec<_> = (0..1_000_000).map(|number| format!("é{number}")).collect();
    let job = cluster.task("big", IDLE, json!({"each": items, "max_parallel": 5}));
    cluster.put(&job);
    cluster.wait_job("big", |job| job.counts.running == 2);
    cluster.auctioneer.kill_and_restart();

    let status = cluster.wait_job("big", |job| job.unplaced[0].refusal.is_some());
    assert_eq!(
        reasons(&status.unplaced),
        [("insufficient_resources", 3), ("max_parallel", 999_995)]
    );
    assert_eq!(status.instances[1].item, Some(Item::Text("é1".into())));
    let same = with(serde_json::to_value(status.spec).unwrap(), json!({"max_parallel": null}));
    assert!(same.to_string().len() < 2000);
    cluster.put(&same);
    let status = cluster.job("big");
    assert_eq!(reasons(&status.unplaced), [("insufficient_resources", 999_998)]);
    assert_eq!(reasons(&cluster.dry_run(&same).unplaced), reasons(&status.unplaced));
    cluster.act("big", "stop");
    assert_eq!(ends(&cluster.wait_finished("big")), [0, 0, 1_000_000]);
}

#[test]
fn mistakes_in_batch_fields_are_named() {
    let cluster = Cluster::start();
    for (more, field, cause) in [
        (json!({"each": []}), "each", "no items"),
        (json!({"each": "list.txt"}), "each", "a list"),
        (json!({"each": ["a", "b\0"]}), "each", "item 1 contains a NUL"),
        (json!({"each": [{"a": 1}, {"b": 1}]}), "each", "item 1 must have the columns a"),
        (json!({"each": [{"a b": 1, "a-b": 1}]}), "each", "BIDWELL_ITEM_A_B"),
        (json!({"each": ["a", "b"], "count": 3}), "count", "`each` has 2"),
        (json!({"each": ["a"], "env": {"BIDWELL_ITEM": ""}}), "env.BIDWELL_ITEM", "itself"),
        (json!({"each": ["a"], "kind": "service"}), "each", "only to tasks"),
        (json!({"max_parallel": 0}), "max_parallel", "at least 1"),
        (json!({"max_failures": -1}), "max_failures", "negative"),
        (json!({"after": 5}), "after", "a list of jobs"),
        (json!({"after": ["bad"]}), "after", "bad -> bad"),
        (json!({"outputs": ["../x"]}), "outputs[0]", "work folder"),
        (json!({"outputs": ["a", "[b"]}), "outputs[1]", "pattern"),
    ] {
        let problem = cluster.api.send("PUT /v1/jobs/bad", &cluster.task("bad", "", more));
        let problem = problem.problem(400);
        assert_eq!(problem.field.as_deref(), Some(field), "{problem}");
        assert_mentions(&problem.detail, &[cause]);
    }
    let padded = json!({"each": ["a"], "tags": ["x".repeat(MAX_BODY_BYTES)]});
    cluster.api.send("PUT /v1/jobs/bad", &cluster.task("bad", "", padded)).problem(413);
    assert!(cluster.jobs().is_empty());
}
