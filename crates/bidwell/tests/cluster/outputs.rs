//! What tasks declare as outputs is kept, and sent, for exactly as long as their job is.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use bidwell_api::{InstanceId, OUTPUTS_HEADER};
use serde_json::json;

use crate::harness::images::{Images, container_job};
use crate::harness::{Api, Cluster, IDLE, wait_until};

fn route(id: InstanceId) -> String {
    format!("GET /v1/instances/{id}/outputs")
}

/// The files, and what was left out.
fn fetch(api: &Api, id: InstanceId) -> (BTreeMap<String, String>, String) {
    let reply = api.call(&route(id));
    let left_out = reply.headers.get(OUTPUTS_HEADER).map(|it| it.to_str().unwrap().to_owned());
    let body = reply.ok();
    let mut archive = tar::Archive::new(body.as_bytes());
    let files = archive.entries().unwrap().map(|entry| {
        let (mut entry, mut text) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut text).unwrap();
        (entry.path().unwrap().display().to_string(), text)
    });
    (files.collect(), left_out.unwrap())
}

#[test]
fn only_declared_files_are_sent_and_only_to_their_owner() {
    let cluster = Cluster::start().with_rep("c0", "");
    std::fs::write(cluster.out().join("private"), "not an output").unwrap();
    let long = "n".repeat(200);
    let script = format!(
        "mkdir -p out/{long}; seq 200000 >out/{long}/big; : >a.csv; echo no >b.txt; \
         ln -s $OUT/private link.csv; ln -s $OUT out/folder; ln -s $OUT via; mkfifo pipe.csv"
    );
    let more = json!({"outputs": ["out", "*.csv", "via/private"], "team": "ours"});
    let id = cluster.finish(&cluster.task("task", &script, more)).instances[0].id;

    let token = |team| cluster.token(team, "deploy", json!({"teams": [team]}));
    let (files, left_out) = fetch(&token("ours"), id);
    let numbers: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
    assert!(
        files == [("a.csv".into(), String::new()), (format!("out/{long}/big"), numbers)].into()
    );
    assert_eq!(left_out, r#"{"unmatched":[2],"skipped":3}"#);
    token("theirs").call(&route(id)).problem(403);
    let running = cluster.run(&cluster.task("idle", IDLE, json!({"outputs": ["."]})));
    cluster.api.call(&route(running.instances[0].id)).problem(409);
}

#[test]
fn outputs_outlast_thousands_of_later_tasks_and_go_with_their_job() {
    let mut cluster = Cluster::start().with_rep("c0", "");
    let script = "pwd >>$OUT/folders; echo kept >result; mkdir scratch; : >scratch/file";
    let job = cluster.finish(&cluster.task("task", script, json!({"outputs": ["result"]})));
    let folder = PathBuf::from(&cluster.lines("folders")[0]);
    cluster.finish(&json!({"name": "flood", "kind": "task", "command": ["true"], "count": 2001}));
    wait_until(|| folder.join("scratch").exists(), |exists| !exists);
    cluster.rep("c0").kill_and_restart();

    let id = job.instances[0].id;
    wait_until(|| cluster.api.call(&route(id)).status, |&status| status == 200);
    assert_eq!(fetch(&cluster.api, id).0, [("result".into(), "kept\n".into())].into());
    cluster.remove("task");
    wait_until(|| folder.exists(), |exists| !exists);
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_container_has_outputs_too() {
    let images = Images::new();
    let cluster = Cluster::start().with_rep("c0", "");
    let script = "cd $BIDWELL_WORK_DIR; echo $BIDWELL_ITEM >result; ln -s /etc/hostname link";
    let more = json!({"kind": "task", "outputs": ["*"], "each": ["inside"]});
    let job = cluster.finish(&container_job("task", &images.build("one", &[]), script, more));
    let files = fetch(&cluster.api, job.instances[0].id).0;
    assert_eq!(files, [("result".into(), "inside\n".into())].into());
}
