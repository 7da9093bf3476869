//! A task runs to its end, and again only when asked.

use bidwell_api::{Change, JobStatus, State};
use serde_json::json;

use crate::harness::{Cluster, GATE, IDLE, assert_mentions, is_alive, stays, tally, wait_until};

fn ends(job: &JobStatus) -> Vec<(State, Option<i32>)> {
    job.instances.iter().map(|task| (task.state, task.exit_code)).collect()
}

#[test]
fn exit_codes_signals_and_output_are_reported() {
    let cluster = Cluster::start().with_rep("c0", "");
    let script = "echo out; echo err >&2; case $BIDWELL_INDEX in 1) exit 42;; 2) kill -9 $$;; esac";
    let job = cluster.finish(&cluster.task("three", script, json!({"count": 3})));

    let wanted =
        [(State::Succeeded, Some(0)), (State::Failed, Some(42)), (State::Failed, Some(137))];
    assert_eq!(ends(&job), wanted);
    assert_eq!((job.counts.succeeded, job.counts.failed), (1, 2));
    assert_mentions(job.instances[2].reason.as_ref().unwrap(), &["signal 9"]);
    let output = ["stdout", "stderr"].map(|stream| cluster.logs(job.instances[1].id, stream));
    assert_eq!(output, ["out\n", "err\n"]);
    assert_eq!(cluster.history("three").len(), 3);
}

#[test]
fn retries_end_at_the_first_success_or_at_their_limit() {
    let cluster = Cluster::start().with_rep("c0", "");
    let script = "echo $BIDWELL_ATTEMPT >>$OUT/$BIDWELL_JOB; [ $BIDWELL_ATTEMPT = 3 ]";
    let retrying = |name, retries| {
        cluster.task(name, script, json!({"retries": retries, "restart": {"delay": "10ms"}}))
    };

    assert_eq!(ends(&cluster.finish(&retrying("enough", 5))), [(State::Succeeded, Some(0))]);
    assert_eq!(cluster.lines("enough"), ["1", "2", "3"]);
    assert_eq!(ends(&cluster.finish(&retrying("short", 1))), [(State::Failed, Some(1))]);
    assert_eq!(cluster.lines("short"), ["1", "2"]);
    let attempts: Vec<_> = cluster.history("enough").iter().map(|task| task.attempt).collect();
    assert_eq!(attempts, [3, 2, 1]);
}

#[test]
fn a_task_past_its_timeout_is_ended_and_says_so() {
    let cluster = Cluster::start().with_rep("c0", "");
    let job = cluster.finish(&cluster.task("slow", IDLE, json!({"timeout": "300ms"})));

    assert_eq!(ends(&job), [(State::Failed, Some(124))]);
    assert_mentions(job.instances[0].reason.as_ref().unwrap(), &["timeout"]);
    assert!(!is_alive(job.instances[0].pid.unwrap()));
}

#[test]
fn stopping_a_task_job_kills_what_runs_and_starts_nothing_more() {
    let cluster = Cluster::start().with_rep("c0", "--slots 1");
    let script = format!("echo $$ >>$OUT/pids; {IDLE}");
    cluster.put(&cluster.task("batch", &script, json!({"count": 3, "retries": 2})));
    let pids = wait_until(|| cluster.lines("pids"), |pids| !pids.is_empty());

    cluster.act("batch", "stop");
    assert_eq!(cluster.wait_finished("batch").counts.stopped, 3);
    assert!(!is_alive(pids[0].parse().unwrap()));
    stays(1, pids, || cluster.lines("pids"));
}

#[test]
fn runs_repeat_the_failed_tasks_or_all_and_resubmitting_repeats_none() {
    let cluster = Cluster::start().with_rep("c0", "");
    let script = "echo $BIDWELL_INDEX >>$OUT/runs; [ $BIDWELL_INDEX != 1 ] || [ -e $OUT/gate ]";
    let batch = cluster.task("batch", script, json!({"count": 3}));
    let runs = || tally(cluster.lines("runs")).into_values().collect::<Vec<_>>();
    let run_again = |only| {
        cluster.api.send("POST /v1/jobs/batch/runs", &json!({"only": only})).ok();
        cluster.wait_finished("batch").counts
    };
    assert_eq!(cluster.finish(&batch).counts.failed, 1);
    assert_eq!(cluster.put(&batch).change, Change::Unchanged);
    assert!(cluster.counts("batch").is_finished());

    cluster.open_gate();
    assert_eq!((run_again("failed").succeeded, runs()), (3, vec![1, 2, 1]));
    assert_eq!((run_again("all").succeeded, runs()), (3, vec![2, 3, 2]));
}

#[test]
fn only_a_finished_task_job_can_be_run_again() {
    let cluster = Cluster::start().with_rep("c0", "");
    cluster.run(&cluster.task("busy", GATE, json!({})));
    cluster.run(&cluster.service("web", IDLE, json!({})));

    for name in ["busy", "web"] {
        cluster
            .api
            .send(&format!("POST /v1/jobs/{name}/runs"), &json!({"only": "all"}))
            .problem(409);
        assert_eq!(cluster.history(name).len(), 1);
    }
}

#[test]
fn a_finished_job_is_forgotten_after_its_retention() {
    let cluster = Cluster::start().with_rep("c0", "--simulated");
    cluster.finish(&cluster.task("kept", "true", json!({})));
    cluster.put(&cluster.task("brief", "true", json!({"retain": "1s"})));

    wait_until(|| cluster.api.call("GET /v1/jobs/brief").status, |&status| status == 404);
    assert_eq!(cluster.counts("kept").succeeded, 1);
}

#[test]
fn a_task_that_waits_for_its_namesake_to_stop_says_so() {
    let cluster = Cluster::start().with_rep("c0", "");
    let stubborn = format!("trap '' TERM; echo >$OUT/ready; {GATE}");
    cluster.run(&cluster.task("once", &stubborn, json!({"stop_grace": "5m"})));
    wait_until(|| cluster.lines("ready").len(), |&lines| lines == 1);
    cluster.remove("once");
    cluster.put(&cluster.task("once", "true", json!({})));

    cluster.wait_unplaced("once", "awaiting_stop");
    cluster.open_gate();
    assert_eq!(cluster.wait_finished("once").counts.succeeded, 1);
}
