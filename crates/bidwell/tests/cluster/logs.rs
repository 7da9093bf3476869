//! Reading and following the output of many instances, living and ended.

use bidwell_api::{LogReplies, LogReply};
use serde_json::json;

use crate::harness::{Cluster, GATE, IDLE, Process, assert_mentions, command, wait_until};

/// Its standard output and error share one file.
fn follow(cluster: &Cluster, line: &str) -> Process {
    let mut logs = command(env!("CARGO_BIN_EXE_bidwell"));
    logs.env("BIDWELL_URL", &cluster.api.url).env("BIDWELL_TOKEN", &cluster.api.token);
    logs.args(["logs", "--follow"]).args(line.split(' '));
    Process::spawn(logs, cluster.out().join("followed"))
}

#[track_caller]
fn wait_for(follower: &Process, parts: &[&str]) {
    wait_until(|| follower.output(), |output| parts.iter().all(|part| output.contains(part)));
}

#[test]
fn following_goes_on_through_a_crash_a_scaling_and_an_update() {
    let cluster = Cluster::start().with_rep("c0", "");
    let crashing = format!(
        "echo early; echo try $BIDWELL_ATTEMPT; [ -e $OUT/gate ] && {IDLE}; {GATE}; printf last; exit 3"
    );
    let id = cluster.run(&cluster.service("web", &crashing, json!({}))).instances[0].id;
    wait_until(|| cluster.logs(id, "stdout"), |output| output.contains("try 1"));
    let mut follower = follow(&cluster, "web --tail 1");
    wait_for(&follower, &["try 1\n"]);
    cluster.open_gate();
    wait_for(&follower, &["last", "on c0: exited with code 3", "early\ntry 2\n"]);
    cluster.scale("web", 2);
    wait_for(&follower, &["[1] early\n[1] try 1\n"]);
    cluster.run(&cluster.service("web", &format!("echo new; {IDLE}"), json!({"count": 2})));
    wait_for(&follower, &["[0] new\n", "[1] new\n"]);
    cluster.act("web", "stop");
    assert!(follower.wait_exit().success());
    let output = follower.output();
    assert_eq!(
        (output.matches("early").count(), output.matches("new").count()),
        (2, 2),
        "{output}"
    );
}

#[test]
fn a_hung_cell_is_reported_and_read_again_while_the_others_go_on() {
    let mut cluster = Cluster::start_with("--cell-timeout 2s").with_reps(2, "");
    let script = format!("echo before; {GATE}; echo after; {IDLE}");
    let more = json!({"count": 2, "max_per_cell": 1, "replace_after": "1h"});
    let hung = cluster.run(&cluster.service("web", &script, more)).instances[0].cell.clone();
    let mut follower = follow(&cluster, "web");
    wait_for(&follower, &["[0] before", "[1] before"]);
    cluster.rep(&hung).pause();
    wait_for(&follower, &[&format!("Output on {hung} cannot be read")]);
    cluster.open_gate();
    wait_for(&follower, &["[1] after"]);
    cluster.rep(&hung).resume();
    wait_for(&follower, &["[0] after", &format!("{hung} answers again")]);
    cluster.remove("web");
    assert!(follower.wait_exit().success());
    assert_mentions(&follower.output(), &["web was removed"]);
}

#[test]
fn earlier_attempts_are_read_together_or_by_id() {
    let cluster = Cluster::start().with_rep("c0", "");
    cluster.finish(&cluster.task(
        "flaky",
        "echo try $BIDWELL_ATTEMPT; false",
        json!({"retries": 1}),
    ));
    let ids: Vec<_> = cluster.history("flaky").iter().map(|one| one.id.to_string()).collect();
    let [second, first] = [0, 1].map(|place| &ids[place][28..]);
    let all = cluster.cli(&["logs", "flaky", "--all"]);
    assert_eq!(all, format!("[0 {first}] try 1\n[0 {second}] try 2\n"));
    assert_eq!(cluster.cli(&["logs", "flaky", "--instance", first, "--follow"]), "try 1\n");
    assert_eq!(cluster.cli(&["logs", "flaky", "--instance", &ids[0]]), "try 2\n");
    assert_mentions(&cluster.cli_error(&["logs", "flaky", "--instance", "x"]), &["no attempt"]);
}

#[test]
fn a_running_instances_whole_log_and_a_long_tail_arrive() {
    let cluster = Cluster::start().with_rep("c0", "");
    cluster.run(&cluster.service("web", &format!("seq 1400000; {IDLE}"), json!({})));
    wait_until(|| cluster.cli(&["logs", "web", "-n", "1"]), |last| last == "1400000\n");
    let from = |first| (first..=1_400_000).map(|number| format!("{number}\n")).collect::<String>();
    assert!(cluster.cli(&["logs", "web"]) == from(1));
    assert!(cluster.cli(&["logs", "web", "-n", "50000"]) == from(1_350_001));
}

#[test]
fn a_batch_answers_for_each_stream_by_itself() {
    let cluster = Cluster::start().with_rep("c0", "");
    let [own, other] = ["search", "ads"].map(|team| {
        cluster.finish(&cluster.task(team, "echo 0123456789", json!({"team": team}))).instances[0]
            .id
    });
    let items = json!([
        {"id": other},
        {"id": own, "offset": 2},
        {"id": bidwell_api::InstanceId::MAX},
        {"id": own, "last": 100},
        {"id": own, "stream": "stderr"},
    ]);
    let deploy = cluster.token("ci", "deploy", json!({}));
    let replies: LogReplies =
        deploy.send("POST /v1/logs", &json!({"items": items, "limit": 4})).json();
    let replies = replies.items.into_iter().map(|reply| match reply {
        LogReply::Output { start, bytes, full } => {
            format!("{start} {} {full}", bytes.escape_ascii())
        }
        LogReply::Refused(problem) => problem.status.to_string(),
    });
    assert_eq!(
        replies.collect::<Vec<_>>(),
        ["403", "2 2345 true", "404", "7 789\\n true", "0  false"]
    );
    let too_many = json!({"items": vec![json!({"id": own}); 1001]});
    assert_eq!(deploy.send("POST /v1/logs", &too_many).problem(400).field.unwrap(), "items");
}
