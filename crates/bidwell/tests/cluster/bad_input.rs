//! Bad input gets a problem document that names the field and the cause, and changes nothing.

use bidwell_api::limits::MAX_BODY_BYTES;
use serde_json::{Value, json};

use crate::harness::{Api, Cluster, IDLE, Reply, assert_mentions, identities, with};

/// Runs `attempts` against a cluster with one running job, `web`, and checks that nothing changed.
fn changes_nothing(attempts: impl FnOnce(&Cluster)) {
    let cluster = Cluster::start().with_rep("c0", "--simulated");
    cluster.run(&cluster.service("web", IDLE, json!({})));
    let state =
        || (json!(cluster.jobs()), identities(&cluster.job("web")), cluster.cell("c0").free);
    let before = state();
    attempts(&cluster);
    assert_eq!(state(), before);
}

fn put_text(cluster: &Cluster, body: impl Into<Vec<u8>>) -> Reply {
    Reply::to(cluster.api.request("PUT /v1/jobs/web").body(body.into())).unwrap()
}

/// Each case has fields to lay over a good job, the field at fault, and words of the cause.
fn jobs_are_refused(cases: &[(Value, &str, &str)]) {
    changes_nothing(|cluster| {
        for (fields, field, cause) in cases {
            let job = with(json!({"name": "web", "command": ["true"]}), fields.clone());
            for route in ["PUT /v1/jobs/web", "POST /v1/auctions", "POST /v1/auctions?dry_run=true"]
            {
                let problem = cluster.api.send(route, &job).problem(400);
                assert_eq!(problem.field.as_deref(), Some(*field), "{route} {fields}");
                assert_mentions(&problem.detail, &[field, cause]);
            }
        }
    });
}

#[test]
fn malformed_json() {
    changes_nothing(|cluster| {
        for body in ["", "{", r#"{"command": ["true"],}"#, r#"{"command": ["true"]} and more"#] {
            assert_mentions(&put_text(cluster, body).problem(400).detail, &["malformed JSON"]);
        }
        put_text(cluster, *b"{\"command\": [\"\xff\"]}").problem(400);
        assert_mentions(&put_text(cluster, "7").problem(400).detail, &["a job"]);
    });
}

#[test]
fn unknown_and_misspelt_fields() {
    jobs_are_refused(&[
        (json!({"colour": "red"}), "colour", "unknown field"),
        (json!({"cuont": 3}), "cuont", "did you mean `count`"),
        (json!({"resources": {"memroy": "1GiB"}}), "resources.memroy", "did you mean `memory`"),
        (json!({"policy": "spred"}), "policy", "did you mean `spread`"),
    ]);
}

#[test]
fn negative_huge_and_unitless_amounts() {
    jobs_are_refused(&[
        (json!({"count": -1}), "count", "negative"),
        (json!({"count": 1.5}), "count", "whole number"),
        (json!({"count": 4_000_000_000u64}), "count", "limit"),
        (json!({"count": 1e30}), "count", "too large"),
        (json!({"resources": {"cpu": -0.5}}), "resources.cpu", "negative"),
        (json!({"resources": {"cpu": 1e300}}), "resources.cpu", "limit"),
        (json!({"resources": {"memory": "-1GiB"}}), "resources.memory", "negative"),
        (json!({"resources": {"memory": "99999999999PiB"}}), "resources.memory", "limit"),
        (json!({"resources": {"memory": 256}}), "resources.memory", "256MiB"),
        (json!({"stop_grace": 10}), "stop_grace", "10s"),
        (json!({"ports": {"http": 70000}}), "ports.http", "65535"),
    ]);
}

#[test]
fn jobs_that_make_no_sense() {
    jobs_are_refused(&[
        (json!({"command": []}), "command", "required"),
        (json!({"constraints": ["disk is ssd"]}), "constraints[0]", "not a constraint"),
        (json!({"retries": 2}), "retries", "only to tasks"),
        (json!({"avoid": ["web"]}), "avoid", "max_per_cell"),
        (json!({"env": {"A=B": "c"}}), "env.A=B", "`=`"),
    ]);
    changes_nothing(|cluster| {
        let mailing = cluster.task("new", "true", json!({"callback": "mailto:nobody"}));
        let problem = cluster.api.send("PUT /v1/jobs/new", &mailing).problem(400);
        assert_mentions(&problem.detail, &["callback", "http"]);
        let reply = cluster.api.send("PUT /v1/jobs/web", &cluster.task("web", "true", json!({})));
        assert_mentions(&reply.problem(409).detail, &["kind", "is a service"]);
    });
}

#[test]
fn names_that_are_paths_or_disagree() {
    jobs_are_refused(&[
        (json!({"name": "../x"}), "name", "not a valid name"),
        (json!({"user": "../x"}), "user", "not a valid name"),
    ]);
    changes_nothing(|cluster| {
        for name in ["..%2Fx", "a%20b", "%1B%5B2J", &"x".repeat(64)] {
            let reply =
                cluster.api.send(&format!("PUT /v1/jobs/{name}"), &json!({"command": ["true"]}));
            let problem = reply.problem(400);
            assert_mentions(&problem.detail, &["name", "not a valid name"]);
            assert!(!problem.detail.contains(char::is_control));
        }
        let other = json!({"name": "other", "command": ["true"]});
        let problem = cluster.api.send("PUT /v1/jobs/web", &other).problem(400);
        assert_eq!(problem.field.as_deref(), Some("name"));
    });
}

#[test]
fn bad_queries_and_small_bodies() {
    changes_nothing(|cluster| {
        let job = json!({"name": "new", "command": ["true"]});
        for (route, body, field) in [
            ("GET /v1/jobs?limit=many", None, "limit"),
            ("GET /v1/cells?limit=1001", None, "limit"),
            ("GET /v1/jobs?limt=5", None, "limt"),
            ("POST /v1/auctions?dryrun=true", Some(job.clone()), "dryrun"),
            ("POST /v1/auctions?dry_run=maybe", Some(job), "dry_run"),
            ("POST /v1/jobs/web/scale", Some(json!({"count": -2})), "count"),
            ("POST /v1/jobs/web/scale", Some(json!({"count": 4_000_000_000u64})), "count"),
            ("POST /v1/jobs/web/runs", Some(json!({"only": "some"})), "only"),
            ("POST /v1/auctions/stop", Some(json!({"job": "web"})), "index"),
        ] {
            let reply =
                body.map_or_else(|| cluster.api.call(route), |b| cluster.api.send(route, &b));
            assert_eq!(reply.problem(400).field.as_deref(), Some(field), "{route}");
        }
    });
}

#[test]
fn things_that_do_not_exist() {
    changes_nothing(|cluster| {
        for route in [
            "GET /v1/jobs/absent",
            "GET /v1/jobs/absent/instances",
            "POST /v1/jobs/absent/stop",
            "DELETE /v1/jobs/absent",
            "DELETE /v1/cells/absent",
            "GET /v1/absent",
        ] {
            assert_mentions(&cluster.api.call(route).problem(404).detail, &["absent"]);
        }
        cluster.api.call("PATCH /v1/jobs/web").problem(405);
    });
}

#[test]
fn a_missing_or_wrong_token() {
    changes_nothing(|cluster| {
        let url = &cluster.api.url;
        let strangers =
            [Api::new(url, ""), Api::new(url, "wrong"), cluster.auctioneer.api("join.token")];
        for stranger in strangers {
            stranger.call("GET /healthz").ok();
            for route in
                ["GET /v1/jobs", "GET /v1/cells", "DELETE /v1/jobs/web", "DELETE /v1/cells/c0"]
            {
                assert_mentions(&stranger.call(route).problem(401).detail, &["token"]);
            }
            stranger.send("PUT /v1/jobs/new", &json!({"command": ["true"]})).problem(401);
        }
    });
}

#[test]
fn an_oversized_body() {
    changes_nothing(|cluster| {
        let job = r#"{"command": ["true"]}"#;
        let padded = job.to_owned() + &" ".repeat(MAX_BODY_BYTES + 1 - job.len());
        assert_mentions(&put_text(cluster, padded).problem(413).detail, &["body"]);
    });
}

#[test]
fn a_byte_order_mark_and_crlf_are_not_bad_input() {
    changes_nothing(|cluster| {
        let job = serde_json::to_string_pretty(&cluster.service("web", IDLE, json!({}))).unwrap();
        put_text(cluster, format!("\u{feff}{}", job.replace('\n', "\r\n"))).ok();
    });
}
