//! The likely mistakes in a job, and the advice for each.

use crate::support::{Dev, User, assert_has};

#[test]
fn a_value_of_the_wrong_type_is_shown_the_right_form() {
    let user = User::new();
    for (format, text, error) in [
        (
            "toml",
            "command = 'sleep 5'",
            r#"command: "sleep 5" is not a list; write ["sleep", "5"]"#,
        ),
        ("yaml", "command: sleep 5", r#"write ["sleep", "5"]"#),
        ("json", r#"{"command": "a | b"}"#, r#"write ["sh", "-c", "a | b"]"#),
        ("toml", "command = ['sleep', 5]", r#"5 is not text; put it in quotes, as "5""#),
        (
            "toml",
            "env = {PORT = 8080}",
            r#"env.PORT: 8080 is not text; put it in quotes, as "8080""#,
        ),
        ("json", r#"{"env": {"A": true}}"#, r#"put it in quotes, as "true""#),
        ("yaml", "env: {A: 1, B: [x]}", "env.B: a list is not text"),
        ("yaml", "env: {A: }", "env.A: an empty value is not text"),
        ("yaml", "env:\nname: a", "env: an empty value is not a table of variables"),
        ("yaml", "command: [sleep, 1]\nrestart: always", r#""always" is not a table, such as"#),
        ("toml", "restart = 'always'", r#"restart: "always" is not a table, such as { delay"#),
        ("toml", "max_per_cell = 0", "max_per_cell: 0 is not a whole number from 1 up"),
        ("yaml", "max_per_cell: 0", "max_per_cell: 0 is not a whole number from 1 up"),
        ("toml", "constraints = 'a == b'", "is not a list, such as"),
        ("toml", "ports = [80]", "ports: a list is not a table of ports"),
        ("json", r#"{"stop_signal": 9}"#, "stop_signal: 9 is not a signal's name"),
        ("toml", "stop_signal = 9", "is not a signal's name"),
        ("toml", "stop_signal = 'sigint'", "did you mean `SIGINT`?"),
        ("yaml", "command: [echo, ${PORT_HTTP}]", r#"in quotes, as "${PORT_HTTP}""#),
        ("toml", "memory = '1GiB'", "as resources.memory"),
        ("yaml", "- name: a", "a job is a table of fields"),
        ("toml", "callback = 5", "5 is not a URL"),
        ("yaml", "cpu: 2", "as resources.cpu"),
        ("toml", "name = 'a'\nkind = 'task'\ncommand = ['a']\nretain = '0s'", "at least 1s"),
    ] {
        user.write(&format!("a.{format}"), text);
        let ran = user.run(&format!("run a.{format}"));
        assert!(ran.code == 1 && ran.stderr.contains(error), "{text}: {ran:?}");
    }
}

#[test]
fn every_variable_that_bidwell_sets_is_refused_in_env() {
    let dev = Dev::start("--cells 1");
    let env = dev.ok("run -p http -- env");
    let own = env.lines().filter(|line| line.starts_with("BIDWELL_") || line.starts_with("PORT_"));
    let refuse = |line| dev.fails(&format!("plan -p http -e '{line}' -- env"), 1, "Bidwell sets");
    assert_eq!(own.map(refuse).count(), 9);
    dev.ok("plan -e PORT_HTTP=1 -e BIDWELL_URL=x -- env");
}

#[test]
fn a_missing_port_or_attribute_is_warned_of() {
    let dev = Dev::start("--cells 1");
    let job = "name = 'a'\nkind = 'task'\ncommand = ['echo', '${PORT_WEB}']\n";
    dev.write("odd.toml", format!("{job}spread_by = 'rack'"));
    dev.write("right.toml", format!("{job}spread_by = 'os'\nports = {{ web = 'any' }}"));
    for command in ["plan", "run"] {
        let ran = dev.run(&format!("{command} odd.toml"));
        assert_has(&ran.stderr, &["${PORT_WEB} names none", "no cell has the attribute `rack`"]);
        assert!(!dev.run(&format!("{command} right.toml")).stderr.contains("warning"));
    }
}

#[test]
fn a_relative_path_is_told_where_work_starts() {
    let dev = Dev::start("--cells 1");
    dev.fails("run -- ./script", 127, "Work starts in an empty folder");
    dev.write("data.txt", "");
    dev.fails("run --name cat -- cat data.txt", 1, "`data.txt` is not there");
    assert_has(&dev.ok("why cat"), &["empty folder"]);
    assert!(!dev.run("run -- false").stderr.contains("empty folder"));
    assert!(!dev.run("run --file data.txt -- false ./data.txt").stderr.contains("empty folder"));
}
