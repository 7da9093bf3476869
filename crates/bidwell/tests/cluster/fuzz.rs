//! Damaged queries, headers, bodies and settings files, given to the real daemons.

use std::fs;
use std::process::Stdio;

use bidwell_fuzzing::{damaged, damaged_text, fuzz};
use proptest::sample::select;
use reqwest::header::{HeaderValue, IF_MATCH};
use serde_json::json;

use crate::harness::{AUCTIONEER, Cluster, REP, Reply, command, scratch};

const CASES: u32 = 200;

fn is_answered(reply: Reply, refusal: u16) {
    if reply.status != 200 {
        assert!(!reply.problem(refusal).detail.is_empty());
    }
}

#[test]
fn page_cursors_and_queries() {
    let cluster = Cluster::start().with_fleet(2, "");
    cluster.run(&json!({"name": "web", "command": ["true"], "count": 20}));
    let lists = select(&["jobs", "cells", "jobs/web/instances", "jobs/web", "audit", "tokens"][..]);
    let cursors = damaged_text(&["7_019b8a2e-0000-7000-8000-000000000000", "web", "12"]);
    fuzz(CASES, (lists.clone(), cursors), |(list, after)| {
        let request = cluster.api.request(&format!("GET /v1/{list}"));
        is_answered(Reply::to(request.query(&[("after", after)])).unwrap(), 400);
    });
    let queries =
        damaged_text(&["limit=10&index=3", "state=running&current=true", "index=4294967295"]);
    fuzz(CASES, (lists, queries), |(list, query)| {
        is_answered(cluster.api.call(&format!("GET /v1/{list}?{query}")), 400);
    });
}

#[test]
fn if_match_lets_a_change_through_only_if_it_names_the_revision() {
    let cluster = Cluster::start();
    let job = json!({"name": "web", "command": ["true"]});
    let revision = cluster.put(&job).revision.to_string();
    fuzz(CASES, damaged(&["\"1\"", "\"2\", \"30\"", "W/\"2\"", "*"]), |bytes| {
        let Ok(header) = HeaderValue::from_bytes(&bytes) else { return };
        let request = cluster.api.request("PUT /v1/jobs/web").body(job.to_string());
        let reply = Reply::to(request.header(IF_MATCH, header)).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(reply.status != 200 || text.contains(&revision) || text.trim() == "*");
        is_answered(reply, 412);
    });
}

#[test]
fn any_job_that_parses_can_be_auctioned() {
    const JOBS: &[&str] = &[
        r#"{"name":"a","command":["x"],"count":9,"resources":{"cpu":1,"gpu":0.5,"memory":"1GiB"}}"#,
        r#"{"name":"a","command":["x"],"max_per_cell":1,"spread_by":"rack","ports":{"p":80}}"#,
        r#"{"name":"a","command":["x"],"policy":"pack","constraints":["rack >= 1"],"priority":1}"#,
    ];
    let cluster = Cluster::start().with_fleet(3, "--racks 2 --gpu 2");
    fuzz(CASES * 2, damaged(JOBS), |body| {
        let request = cluster.api.request("POST /v1/auctions?dry_run=true");
        is_answered(Reply::to(request.body(body)).unwrap(), 400);
    });
}

#[test]
fn settings_files() {
    const OF_REP: &[&str] = &[
        "name = \"a\"\ncpu = 8\nmemory = \"16GiB\"\nslots = 250\nports = \"20000-29999\"\n",
        "attr = { disk = \"ssd\" }\nresource = { seats = 4 }\nsimulated = true\n",
        "maintenance = [\"2030-01-31T22:00:00Z/2h\"]\nallow_user = [\"nobody\"]\nlog_limit = \"1MiB\"\n",
    ];
    const OF_AUCTIONEER: &[&str] =
        &["cell_timeout = \"4s\"\nretain = \"24h\"\nlog_level = \"info\"\n"];
    let folder = scratch();
    let file = folder.path().join("settings.toml");
    for (program, samples) in [(REP, OF_REP), (AUCTIONEER, OF_AUCTIONEER)] {
        let complaint = |bytes: &[u8]| {
            fs::write(&file, bytes).unwrap();
            // This folder cannot be made, so even good settings start nothing.
            let mut daemon = command(program);
            daemon.args(["--data-dir", "/dev/null/data", "--config"]).arg(&file);
            let output = daemon.stdin(Stdio::null()).output().unwrap();
            let complaint = String::from_utf8_lossy(&output.stderr).into_owned();
            assert!(matches!(output.status.code(), Some(1 | 2)), "{}: {complaint}", output.status);
            complaint
        };
        for sample in samples {
            assert!(complaint(sample.as_bytes()).contains("/dev/null/data"));
        }
        let nested = format!("attr = {}", "[".repeat(100_000));
        assert!(complaint(nested.as_bytes()).contains("settings.toml"));
        fuzz(CASES / 4, damaged(samples), |bytes| {
            let complaint = complaint(&bytes);
            assert!(complaint.contains("error: ") && !complaint.contains('\x1b'), "{complaint:?}");
        });
    }
}

#[test]
fn a_damaged_backup_is_refused_and_restores_nothing() {
    const STORED: &str = include_str!("fixtures/backup-version-1");
    fuzz(CASES / 4, damaged(&[STORED]), |bytes| {
        if bytes.starts_with(STORED.trim_end().as_bytes()) {
            return;
        }
        let folder = scratch();
        let (file, data) = (folder.path().join("backup"), folder.path().join("data"));
        fs::write(&file, bytes).unwrap();
        let mut restore = command(env!("CARGO_BIN_EXE_bidwell"));
        let output =
            restore.arg("restore").arg(&file).arg("--data-dir").arg(&data).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert_eq!(fs::read_dir(data).map_or(0, Iterator::count), 0);
    });
}
