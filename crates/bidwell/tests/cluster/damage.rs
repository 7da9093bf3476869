//! A store that cannot be trusted is refused and left as it is, and a sound one stays small.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::harness::{AUCTIONEER, Cluster, Process, assert_mentions, command, wait_until};

const PAGE: usize = 4096;

/// A store of many pages, of which the audit log fills some, and no auctioneer.
fn used_cluster() -> Cluster {
    let mut cluster = Cluster::start();
    for number in 0..60 {
        cluster.put(&json!({"name": format!("job-{number}"), "command": ["true"]}));
    }
    cluster.auctioneer.kill();
    cluster
}

#[track_caller]
fn assert_refused(dir: &Path, cause: &str) {
    let files =
        || ["state.db", "state.db-wal"].map(|name| fs::read(dir.join(name)).unwrap_or_default());
    let before = files();
    let mut start = command(AUCTIONEER);
    start.args(["--listen", "127.0.0.1:0", "--data-dir"]).arg(dir);
    let log = dir.with_extension("refusal");
    fs::write(&log, "").unwrap();
    let mut auctioneer = Process::spawn(start, log);
    assert_eq!(auctioneer.wait_exit().code(), Some(1));
    assert_mentions(&auctioneer.output(), &[cause]);
    assert!(files() == before, "the store was changed");
}

#[test]
fn a_store_that_is_cut_short_zeroed_or_garbled_in_any_page_is_refused() {
    let cluster = used_cluster();
    // Closing the store moves its log into it.
    cluster.edit_store("VACUUM");
    let dir = &cluster.auctioneer.dir;
    let sound = fs::read(dir.join("state.db")).unwrap();
    let cuts = [0, 50, PAGE, sound.len() - PAGE, sound.len() - 100];
    let mut damaged = cuts.map(|length| sound[..length].to_vec()).to_vec();
    for page in (0..sound.len()).step_by(PAGE) {
        damaged.extend([0, 0xa5].map(|filler| {
            let mut bytes = sound.clone();
            bytes[page..page + PAGE].fill(filler);
            bytes
        }));
    }
    for bytes in damaged {
        fs::write(dir.join("state.db"), bytes).unwrap();
        assert_refused(dir, "damaged");
    }
}

#[test]
fn a_log_without_its_store_and_a_store_with_a_garbled_log_are_refused() {
    let mut cluster = used_cluster();
    let dir = cluster.auctioneer.dir.clone();
    let [store, wal] = ["state.db", "state.db-wal"].map(|name| dir.join(name));
    let [sound_store, sound_wal] = [&store, &wal].map(|file| fs::read(file).unwrap());

    fs::remove_file(&store).unwrap();
    assert_refused(&dir, "missing");
    fs::write(&store, "").unwrap();
    assert_refused(&dir, "empty");
    fs::write(&store, sound_store).unwrap();
    fs::write(&wal, vec![0; sound_wal.len()]).unwrap();
    assert_refused(&dir, "state.db-wal");

    fs::write(&wal, sound_wal).unwrap();
    cluster.auctioneer.start_again();
    assert_eq!(cluster.jobs().len(), 60);
}

#[test]
fn a_newer_store_a_bad_record_and_an_unfinished_restore_are_refused() {
    let cluster = used_cluster();
    let dir = &cluster.auctioneer.dir;
    cluster.edit_store("UPDATE records SET value = '{' WHERE key = 'job/job-7'");
    assert_refused(dir, "job/job-7");
    cluster.edit_store("PRAGMA user_version = 99");
    assert_refused(dir, "version 99, from a newer Bidwell");
    fs::rename(dir.join("state.db"), dir.join("state.db.restoring")).unwrap();
    assert_refused(dir, "restore into this folder did not finish");
}

#[test]
fn two_auctioneers_cannot_share_a_folder() {
    let cluster = Cluster::start();
    assert_refused(&cluster.auctioneer.dir, "in use by another daemon");
    cluster.put(&json!({"name": "web", "command": ["true"]}));
}

#[test]
fn the_store_and_its_log_stay_small_while_jobs_come_and_go() {
    let cluster = Cluster::start();
    let env = json!({"PAD": "x".repeat(100_000)});
    for number in 0..120 {
        let name = format!("job-{number}");
        cluster.put(&json!({"name": name, "command": ["true"], "env": env}));
        if number % 50 == 0 {
            cluster.api.call("POST /v1/backups").ok();
        }
        cluster.remove(&name);
    }
    let megabytes = |name| fs::metadata(cluster.auctioneer.dir.join(name)).unwrap().len() >> 20;
    wait_until(
        || (megabytes("state.db"), megabytes("state.db-wal")),
        |&(db, wal)| db < 1 && wal <= 8,
    );
}
