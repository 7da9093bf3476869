//! A service's life, from `run` to `rm`.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Dev, assert_has, eventually, example, is_alive};

#[test]
fn a_service_is_scaled_stopped_started_restarted_and_removed() {
    let dev = Dev::start("");
    let run = "run --name nap --kind service -- sleep 600";
    let pid = |report: Value| report["instances"][0]["pid"].clone();
    let first = pid(dev.json(run));
    assert_eq!(pid(dev.json(run)), first);
    assert_has(&dev.ok("scale nap 3"), &["nap: 3 running", "cell-1", "cell-2", "cell-3"]);
    assert_has(&dev.ok("status"), &["nap", "service", "3 running"]);
    assert_eq!(pid(dev.json("scale nap 1")), first);

    dev.ok("stop nap");
    assert!(!is_alive(&first));
    assert_has(&dev.ok("why nap"), &["bidwell start nap"]);
    let second = pid(dev.json("start nap"));
    assert!(is_alive(&second));
    let third = pid(dev.json("restart nap"));
    assert!(is_alive(&third) && !is_alive(&second));
    dev.ok("stop nap");
    let fourth = pid(dev.json(run));
    assert!(is_alive(&fourth));

    dev.ok("rm nap");
    eventually("its process ends", || (!is_alive(&fourth)).then_some(()));
    dev.fails("status nap", 1, "`bidwell status` lists the jobs");
}

#[test]
fn the_ids_that_status_shows_name_instances_for_logs_and_exec() {
    let dev = Dev::start("--cells 1");
    dev.ok(
        "run --name two --kind service -n 2 -- sh -c 'echo I am $BIDWELL_INDEX; exec sleep 600'",
    );
    let status = dev.ok("status two");
    let mut rows = status.lines().skip_while(|line| !line.starts_with("INDEX"));
    let column = rows.next().unwrap().find(" ID ").unwrap();
    for index in 0..2 {
        let id = rows.next().unwrap()[column..].split_whitespace().next().unwrap();
        let inside = dev.ok(&format!("exec two --instance {id} -- printenv BIDWELL_INDEX"));
        assert_eq!(inside, format!("{index}\n"));
        let logs = || dev.ok(&format!("logs two --instance {id}"));
        eventually("it has written", || (logs() == format!("I am {index}\n")).then_some(()));
    }
    dev.fails("exec two --instance xyz -- true", 1, "no running instance xyz");
}

#[test]
fn a_crash_loop_is_explained_with_harmless_last_lines() {
    let dev = Dev::start("--cells 1");
    dev.ok(r#"run --detach --name bad --kind service -- sh -c 'printf "no \033[2Jconfig\n" >&2; exit 3'"#);
    eventually("it has restarted twice", || {
        (dev.json("why bad")["failures"][0]["restarts"].as_u64() >= Some(2)).then_some(())
    });
    assert_has(&dev.ok("why bad"), &["exited with code 3", "restarts", "no \\u{1b}[2Jconfig"]);
    let ran = dev.fails("restart bad", 1, "keeps restarting");
    assert_has(&ran.stdout, &["exited with code 3", "config"]);
    let ran = dev.fails("run --name absent --kind service -- no-such-program", 1, "absent");
    assert_has(&ran.stdout, &["could not start", "no-such-program"]);
}

#[test]
fn a_waiting_service_names_its_rule() {
    let dev = Dev::start("--cells 1");
    dev.fails("run --kind service -c 'disk == ssd' -- sleep 600", 1, "`disk == ssd`");
}

#[test]
fn the_web_example_serves_and_moves_when_its_cell_is_lost() {
    let dev = Dev::start("");
    let first = dev.json(&format!("run {}", example("web.toml")))["instances"][0].clone();
    eventually("it serves", || fetch(&first));
    eventually("it logs the request", || {
        dev.run("logs web").stderr.contains("GET /").then_some(())
    });

    dev.lose(&first["cell"]);
    let cell = first["cell"].as_str().unwrap();
    eventually("it serves from another cell", || {
        let status = dev.json("status web");
        status["instances"].as_array()?.iter().filter(|one| one["cell"] != cell).find_map(fetch)
    });
    assert_has(&dev.stderr(), &[cell, "not restarted"]);
    assert_has(&dev.ok("cells"), &["suspect", &format!("bidwell cells rm {cell}")]);
    assert_eq!(
        dev.json(&format!("cells rm {cell}"))["items"],
        json!([{"name": cell, "change": "removed"}])
    );
    assert!(!dev.ok("cells").contains(cell));

    drop(dev);
    assert!(!is_alive(&first["pid"]), "the lost cell's work outlived the cluster");
}

fn fetch(instance: &Value) -> Option<()> {
    let port = instance["ports"]["http"].as_u64()? as u16;
    let mut server = TcpStream::connect(("127.0.0.1", port)).ok()?;
    let mut reply = String::new();
    server.write_all(b"GET / HTTP/1.0\r\n\r\n").ok()?;
    server.read_to_string(&mut reply).ok()?;
    reply.starts_with("HTTP/1.0 200").then_some(())
}
