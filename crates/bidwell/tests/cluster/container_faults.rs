//! Containers through the death of a rep, a shim, a supervisor or the engine.

use std::fs;

use bidwell_api::{InstanceId, InstanceStatus, State};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::images::{
    EngineRelay, IDLE_INSIDE, Images, container_job, docker, has_container,
};
use crate::harness::{Cluster, assert_mentions, is_alive, stays, text, wait_until};

/// A task that ends with code 5 once it is sent `SIGHUP`.
fn start(cluster: &Cluster, name: &str, image: &str) -> InstanceStatus {
    let script = format!("trap 'echo after; exit 5' HUP; echo before; {IDLE_INSIDE}");
    cluster.put(&container_job(name, image, &script, json!({"kind": "task"})));
    let started = cluster.wait_job(name, |job| job.counts.running == 1).instances.remove(0);
    wait_until(|| cluster.logs(started.id, "stdout"), |seen| seen == "before\n");
    started
}

fn let_end(id: InstanceId) {
    docker(&["kill", "--signal", "HUP", &format!("bidwell-{id}")]);
}

/// The instance's shim, known by its arguments, and that one's parent.
fn shim_and_supervisor(id: InstanceId) -> [Pid; 2] {
    let arguments = format!("bidwell-shim\0bidwell-{id}\0");
    let mut processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let is_shim = |path: &_| fs::read(path).is_ok_and(|line| line == arguments.as_bytes());
    let shim = processes.find(|path| is_shim(&path.join("cmdline"))).unwrap();
    let stat = fs::read_to_string(shim.join("stat")).unwrap();
    let fields: Vec<_> = stat.split(' ').collect();
    [fields[0], fields[3]].map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap())
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_restarted_rep_adopts_its_containers_with_their_logs_and_exit_codes() {
    let images = Images::new();
    let image = images.build("one", &[]);
    let mut cluster = Cluster::start().with_rep("c0", "");
    let [stayer, leaver] = ["stayer", "leaver"].map(|name| start(&cluster, name, &image));

    cluster.rep("c0").kill();
    kill_process(shim_and_supervisor(stayer.id)[0], Signal::TERM).unwrap();
    let_end(leaver.id);
    wait_until(|| has_container(leaver.id), |has| !has);
    cluster.rep("c0").start_again();
    cluster.wait_finished("leaver");
    assert!(is_alive(stayer.pid.unwrap()));
    let_end(stayer.id);

    for (name, id) in [("stayer", stayer.id), ("leaver", leaver.id)] {
        let ended = cluster.wait_finished(name).instances.remove(0);
        assert_eq!((ended.id, ended.exit_code), (id, Some(5)));
        assert_eq!(cluster.logs(id, "stdout"), "before\nafter\n");
    }
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_container_is_removed_before_the_loss_of_its_shim_or_supervisor_is_reported() {
    let images = Images::new();
    let image = images.build("one", &[]);
    let mut cluster = Cluster::start().with_rep("c0", "");
    for (name, victim, is_unwatched) in [("shim", 0, false), ("super", 1, false), ("away", 1, true)]
    {
        let id = start(&cluster, name, &image).id;
        if is_unwatched {
            cluster.rep("c0").kill();
        }
        kill_process(shim_and_supervisor(id)[victim], Signal::KILL).unwrap();
        if is_unwatched {
            cluster.rep("c0").start_again();
        }
        assert_eq!(cluster.wait_finished(name).instances[0].state, State::Lost);
        assert!(!has_container(id));
    }
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_rep_removes_its_own_leftovers_and_no_other_cells() {
    let images = Images::new();
    let image = images.build("one", &[]);
    let mut cluster = Cluster::start().with_rep("c0", "");
    let neighbours = Cluster::start().with_rep("c0", "");
    let (own, theirs) = (start(&cluster, "own", &image).id, start(&neighbours, "own", &image).id);

    let format = r#"bidwell.owner={{index .Config.Labels "bidwell.owner"}}"#;
    let owner = docker(&["inspect", "--format", format, &format!("bidwell-{own}")]);
    let leftover: InstanceId = format!("f{}", &own.to_string()[1..]).parse().unwrap();
    let (name, instance) = (format!("bidwell-{leftover}"), format!("bidwell.instance={leftover}"));
    docker(&["create", "--name", &name, "--label", &owner, "--label", &instance, &image]);
    cluster.rep("c0").kill_and_restart();
    wait_until(|| has_container(leftover), |has| !has);
    assert!(has_container(own) && has_container(theirs));

    cluster.rep("c0").kill();
    kill_process(shim_and_supervisor(own)[0], Signal::KILL).unwrap();
    bidwell_rep::stop_all(&cluster.rep("c0").dir).unwrap();
    assert!(!has_container(own) && has_container(theirs));
}

#[test]
fn a_cell_without_an_engine_does_not_bid_and_says_so() {
    let relay = EngineRelay::new();
    let cluster =
        Cluster::start().with_rep("c0", &format!("--engine-socket {}", text(&relay.socket)));
    cluster.put(&container_job("web", "localhost/web", "true", json!({})));
    assert_mentions(
        &cluster.wait_unplaced("web", "no_engine").message,
        &["c0", "no container engine"],
    );
    assert_mentions(&cluster.cli(&["why", "web"]), &["no container engine"]);
    assert_mentions(&cluster.cli(&["cells"]), &["c0 has no container engine"]);
    assert_eq!(cluster.finish(&cluster.task("plain", "true", json!({}))).counts.succeeded, 1);
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_cell_follows_its_engine_as_that_comes_and_goes() {
    let (images, relay) = (Images::new(), EngineRelay::new());
    let image = images.build("one", &[]);
    let cluster =
        Cluster::start().with_rep("c0", &format!("--engine-socket {}", text(&relay.socket)));
    cluster.put(&container_job("early", &image, "true", json!({"kind": "task"})));
    cluster.wait_unplaced("early", "no_engine");
    relay.mend();
    assert_eq!(cluster.wait_finished("early").counts.succeeded, 1);

    let [survivor, orphan] = ["survivor", "orphan"].map(|name| start(&cluster, name, &image).id);
    relay.cut();
    kill_process(shim_and_supervisor(orphan)[0], Signal::KILL).unwrap();
    wait_until(|| cluster.cell("c0").facilities, Vec::is_empty);
    stays(1, 2, || cluster.cell("c0").instances);

    relay.mend();
    assert_eq!(cluster.wait_finished("orphan").counts.lost, 1);
    assert!(!has_container(orphan));
    let_end(survivor);
    assert_eq!(cluster.wait_finished("survivor").instances[0].exit_code, Some(5));
    assert_eq!(cluster.logs(survivor, "stdout"), "before\nafter\n");
    cluster.wait_empty();
}
