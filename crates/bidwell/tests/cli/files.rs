//! Job files, flags and `plan`.

use serde_json::{Value, json};

use crate::support::{Dev, User, assert_has, example};

#[test]
fn a_job_reads_the_same_however_it_was_saved() {
    let dev = Dev::start("--cells 1");
    let toml = "name = \"a\"\ncommand = [\"sleep\", \"10\"]\n[env]\nA = \"\"\"\nx\n1.10\"\"\"\nB = \"no\"\n";
    let yaml = "# a = b\nname: a\ncommand: [sleep, 10]\nenv:\n  A: |-\n    x\n    1.10\n  B: no\n";
    let json = "{\"name\": \"a\",\n\"command\": [\"sleep\", \"10\"],\n\"env\": {\"A\": \"x\\n1.10\", \"B\": \"no\"}}";
    let expected = dev.json("plan --name a --kind service -e 'A=x\n1.10' -e B=no -- sleep 10");
    for (extension, text) in [("TOML", toml), ("Yml", yaml), ("json", json)] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into(), windows.into_bytes(), utf16] {
            for name in [&format!("job.{extension}"), "job"] {
                dev.write(name, &bytes);
                assert_eq!(dev.json(&format!("plan {name}"))["spec"], expected["spec"], "{text}");
            }
        }
    }
}

#[test]
fn an_error_names_file_line_field_and_cause() {
    let user = User::new();
    for (name, text, error) in [
        (
            "a.toml",
            "name = 'a'\n[resources]\nmemroy = '1MiB'",
            "a.toml:3: resources.memroy: unknown field `memroy`; did you mean `memory`?\n",
        ),
        (
            "a.toml",
            "name = 'a'\ncommand = ['x']\nretries = 1",
            "a.toml:3: retries: applies only to tasks",
        ),
        (
            "a.toml",
            "constraints = [\n'a == b',\n'a b',\n]",
            "a.toml:3: constraints[1]: \"a b\" is not",
        ),
        ("a.toml", "name = 'a'\ncount =\n", "a.toml:2: malformed TOML"),
        ("a.toml", "name = 'a'", "a.toml: command: is required"),
        ("a.toml", "\n", "a.toml: it is empty"),
        (
            "a.yaml",
            "name: a\nresources:\n  memory: 64",
            "a.yaml:3: resources.memory: \"64\" has no unit",
        ),
        (
            "a.yaml",
            "name: a\nkind: tsak",
            "a.yaml:2: kind: unknown value `tsak`; did you mean `task`?\n",
        ),
        ("a.yaml", "name: a\nname: b", "a.yaml:2: malformed YAML"),
        ("a.json", "{\n\"name\": \"../x\"}", "a.json:2: name: \"../x\" is not a valid name"),
        ("a.json", "{\"count\": 1,\n}", "a.json:2: malformed JSON"),
        ("a.json", "{\"\\u001b[2J\": 1}", "a.json:1: \\u{1b}[2J: unknown field"),
    ] {
        user.write(name, text);
        user.fails(&format!("run {name}"), 1, error);
    }
    user.write("a.toml", "count = -1");
    let error: Value = serde_json::from_str(&user.run("run a.toml --json").stdout).unwrap();
    assert_eq!(error, json!({"error": "a.toml:1: count: \"-1\" is negative", "field": "count"}));
}

#[test]
fn a_mistaken_command_line_is_told_the_right_form() {
    let user = User::new();
    user.fails("run echo 'a b'", 1, "`-- echo 'a b'`");
    user.fails("run date", 1, "`-- date`");
    user.fails("run /dev/zero", 1, "over the limit");
    user.fails("run --memory 64 -- true", 2, "\"64MiB\"");
    user.fails("run --port 8080 -- true", 2, "`http=8080`");
    user.fails("status ../x", 2, "not a valid name");
}

#[test]
fn a_plan_shows_defaults_placements_and_reasons_and_changes_nothing() {
    let dev = Dev::start("");
    let line = format!("plan {} --count 5", example("spread.yaml"));
    assert_has(
        &dev.ok(&line),
        &["stop_grace", "10s", "cell-2", "max_per_cell)", "4 instances would start, 1 wait"],
    );
    let plan = dev.json(&line);
    let mut zones: Vec<_> = plan["placed"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["zone"].as_str().unwrap())
        .collect();
    zones.sort();
    assert_eq!(zones, ["z0", "z0", "z1", "z1"]);
    assert_eq!(dev.json("status")["items"], json!([]));
}
