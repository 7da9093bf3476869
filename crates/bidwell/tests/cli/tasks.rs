//! Running tasks and reading their output.

use std::io::Read;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Dev, assert_has, eventually, example};

#[test]
fn a_task_gives_its_output_and_exit_code() {
    let dev = Dev::start("--cells 1");
    let ran =
        dev.fails("run -e WHO=you -- sh -c 'echo hi $WHO; echo oops >&2; exit 7'", 7, "oops\n");
    assert_eq!(ran.stdout, "hi you\n");
    dev.fails("run --timeout 50ms -- sleep 600", 124, "timed out");
    dev.fails("run -- sh -c 'kill -9 $$'", 137, "signal 9");
    dev.fails("run -- no-such-program", 127, "no-such-program");

    let report = dev.json("run -- echo hi");
    assert_eq!(report["exit_code"], 0);
    assert_eq!(report["output"][0]["text"], "hi\n");
    let binary = dev.command(r"run -- printf '\377\033\r\n\342'").output().unwrap();
    assert_eq!(binary.stdout, b"\xff\x1b\r\n\xe2");
}

#[test]
fn every_attempt_is_shown_and_the_last_decides() {
    let dev = Dev::start("--cells 1");
    let script = "sh -c 'echo try $BIDWELL_ATTEMPT; test $BIDWELL_ATTEMPT = 2'";
    assert_eq!(dev.ok(&format!("run --name flaky --retries 3 -- {script}")), "try 1\ntry 2\n");
    assert_eq!(dev.ok("logs flaky"), "try 2\n");
    assert_eq!(dev.ok("logs flaky --previous"), "try 1\n");
}

#[test]
fn a_finished_task_runs_again_and_shows_only_the_new_output() {
    let dev = Dev::start("--cells 1");
    let line = "run --name again -- echo '${BIDWELL_INSTANCE}'";
    let (first, second) = (dev.ok(line), dev.ok(line));
    assert_ne!(first, second);
    assert_eq!(second.lines().count(), 1);
    dev.ok("stop again");
    assert_ne!(dev.ok(line), second);
    assert_eq!(dev.ok("restart again").lines().count(), 1);
    assert_eq!(dev.ok("run --name again -- echo changed"), "changed\n");
    assert_eq!(dev.ok("scale again 2"), "[1] changed\n");
}

#[test]
fn a_thousand_tasks_run_on_three_cells() {
    let dev = Dev::start("");
    assert_eq!(dev.json(&format!("run {}", example("batch.toml")))["counts"]["succeeded"], 1000);
    assert_eq!(dev.ok("logs batch --index 12"), "12 squared is 144\n");
    assert_eq!(dev.json("status batch --all")["instances"].as_array().unwrap().len(), 1000);
    let squares =
        (0..1000).map(|index| format!("[{index}] {index} squared is {}\n", index * index));
    assert!(dev.ok("logs batch --follow") == squares.collect::<String>());
    dev.fails("logs batch --index 1000", 1, "no index 1000");
}

#[test]
fn a_batch_reports_its_first_failure() {
    let dev = Dev::start("--cells 1");
    let script = "sh -c 'test $BIDWELL_INDEX -lt 27 || { echo bad row; exit 5; }'";
    let ran = dev.fails(&format!("run -n 30 -- {script}"), 5, "27 succeeded, 3 failed");
    assert_has(&ran.stderr, &["Index 27", "2 more like it", "bad row"]);
}

#[test]
fn a_task_that_no_cell_can_hold_says_so_and_stays_queued() {
    let dev = Dev::start("--cells 1 --memory 1GiB");
    dev.fails("run --name big --memory 3GiB -- true", 1, "memory by 2GiB");
    assert_has(&dev.ok("why big"), &["insufficient_resources", "cell-1", "memory by 2GiB"]);
    assert_eq!(dev.json("why big")["unplaced"][0]["never_fits"], true);
}

#[test]
fn logs_are_labelled_cut_and_followed() {
    let dev = Dev::start("--cells 1");
    dev.ok("run --name three -n 2 -- printf 'a\\nb\\nc'");
    assert_eq!(dev.ok("logs three --tail 2"), "[0] b\n[0] c\n[1] b\n[1] c\n");
    assert_eq!(dev.json("logs three --index 1")["text"], "a\nb\nc");
    dev.ok("run --detach --name slow -- sh -c 'for n in 1 2 3; do echo $n; sleep 0.1; done'");
    assert_eq!(dev.ok("logs slow --follow"), "1\n2\n3\n");
}

#[test]
fn output_of_many_chunks_arrives_whole() {
    let dev = Dev::start("--cells 1");
    let expected: String = (1..=500_000).map(|number| format!("{number}\n")).collect();
    assert!(dev.ok("run --name long -- seq 500000") == expected);
    assert!(dev.ok("logs long") == expected);
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let dev = Dev::start("--cells 1");
    dev.ok("run --name long -- seq 50000");
    let mut logs =
        dev.command("logs long").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    logs.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = logs.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(141), Vec::new()));
}

#[test]
fn ctrl_c_leaves_the_task_running_and_says_so() {
    let dev = Dev::start("--cells 1");
    let mut command = dev.command("run --name nap -- sh -c 'echo up; exec sleep 600'");
    let mut run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    run.stdout.as_mut().unwrap().read_exact(&mut [0; 3]).unwrap();
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    let output = run.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["bidwell stop nap"]);
    eventually("it runs", || (dev.json("status nap")["counts"]["running"] == 1).then_some(()));
}

#[test]
fn the_cause_of_a_failure_is_printed_every_time_and_once() {
    let dev = Dev::start("");
    for _ in 0..40 {
        let ran = dev.fails("run -- nosuch", 127, "`nosuch` was not found");
        assert_eq!(ran.stderr.matches("was not found").count(), 1, "{ran:?}");
    }
    dev.fails("run --name old -- sh -c 'exit $((3 - 3 * BIDWELL_INDEX))'", 3, "code 3");
    dev.fails("scale old 2", 3, "code 3");
}

#[test]
fn a_finished_task_runs_again_after_a_small_edit() {
    let dev = Dev::start("--cells 1");
    let run = |edit: &str| {
        dev.write("p.toml", format!("name = 'p'\nkind = 'task'\ncommand = ['echo', 'hi']\n{edit}"));
        dev.run("run p.toml")
    };
    for edit in ["", "priority = 60", "retries = 2", "retain = '1h'"] {
        let ran = run(edit);
        assert_eq!((ran.code, &*ran.stdout), (0, "hi\n"), "{edit}: {ran:?}");
    }
    let ran = run("count = 2");
    assert_eq!(ran.stdout, "[1] hi\n");
    assert_has(&ran.stderr, &["only the new indexes", "`bidwell restart p`"]);
    assert_eq!(run("count = 1").stdout, "hi\n");
    assert!(run("count = 0").stderr.ends_with("p: no instances\n"));

    dev.fails("run --name bad -- false", 1, "code 1");
    let ran = dev.fails("run --name bad --retries 1 -- false", 1, "attempt 2");
    assert_has(&ran.stderr, &["retries of what failed"]);
}

#[test]
fn output_that_a_slow_pipe_missed_is_an_error() {
    let dev = Dev::start("--cells 1");
    let mut command = dev.command("run --name flood -- head -c 30000000 /dev/zero");
    let run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("it ends, unread", || {
        dev.run("status flood").stdout.contains("1 succeeded").then_some(())
    });
    let output = run.wait_with_output().unwrap();
    let lack = format!("it lacks {} bytes", 30_000_000 - output.stdout.len());
    assert_has(&String::from_utf8_lossy(&output.stderr), &[&lack, "--log-limit"]);
    assert_eq!(output.status.code(), Some(1));
    dev.fails("logs flood", 1, "incomplete");
    dev.ok("logs flood --tail 1");
}
