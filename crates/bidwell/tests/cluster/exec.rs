//! Who may run a command in an instance, and what a check's output may reveal.

use std::io::Read;
use std::process::{Child, Stdio};

use bidwell_api::Action;
use serde_json::json;

use crate::harness::{Api, Cluster, IDLE, assert_mentions, command, wait_until};

/// Returns once its command runs.
pub fn session(api: &Api) -> Child {
    let mut bidwell = command(env!("CARGO_BIN_EXE_bidwell"));
    bidwell.env("BIDWELL_URL", &api.url).env("BIDWELL_TOKEN", &api.token);
    bidwell.args(["exec", "web", "--", "sh", "-c", "echo private; sleep 300"]);
    let mut client =
        bidwell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    client.stdout.as_mut().unwrap().read_exact(&mut [0; 8]).unwrap();
    client
}

#[test]
fn only_a_jobs_team_may_enter_it_on_the_record_and_while_its_token_lasts() {
    let cluster = Cluster::start().with_rep("c0", "");
    let id = cluster.run(&cluster.service("web", IDLE, json!({"team": "search"}))).instances[0].id;
    let route = format!("GET /v1/instances/{id}/exec");
    cluster.token("rival", "deploy", json!({"teams": ["ads"]})).call(&route).problem(403);
    let owner = cluster.token("owner", "deploy", json!({}));
    assert_mentions(&owner.call(&route).problem(400).detail, &["WebSocket"]);

    let mut client = session(&owner);
    let mut entries = cluster.audit();
    entries.retain(|entry| entry.action == Action::ExecOpened);
    let entries: Vec<_> =
        entries.iter().map(|it| format!("{} {} {}", it.by, it.subject, it.detail)).collect();
    assert_eq!(entries, [format!("owner web instance {id} on c0")]);

    cluster.api.call("DELETE /v1/tokens/owner").ok();
    assert_eq!(
        wait_until(|| client.try_wait().unwrap(), Option::is_some).unwrap().code(),
        Some(125)
    );
}

#[test]
fn a_session_crosses_tls_and_works_after_the_reps_restart() {
    let mut cluster = Cluster::start_tls("").with_rep("c0", "");
    let job = cluster.run(&cluster.service("web", IDLE, json!({"env": {"MODE": "live"}})));
    let mut client = session(&cluster.api);
    cluster.rep("c0").kill_and_restart();
    assert_eq!(client.wait().unwrap().code(), Some(125));
    // The new rep takes no call until it has its certificate.
    let logs = format!("GET /v1/instances/{}/logs", job.instances[0].id);
    wait_until(|| cluster.api.call(&logs).status, |status| *status == 200);
    assert_eq!(cluster.cli(&["exec", "web", "--", "printenv", "MODE"]), "live\n");
}

#[test]
fn an_unhealthy_instance_is_restarted_and_its_cause_shows_no_secret() {
    let cluster = Cluster::start().with_rep("c0", "");
    cluster.api.send("PUT /v1/secrets/password", &json!({"value": "correct-horse"})).ok();
    let health =
        json!({"command": ["sh", "-c", "echo bad login $PASSWORD; exit 1"], "grace": "200ms"});
    let more = json!({"health": health, "secrets": {"env": {"PASSWORD": "password"}}});
    cluster.put(&cluster.service("web", IDLE, more));
    let history = wait_until(|| cluster.history("web"), |history| history.len() > 1);
    let reason = history.last().unwrap().reason.clone().unwrap();
    assert_mentions(&reason, &["unhealthy", "exited with code 1: bad login ***"]);
}
