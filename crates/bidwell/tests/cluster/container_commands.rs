//! Health checks of containers, and commands inside them.

use std::io::{Read, Write};

use bidwell_api::InstanceId;
use bidwell_api::exec::output_in;
use bidwell_api::reports::{Readiness, RepState};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::exec::session;
use crate::harness::images::{IDLE_INSIDE, Images, container_job, docker};
use crate::harness::{Cluster, assert_mentions, wait_until};

fn readiness(cluster: &Cluster, job: &str) -> Option<Readiness> {
    let state: RepState = cluster.rep_api("c0").call("GET /v1/state").json();
    let own = state.instances.into_iter().find(|one| one.shape.job.as_str() == job);
    own.map(|holding| holding.readiness)
}

#[track_caller]
fn wait_for_cause(cluster: &Cluster, job: &str, cause: &str) {
    wait_until(
        || readiness(cluster, job),
        |now| matches!(now, Some(Readiness::NotReady(told)) if told.contains(cause)),
    );
}

#[track_caller]
fn wait_ready(cluster: &Cluster, job: &str) {
    wait_until(|| readiness(cluster, job), |now| *now == Some(Readiness::Ready));
}

fn processes_in(id: InstanceId) -> String {
    docker(&["top", &format!("bidwell-{id}")])
}

/// Speaks the documented messages, through a client that is not Bidwell's.
fn open(cluster: &Cluster, id: InstanceId, start: Value) -> WebSocket<impl Read + Write + use<>> {
    let address = cluster.api.url.trim_start_matches("http://");
    let mut request =
        format!("ws://{address}/v1/instances/{id}/exec").into_client_request().unwrap();
    let bearer = format!("Bearer {}", cluster.api.token);
    request.headers_mut().insert("authorization", bearer.parse().unwrap());
    let stream = std::net::TcpStream::connect(address).unwrap();
    let (mut socket, _) = tungstenite::client(request, stream).unwrap();
    socket.send(Message::text(json!({"start": start}).to_string())).unwrap();
    socket
}

/// Both streams and the last message, up to and including `until`.
#[track_caller]
fn read(socket: &mut WebSocket<impl Read + Write>, until: &str) -> [String; 3] {
    let mut seen: [String; 3] = Default::default();
    let read_on = || {
        match socket.read().unwrap() {
            Message::Binary(message) => {
                let (stream, bytes) = output_in(&message).unwrap();
                seen[stream as usize] += &String::from_utf8_lossy(bytes);
            }
            Message::Text(end) => seen[2] += &end,
            _ => {}
        }
        seen.clone()
    };
    wait_until(read_on, |seen| seen.iter().any(|text| text.contains(until)))
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_container_is_ready_only_once_it_listens_where_its_port_leads() {
    let images = Images::new();
    let image = images.build("one", &[]);
    let cluster = Cluster::start().with_rep("c0", "");
    for (name, ports, health) in [
        ("tcp", json!({"web": "any"}), json!({"tcp": true})),
        ("http", json!({"web": {"to": 80}}), json!({"http": "/version"})),
    ] {
        cluster.put(&container_job(
            name,
            &image,
            IDLE_INSIDE,
            json!({"ports": ports, "health": health}),
        ));
    }
    let listen = |job, at: &str| {
        cluster.cli(&["exec", job, "--", "sh", "-c", &format!("httpd -h / -p {at}")]);
    };
    wait_for_cause(&cluster, "tcp", "nothing in the container listens");
    listen("tcp", "$PORT_WEB");
    listen("http", "127.0.0.1:80");
    wait_ready(&cluster, "tcp");
    wait_for_cause(&cluster, "http", "only on its own loopback");
    listen("http", "$(hostname -i):80");
    wait_ready(&cluster, "http");
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_command_check_runs_inside_and_is_killed_there_when_it_hangs() {
    let images = Images::new();
    let image = images.build("one", &[]);
    let cluster = Cluster::start().with_rep("c0", "");
    cluster.api.send("PUT /v1/secrets/pw", &json!({"value": "hunter-twelve"})).ok();
    let script =
        "[ -e /bidwell/up ] && exit; echo $0 $(id -u) $PW; setsid sleep 777 & env -i sleep 777";
    let command = ["sh", "-c", script, "${BIDWELL_CELL}"];
    let more = json!({
        "user": "app", "secrets": {"env": {"PW": "pw"}},
        "health": {"command": command, "timeout": "1s"},
    });
    cluster.put(&container_job("web", &image, IDLE_INSIDE, more));
    wait_for_cause(&cluster, "web", "did not end within 1s: c0 1234 ***");
    cluster.cli(&["exec", "web", "--", "touch", "/bidwell/up"]);
    wait_ready(&cluster, "web");
    let id = cluster.job("web").instances[0].id;
    wait_until(|| processes_in(id), |list| !list.contains("sleep 777"));
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_session_in_a_container_has_pipes_or_a_terminal_and_ends_with_its_client() {
    let images = Images::new();
    let image = images.build("one", &[]);
    let cluster = Cluster::start().with_rep("c0", "");
    let id = cluster.run(&container_job("web", &image, IDLE_INSIDE, json!({}))).instances[0].id;

    let mut pipes =
        open(&cluster, id, json!({"command": ["sh", "-c", "cat; cat /version >&2; exit 4"]}));
    pipes.send(Message::binary("input")).unwrap();
    pipes.send(Message::text(r#""end_of_input""#)).unwrap();
    assert_eq!(read(&mut pipes, "exit_code"), ["input", "one", r#"{"exit_code":4}"#]);

    let terminal = json!({"kind": "vt100", "window": {"rows": 31, "columns": 97}});
    let mut shell = open(&cluster, id, json!({"terminal": terminal}));
    shell.send(Message::binary("while sleep 0.1; do echo $TERM $(stty size); done\r")).unwrap();
    read(&mut shell, "vt100 31 97");
    shell.send(Message::text(json!({"resize": {"rows": 40, "columns": 120}}).to_string())).unwrap();
    read(&mut shell, "vt100 40 120");

    let mut client = session(&cluster.api);
    wait_until(|| processes_in(id), |list| list.contains("sleep 300"));
    client.kill().unwrap();
    client.wait().unwrap();
    wait_until(|| processes_in(id), |list| !list.contains("sleep 300"));

    let mut wrong = open(&cluster, id, json!({"comand": ["ls"]}));
    assert_mentions(&read(&mut wrong, "exit_code")[2], &["125", "comand"]);
}
