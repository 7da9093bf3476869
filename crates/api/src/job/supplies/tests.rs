use serde_json::{Value, json};

use crate::limits::MAX_FILE_BYTES;
use crate::{JobSpec, Problem, Rights, read};

fn job(mut fields: Value) -> Result<JobSpec, Problem> {
    (fields["name"], fields["command"]) = (json!("a"), json!(["true"]));
    let spec: JobSpec = read(fields)?;
    spec.validate()?;
    Ok(spec)
}

fn artifact(mut fields: Value) -> Value {
    let table = fields.as_object_mut().unwrap();
    table.entry("url").or_insert(json!("http://localhost/a"));
    table.entry("checksum").or_insert(json!("ab".repeat(32)));
    json!({"artifacts": [fields], "volumes": {"v": "data"}})
}

#[test]
fn mistakes_are_refused_with_field_and_cause() {
    let large = "x".repeat(MAX_FILE_BYTES);
    for (fields, detail) in [
        (json!({"files": {"a/../b": ""}}), "files.a/../b: \"a/../b\" contains `..`"),
        (json!({"files": {"/etc/a": ""}}), "files./etc/a: only a container"),
        (json!({"files": {"./": ""}}), "files../: the path has no name"),
        (json!({"files": {"a\n": ""}}), "files.a\\n: \"a\\n\" contains a control"),
        (json!({"files": {"a": "", "./a": ""}}), "files.a: its path is, or lies in, that of"),
        (json!({"files": {"a": "", "a.b": "", "a/b": ""}}), "files.a/b: its path is"),
        (json!({"files": {"d/a": ""}, "volumes": {"v": "d"}}), "files.d/a: its path is"),
        (json!({"files": {"k": ""}, "secrets": {"files": {"k": "s"}}}), "secrets.files.k: its"),
        (json!({"files": {"a": large}}), "files: together they are over the limit of 448KiB"),
        (json!({"files": {"a": {"source": "b"}}}), "files.a: only the command line"),
        (json!({"files": {"a": {"base64": "!"}}}), "files.a: bad base64"),
        (json!({"files": {"a": {"mode": "0644"}}}), "files.a: needs exactly one"),
        (json!({"files": {"a": {"text": "", "mode": "4755"}}}), "files.a.mode: \"4755\" is not"),
        (
            json!({"files": {"a": {"text": "", "mode": 420}}}),
            "files.a.mode: 420 is not text in octal",
        ),
        (json!({"volumes": {"v": "/d:ro"}, "image": "i"}), "volumes.v: its path has a `:`"),
        (json!({"secrets": [{"name": "pw", "env": "pw"}]}), "secrets: a list is not a table"),
        (json!({"resources": [1]}), "resources: a list is not a table"),
        (json!({"health": ["/"]}), "health: a list is not a table"),
        (json!({"mounts": [["/a", "/b"]]}), "mounts[0]: a list is not a table, such as"),
        (json!({"ulimits": {"core": [1, 2]}}), "ulimits.core: must be a whole number, or"),
        (json!({"entrypoint": "sh"}), "entrypoint: \"sh\" is not a list; write [\"sh\"]"),
        (json!({"volumes": {"v": "/d"}}), "volumes.v: only a container"),
        (json!({"volumes": {"v": "d"}, "image": "i"}), "volumes.v: in a container"),
        (json!({"files": {"a": "", "/bidwell/a": ""}, "image": "i"}), "files.a: its path is"),
        (
            json!({"files": {"/m/a": ""}, "image": "i", "mounts": [{"source": "/s", "path": "/m"}]}),
            "files./m/a: its path is",
        ),
        (json!({"volumes": {"a-b": "c", "a_b": "d"}}), "volumes.a_b: another volume"),
        (json!({"volumes": {"v": "d"}, "env": {"BIDWELL_VOLUME_V": ""}}), "env.BIDWELL_VOLUME_V"),
        (json!({"artifacts": [{"url": "http://localhost/"}]}), "artifacts[0].checksum: missing"),
        (artifact(json!({"checksum": "md5:00"})), "artifacts[0].checksum: \"md5:00\" is not"),
        (artifact(json!({"url": "file:///a"})), "artifacts[0].url: must be an http"),
        (artifact(json!({"url": "http://[fe80::1]/a"})), "artifacts[0].url: link-local"),
        (artifact(json!({"into": "data/x"})), "artifacts[0].into: its path is"),
        (artifact(json!({"name": "a/b"})), "artifacts[0].name: \"a/b\" is not a file's name"),
    ] {
        let problem = job(fields).unwrap_err();
        assert!(problem.detail.starts_with(detail), "{problem} is not {detail}");
    }
}

#[test]
fn files_keep_their_bytes_and_modes_on_the_wire() {
    let files = json!({
        "a": "#!/bin/sh", "b": "b", "c": {"base64": "f0VMRgA="}, "d": {"text": "#!", "mode": "0600"},
    });
    let spec = job(json!({"files": files})).unwrap();
    assert_eq!(serde_json::to_value(&spec.files).unwrap(), files);
    let modes: Vec<_> = spec.files.values().map(|file| file.permissions().bits()).collect();
    assert_eq!(modes, [0o755, 0o644, 0o755, 0o600]);
}

#[test]
fn a_reader_learns_neither_contents_nor_credentials() {
    let url = "https://hush:hush@localhost/hush?hush";
    for fields in [json!({"files": {"a": "hush"}}), artifact(json!({"url": url}))] {
        let spec = job(fields).unwrap();
        let shown = serde_json::to_string(&spec.without_secrets()).unwrap();
        assert!(shown.contains("(hidden)") && !shown.contains("hush"), "{shown}");
        assert!(Rights::Read.may_plan(spec.validate().unwrap(), Some(&spec), &spec).is_err());
    }
}

#[test]
fn json_text_is_read_as_strictly_as_a_tree() {
    let problem = crate::from_json::<JobSpec>(br#"{"resources": [1]}"#).unwrap_err();
    assert_eq!(problem.field.as_deref(), Some("resources"));
    crate::from_json::<JobSpec>(b"{} {}").unwrap_err();
}

#[test]
fn likely_names_mean_the_same() {
    let (url, sum) = ("http://localhost/a", "ab".repeat(32));
    let written = |text: &str, checksum: &str| {
        job(json!({"files": {"a": {text: "b"}}, "artifacts": [{"url": url, checksum: sum}]}))
    };
    assert_eq!(written("content", "sha256").unwrap(), written("text", "checksum").unwrap());
}
