//! `bidwell exec`, through pipes and through a terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use serde_json::{Value, json};

use crate::support::{Dev, assert_has, eventually, is_alive};

fn with_service() -> Dev {
    let dev = Dev::start("--cells 1");
    let job = json!({
        "name": "web", "count": 2, "env": { "MODE": "live" }, "stop_grace": "1h",
        "command": ["sleep", "300"],
    });
    dev.write("web.json", job.to_string());
    dev.ok("run web.json");
    dev
}

fn piped(dev: &Dev, line: &str) -> Child {
    let mut command = dev.command(line);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// A session whose command reads nothing, ignores signals and has a child in a session of its own.
fn stubborn(dev: &Dev) -> (Child, Value) {
    let script = "trap '' HUP TERM; setsid sleep 300 & echo $!; sleep 300";
    let mut client = piped(dev, &format!("exec web -- sh -c \"{script}\""));
    let mut pid = String::new();
    BufReader::new(client.stdout.as_mut().unwrap()).read_line(&mut pid).unwrap();
    let pid = pid.trim().parse().unwrap();
    assert!(is_alive(&pid));
    (client, pid)
}

#[test]
fn a_command_has_its_instances_context_and_its_own_streams_and_exit_code() {
    let dev = with_service();
    let script = r#"echo $MODE $BIDWELL_INDEX; [ "$PWD" = "$BIDWELL_WORK_DIR" ] && echo home >/dev/stderr; exit 7"#;
    let ran = dev.run(&format!("exec web --index 1 -- sh -c '{script}'"));
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (7, "live 1\n", "home\n"));

    let instance = &dev.json("status web")["instances"][1];
    let (id, pid) = (instance["id"].as_str().unwrap(), &instance["pid"]);
    let same_user = format!("[ $(id -u) = $(stat -c %u /proc/{pid}) ] && echo $BIDWELL_INSTANCE");
    assert_eq!(dev.ok(&format!("exec web --instance {id} -- sh -c '{same_user}'")).trim(), id);
    assert_has(&dev.ok("--json exec web -- echo hi"), &[r#""text":"hi\n""#, r#"{"exit_code":0}"#]);

    assert_eq!(dev.run("exec web -- sh -c 'kill -9 $$'").code, 137);
    dev.fails("exec web -- no-such-program", 127, "`no-such-program` was not found");
    dev.fails("exec web --index 5", 1, "web has no running instance with index 5");
}

#[test]
fn much_input_comes_back_whole_and_unread_input_loses_no_output() {
    let dev = with_service();
    let sent: Vec<u8> = (0..8_000_000u32).map(|at| (at % 251) as u8).collect();
    for (command, length) in [("cat", sent.len()), ("head -c 100000", 100_000)] {
        let mut client = piped(&dev, &format!("exec web -- {command}"));
        let (mut input, all) = (client.stdin.take().unwrap(), sent.clone());
        let writer = std::thread::spawn(move || drop(input.write_all(&all)));
        let output = client.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(output.stdout == sent[..length], "{command}: {} bytes", output.stdout.len());
        writer.join().unwrap();
    }
}

#[test]
fn a_command_ends_with_its_client_and_with_its_instance() {
    let dev = with_service();
    let (mut client, child) = stubborn(&dev);
    // With every buffer full, the end of the connection is stuck behind the input.
    let mut input = client.stdin.take().unwrap();
    let (wrote, written) = std::sync::mpsc::channel();
    std::thread::spawn(
        move || while input.write_all(&[0; 1 << 16]).is_ok() && wrote.send(()).is_ok() {},
    );
    while written.recv_timeout(std::time::Duration::from_millis(300)).is_ok() {}
    client.kill().unwrap();
    client.wait().unwrap();
    eventually("the command has gone with its client", || (!is_alive(&child)).then_some(()));

    let (client, child) = stubborn(&dev);
    dev.ok("stop web");
    let output = client.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["the instance has stopped"]);
    assert!(!is_alive(&child));
}

#[test]
fn a_terminal_passes_on_keys_and_its_size_and_is_restored() {
    let dev = with_service();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let window = File::from(openpt(flags).unwrap());
    unlockpt(&window).unwrap();
    let line = File::from(ioctl_tiocgptpeer(&window, flags).unwrap());
    let resize = |ws_row, ws_col| {
        tcsetwinsize(&window, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    };
    let is_raw = || !tcgetattr(&line).unwrap().local_modes.contains(LocalModes::ICANON);
    resize(31, 97);
    let mut command = dev.command("exec web");
    command.env("TERM", "vt100").stdin(line.try_clone().unwrap()).stdout(line.try_clone().unwrap());
    let mut client = command.spawn().unwrap();

    let screen = Arc::new(Mutex::new(String::new()));
    let (shown, mut output) = (screen.clone(), window.try_clone().unwrap());
    std::thread::spawn(move || {
        let mut bytes = [0; 1024];
        while let Ok(count @ 1..) = output.read(&mut bytes) {
            shown.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..count]));
        }
    });
    let press = |keys: &str| (&window).write_all(keys.as_bytes()).unwrap();
    let see = |text: &str| eventually(text, || screen.lock().unwrap().contains(text).then_some(()));
    eventually("raw mode", || is_raw().then_some(()));
    press("echo $TERM $(stty size </dev/tty)\r");
    see("vt100 31 97");

    press("sh -c 'while sleep 0.05; do stty size; done; sleep 300'\r");
    resize(40, 120);
    kill_process(Pid::from_child(&client), Signal::WINCH).unwrap();
    see("40 120");
    press("\x03");
    see("^C");
    press("exit 9\r");
    assert_eq!(eventually("the exit", || client.try_wait().unwrap()).code(), Some(9));
    assert!(!is_raw());
}
