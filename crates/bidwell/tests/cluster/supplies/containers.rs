use serde_json::json;

use super::shelf::{Shelf, tar_gz};
use super::{names_in, output};
use crate::harness::images::{Images, container_job};
use crate::harness::{Cluster, assert_mentions, wait_until, with};

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_container_finds_its_supplies_in_the_work_folder_and_at_absolute_paths() {
    let (images, shelf) = (Images::new(), Shelf::start());
    let image = images.build("one", &["USER app"]);
    let mut cluster = Cluster::start().with_rep("a", "");
    cluster.api.send("PUT /v1/secrets/key", &json!({"value": "open sesame"})).ok();
    let script = "#!/bin/sh\ncat /etc/app.conf /srv/a /srv/b; tool; cat /run/secrets/key key | wc -c; touch new";
    let task = json!({
        "name": "t", "kind": "task", "image": image, "command": ["./server"],
        "files": {"/etc/app.conf": "conf\n", "/srv/b": "b\n"},
        "secrets": {"files": {"/run/secrets/key": "key", "key": "key"}},
        "artifacts": [
            shelf.put("/server", script),
            with(shelf.put("/site.tgz", tar_gz(&[("a", "a\n")])), json!({"into": "/srv"})),
            with(shelf.put("/tool", "#!/bin/sh\nid -u"), json!({"into": "/bin"})),
        ],
    });
    assert_eq!(output(&cluster, &task), "conf\na\nb\n1234\n22\n");
    let secret = json!({"kind": "task", "secrets": {"files": {"tls/key": "key"}}});
    assert_eq!(output(&cluster, &container_job("s", &image, "wc -c <tls/key", secret)), "11\n");
    let work = cluster.rep("a").dir.join("processes/work");
    wait_until(|| names_in(&work), |names| names.iter().all(|name| !name.contains('.')));
}

#[test]
#[ignore = "needs root, Docker and busybox-static"]
fn a_volume_belongs_to_the_containers_user() {
    let images = Images::new();
    let image = images.build("one", &["USER app"]);
    let cluster = Cluster::start().with_rep("a", "");
    let run = |name, script: &str, more| {
        let task = with(json!({"kind": "task", "volumes": {"db": "/var/lib/db"}}), more);
        let script = format!("cd $BIDWELL_VOLUME_DB && {script}");
        output(&cluster, &container_job(name, &image, &script, task))
    };
    let show = "stat -c '%a %u' . log";
    let create = format!("chmod 700 . && echo x >log && {show}");
    assert_eq!(run("own", &create, json!({})), "700 1234\n644 1234\n");
    assert_eq!(run("root", show, json!({"user": "root"})), "700 1234\n644 1234\n");
    assert_eq!(run("number", show, json!({"user": "77"})), "700 77\n644 77\n");
    let reads = json!({"user": "77", "volumes": {"db": {"path": "/db", "read_only": true}}});
    assert_mentions(&run("read", "cat log; ! touch new 2>&1", reads), &["x\n", "Read-only"]);
    let volumes = json!({"db": {"path": "/db", "read_only": true}, "copies": "/copies"});
    let copy = "tar -czf /copies/db.tgz -C /db . && tar -xzOf /copies/db.tgz ./log";
    assert_eq!(run("copy", copy, json!({"user": "root", "volumes": volumes})), "x\n");
}
