//! Damaged and hostile job files. JSON is read as the API reads it.

use bidwell_api::limits::MAX_BODY_BYTES;
use bidwell_api::{JobSpec, from_json};
use bidwell_fuzzing::{damaged, fuzz, quickly};

use super::file::load;

const CASES: u32 = 500;
const TOML: &[&str] = &[
    include_str!("../../../../config/examples/web.toml"),
    include_str!("../../../../config/examples/batch.toml"),
];
const YAML: &[&str] = &[
    include_str!("../../../../config/examples/spread.yaml"),
    "name: &a web\ncommand: [sleep, 10]\nteam: *a\nenv:\n  <<: {A: b}\n  C: |\n    text\n",
];
const JSON: &[&str] = &[r#"{"name": "web", "kind": "task", "count": 3, "command": ["a", "\u00e9"],
    "env": {"A": "b"}, "resources": {"cpu": 0.5, "memory": "1GiB", "named": {"seats": 2}},
    "ports": {"http": "any", "admin": 9000}, "constraints": ["disk == ssd"], "timeout": "1m",
    "restart": {"delay": "1s"}, "stop_signal": "SIGINT", "callback": "http://127.0.0.1/done"}"#];

fn read(file_name: &str, bytes: &[u8]) -> Result<JobSpec, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(file_name);
    std::fs::write(&path, bytes).unwrap();
    load(&path, |_| {}).map(|job| job.spec).map_err(|error| format!("{error:#}"))
}

/// A job that is accepted must reach the auctioneer as the same job.
fn survives(file_name: &str, samples: &'static [&'static str]) {
    samples.iter().for_each(|sample| drop(read(file_name, sample.as_bytes()).unwrap()));
    fuzz(CASES, damaged(samples), |bytes| match read(file_name, &bytes) {
        Ok(spec) => assert_eq!(from_json(&serde_json::to_vec(&spec).unwrap()), Ok(spec)),
        Err(message) => assert!(message.contains(file_name) && message.len() < 5000, "{message}"),
    });
}

#[test]
fn damaged_toml() {
    survives("job.toml", TOML);
}

#[test]
fn damaged_yaml() {
    survives("job.yaml", YAML);
}

#[test]
fn damaged_json() {
    survives("job.json", JSON);
}

#[test]
fn damaged_files_of_unknown_format() {
    [TOML, YAML, JSON].into_iter().for_each(|samples| survives("job", samples));
}

#[test]
fn deep_nesting_is_refused() {
    for (file_name, start, open, close) in [
        ("job.json", "{\"env\": ", "[", "]"),
        ("job.json", "{\"other\": ", "{\"a\":", "}"),
        ("job.toml", "env = ", "[", "]"),
        ("job.toml", "env = ", "{a=", "}"),
        ("job.toml", "env = {", "a.", ""),
        ("job.toml", "[", "a.", ""),
        ("job.yaml", "env: ", "[", "]"),
        ("job.yaml", "env: ", "{a: ", "}"),
        ("job.yaml", "env:\n", "- ", ""),
        ("job.yaml", "", "? ", ""),
    ] {
        for depth in [60, 200, 2000, 100_000] {
            let text = format!("{start}{}1{}", open.repeat(depth), close.repeat(depth));
            // A thread with the stack that the program's own has.
            let reader = std::thread::Builder::new().stack_size(8 << 20);
            let reader = reader.spawn(move || quickly(|| read(file_name, text.as_bytes())));
            assert!(reader.unwrap().join().unwrap().is_err(), "{start}{open}");
        }
    }
}

#[test]
fn yaml_aliases_cannot_multiply() {
    let level = |n: u32| format!("  a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let laughs = format!("env:\n  a0: &a0 ha\n{}", (1..30).map(level).collect::<String>());
    let merge = |n: u32| format!("  a{n}: &a{n} {{<<: [*a{0}, *a{0}]}}\n", n - 1);
    let merges = format!("env:\n  a0: &a0 {{k: v}}\n{}", (1..60).map(merge).collect::<String>());
    // Each alias would be another half a megabyte.
    let wide = format!("command: [&a {}{}]", "x".repeat(MAX_BODY_BYTES / 2), ", *a".repeat(20_000));
    for bomb in [laughs, merges, wide, "env: &a {k: *a}".into()] {
        let message = quickly(|| read("job.yaml", bomb.as_bytes())).unwrap_err();
        assert!(message.contains("malformed YAML"), "{message}");
    }
}
