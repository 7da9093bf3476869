//! Pulling: tags, digests, credentials and failures.

use std::net::TcpListener;

use bidwell_api::State;
use bidwell_api::reports::RepState;
use serde_json::json;

use crate::containers::{output, refusal};
use crate::harness::images::{
    IDLE_INSIDE, Images, REGISTRY_PASSWORD, REGISTRY_USER, Registry, container_job, docker,
};
use crate::harness::{Cluster, assert_mentions, own_address, wait_until, with};

const SHOW: &str = "cat /version";

/// The exact image of the cell's one instance.
fn exact_image(cluster: &Cluster) -> String {
    let mut state: RepState = cluster.rep_api("c0").call("GET /v1/state").json();
    state.instances.remove(0).image.unwrap()
}

#[test]
#[ignore = "needs Docker, docker-registry and busybox-static"]
fn a_tag_follows_the_registry_and_a_digest_needs_it_only_once() {
    let (images, mut registry) = (Images::new(), Registry::public());
    let tag = registry.push(&images.build("one", &[]), "shop/web:live");
    let cluster = Cluster::start().with_rep("c0", "");

    cluster.run(&container_job("web", &tag, IDLE_INSIDE, json!({})));
    let first = exact_image(&cluster);
    assert!(first.starts_with(&format!("{}/shop/web@sha256:", registry.address)), "{first}");

    registry.push(&images.build("two", &[]), "shop/web:live");
    assert_eq!(output(&cluster, &tag, SHOW, json!({})), "two");
    let absent = format!("{}/shop/web:typo", registry.address);
    assert_mentions(&refusal(&cluster, &absent, json!({})), &["image: ", &absent, "not found"]);

    let unpushed = format!("{}/unpushed", registry.address);
    docker(&["tag", &images.build("three", &[]), &unpushed]);
    assert_eq!(output(&cluster, &unpushed, SHOW, json!({})), "three");

    registry.stop();
    assert_eq!(output(&cluster, &first, SHOW, json!({})), "one");
    assert_mentions(&refusal(&cluster, &tag, json!({})), &["image: ", "connection refused"]);
}

#[test]
#[ignore = "needs Docker, docker-registry, htpasswd and busybox-static"]
fn a_private_image_needs_its_credentials_even_where_it_is_present() {
    let (images, registry) = (Images::new(), Registry::private());
    let id = images.build("private", &[]);
    let tag = registry.push(&id, "web");
    let cluster = Cluster::start().with_rep("c0", "");
    for (name, value) in [("right", format!("{REGISTRY_PASSWORD}\n")), ("wrong", "guess-9".into())]
    {
        cluster.api.send(&format!("PUT /v1/secrets/{name}"), &json!({"value": value})).ok();
    }
    let login =
        |name| json!({"registry_auth": {"username": REGISTRY_USER, "password_secret": name}});

    cluster.run(&container_job("web", &tag, IDLE_INSIDE, login("right")));
    let digest = exact_image(&cluster);
    assert!(!output(&cluster, &digest, "env", login("right")).contains(REGISTRY_PASSWORD));

    for image in [&tag, &digest] {
        assert_mentions(&refusal(&cluster, image, json!({})), &["image: ", "auth"]);
        assert_mentions(&refusal(&cluster, image, login("wrong")), &["image: ", "auth"]);
    }
    assert_mentions(&refusal(&cluster, &id, json!({})), &["image: ", "push it to a registry"]);
}

#[test]
#[ignore = "needs Docker, docker-registry and busybox-static"]
fn a_version_keeps_its_digest_through_a_moved_tag_a_bad_update_and_a_lost_registry() {
    let (images, mut registry) = (Images::new(), Registry::public());
    let tag = registry.push(&images.build("one", &[]), "web");
    let mut cluster = Cluster::start().with_rep("c0", "");
    let script = format!("{SHOW}; {IDLE_INSIDE}");
    let web = |image: &str| container_job("web", image, &script, json!({"pinned": true}));
    let first = cluster.run(&web(&tag)).instances[0].id;
    cluster.run(&container_job("exact", &exact_image(&cluster), &script, json!({})));

    cluster.put(&web(&format!("{tag}:typo")));
    cluster.wait_job("web", |job| job.spec.image.as_ref() == Some(&tag));
    assert_eq!(cluster.wait_running("web", 1).instances[0].id, first);

    registry.push(&images.build("two", &[]), "web");
    registry.stop();
    cluster.rep("c0").kill_and_restart();
    for name in ["exact", "web"] {
        let added = cluster.scale(name, 2).instances[1].id;
        assert_eq!(wait_until(|| cluster.logs(added, "stdout"), |seen| !seen.is_empty()), "one");
    }
}

#[test]
#[ignore = "needs Docker, docker-registry and busybox-static"]
fn running_a_task_again_follows_its_tag_and_a_plan_says_when_a_change_would() {
    let (images, registry) = (Images::new(), Registry::public());
    let tag = registry.push(&images.build("one", &[]), "web");
    let cluster = Cluster::start().with_rep("c0", "");
    let job = ["--name", "t", "--image", &tag, "--", "cat", "/version"];
    let cli = |words: &[&str]| cluster.cli(&[words, &job].concat());
    assert_eq!(cli(&["run"]).trim(), "one");

    registry.push(&images.build("two", &[]), "web");
    assert_mentions(&cli(&["plan", "--env", "A=b"]), &["looked up again", "/web@sha256:"]);
    assert!(!cli(&["plan", "--count", "2"]).contains("looked up again"));
    cluster.act("t", "restart");
    assert_eq!(cluster.logs(cluster.wait_finished("t").instances[0].id, "stdout"), "one");
    assert_eq!(cli(&["run"]).trim(), "two");
}

#[test]
#[ignore = "needs Docker"]
fn a_pull_that_hangs_yields_to_a_stop_and_to_a_crash() {
    let silent = TcpListener::bind((own_address(), 0)).unwrap();
    let image = format!("{}/web", silent.local_addr().unwrap());
    let mut cluster = Cluster::start().with_rep("c0", "");
    let task = with(container_job("slow", &image, "true", json!({})), json!({"kind": "task"}));
    cluster.put(&task);
    let _first_pull = silent.accept().unwrap();
    assert_eq!(cluster.counts("slow").starting, 1);

    cluster.rep("c0").kill_and_restart();
    let held = || cluster.rep_api("c0").call("GET /v1/state").json::<RepState>().instances.len();
    wait_until(held, |&held| held == 1);

    cluster.act("slow", "stop");
    cluster.wait_empty();
    assert_eq!(cluster.history("slow")[0].state, State::Stopped);
    assert_eq!(cluster.counts("slow").failed + cluster.counts("slow").lost, 0);
}
