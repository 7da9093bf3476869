use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{names_in, output};
use crate::harness::{Cluster, IDLE, assert_mentions, text, wait_until, with};

#[test]
fn a_volume_outlives_its_job_until_it_is_removed() {
    let mut cluster = Cluster::start().with_rep("a", "");
    let uses = json!({"volumes": {"my-data": "var/data"}});
    let script = "echo $BIDWELL_JOB >>var/data/log; cat $0/log";
    let append = |cluster: &Cluster, name, team: Option<&str>| {
        let command = ["sh", "-c", script, "${BIDWELL_VOLUME_MY_DATA}"];
        let more = with(uses.clone(), json!({"command": command, "team": team}));
        output(cluster, &cluster.task(name, "", more))
    };
    assert_eq!(append(&cluster, "one", None), "one\n");
    assert_eq!(append(&cluster, "two", None), "one\ntwo\n");
    assert_eq!(append(&cluster, "theirs", Some("other")), "theirs\n");

    cluster.run(&cluster.service("db", IDLE, uses.clone()));
    cluster.rep("a").kill_and_restart();
    let remove = |cluster: &Cluster| cluster.rep_api("a").call("DELETE /v1/volumes/my-data~~0");
    assert_mentions(&remove(&cluster).problem(409).detail, &["uses the volume"]);
    cluster.remove("db");
    cluster.wait_empty();
    remove(&cluster).ok();
    remove(&cluster).ok();
    cluster.rep_api("a").call("DELETE /v1/volumes/my-data").problem(400);

    let dir = cluster.rep("a").dir.join("volumes");
    let [left] = &names_in(&dir)[..] else { panic!("{:?}", names_in(&dir)) };
    let note = fs::read_to_string(dir.join(left).join("volume.json")).unwrap();
    assert_eq!(note, "{\"format\":1,\"name\":\"my-data\",\"team\":\"other\",\"index\":0}\n");
    wait_until(|| cluster.api.call("DELETE /v1/volumes/my-data").status, |status| *status < 300);
    assert_eq!(append(&cluster, "anew", None), "anew\n");
}

#[test]
fn a_used_volume_that_is_missing_fails_the_start() {
    let mut cluster = Cluster::start().with_rep("a", "");
    let uses = json!({"volumes": {"v": "data"}, "restart": {"delay": "10ms", "max_delay": "50ms"}});
    let job = cluster.service("db", &format!("echo x >>data/log; cat data/log; {IDLE}"), uses);
    let lines = |cluster: &Cluster| {
        let id = cluster.wait_running("db", 1).instances[0].id;
        wait_until(|| cluster.logs(id, "stdout"), |seen| !seen.is_empty()).lines().count()
    };
    cluster.put(&job);
    assert_eq!(lines(&cluster), 1);
    cluster.act("db", "stop");
    cluster.wait_empty();
    cluster.auctioneer.kill_and_restart();

    let dir = cluster.rep("a").dir.join("volumes");
    fs::rename(&dir, dir.with_extension("away")).unwrap();
    cluster.act("db", "start");
    let reasons = || cluster.history("db").into_iter().filter_map(|one| one.reason).collect();
    let reasons: String = wait_until(reasons, |all: &String| all.contains("is missing"));
    assert_mentions(&reasons, &["volumes.v: ", text(&dir), "bidwell volumes rm v --index 0"]);
    assert!(!dir.exists());
    fs::rename(dir.with_extension("away"), &dir).unwrap();
    assert_eq!(lines(&cluster), 2);

    // As a removal that failed leaves it.
    cluster.remove("db");
    cluster.wait_empty();
    let folder = dir.join(&names_in(&dir)[0]);
    fs::rename(&folder, folder.with_extension("0.removed")).unwrap();
    wait_until(|| cluster.api.call("DELETE /v1/volumes/v").status, |status| *status < 300);
    assert_eq!(names_in(&dir), [""; 0]);
    cluster.put(&job);
    assert_eq!(lines(&cluster), 1);
}

#[test]
#[ignore = "needs root, with the right to mount"]
fn a_volume_follows_its_user_and_is_closed_to_others() {
    let mut cluster = Cluster::start().with_rep("a", "--allow-user daemon");
    let (bystander, uses) = (cluster.out().join("bystander"), json!({"volumes": {"v": "data"}}));
    fs::write(&bystander, "").unwrap();
    let fill = "mkdir -m 700 data/d && echo x >data/d/f && ln -s $OUT/bystander data/link";
    output(&cluster, &cluster.task("fill", &format!("{fill} && chmod 700 data"), uses.clone()));

    let as_daemon = with(uses.clone(), json!({"user": "daemon"}));
    let look = "echo y >>data/d/f && stat -c '%a %U' data data/d && chmod 755 data data/d";
    assert_eq!(
        output(&cluster, &cluster.task("look", look, as_daemon)),
        "700 daemon\n700 daemon\n"
    );
    assert_eq!(bystander.metadata().unwrap().uid(), 0);

    let reads = json!({"volumes": {"v": {"path": "data", "read_only": true}}});
    let seen = output(&cluster, &cluster.task("read", "cat data/d/f; ! touch data/g 2>&1", reads));
    assert_mentions(&seen, &["x\ny\n", "Read-only file system"]);

    cluster.run(&cluster.service("db", &format!("pwd >$OUT/work; {IDLE}"), uses));
    let work = wait_until(|| cluster.lines("work"), |lines| !lines.is_empty()).remove(0);
    let dir = cluster.rep("a").dir.join("volumes");
    let file = dir.join(&names_in(&dir)[0]).join("data/d/f");
    let peek = format!("cat {work}/data/d/f {} 2>&1; true", text(&file));
    let seen = output(&cluster, &cluster.task("neighbour", &peek, json!({})));
    assert!(file.exists() && seen.matches("Permission denied").count() == 2, "{seen}");
}
