//! `bidwell solve`, with no cluster.

use serde_json::{Value, json};

use crate::support::{User, assert_has};

#[test]
fn shares_are_solved_from_files_as_people_save_them() {
    let user = User::new();
    let fixture = include_str!("../../../core/tests/fixtures/shares.json");
    for case in serde_json::from_str::<Value>(fixture).unwrap()["cases"].as_array().unwrap() {
        user.write("in.json", format!("\u{feff}\n{:#}\n\n", case["input"]).replace('\n', "\r\n"));
        assert_eq!(user.json("solve shares in.json"), case["expect"], "{}", case["name"]);
    }
    let jobs =
        json!([{"name": "a", "percent": 70, "min": 2, "max": 12}, {"name": "b", "percent": 12.5}]);
    user.write("in.json", json!({"workers": 20, "jobs": jobs}).to_string());
    assert_has(&user.ok("solve shares in.json"), &["70%", "its maximum", "12.5%", "4 of 20"]);
    user.write("in.json", json!({"workers": 1_000_000_000_000_000u64, "jobs": jobs}).to_string());
    let workers = json!({"a": 12, "b": 825_000_000_000_000u64 - 12});
    assert_eq!(user.json("solve shares in.json"), json!({"workers": workers}));
}

#[test]
fn bad_shares_name_the_field_and_the_cause() {
    let user = User::new();
    let a = |more: &str| format!(r#"{{"workers": 4, "jobs": [{{"name": "a", {more}}}]}}"#);
    for (input, message) in [
        (a(r#""percent": 101"#), "jobs[0].percent: \"101\" is out of range"),
        (a(r#""percent": -1"#), "from 0 to 100"),
        (a(r#""min": 1"#), "jobs[0].percent"),
        (
            a(r#""percent": 5, "min": 3, "max": 2"#),
            "jobs[0].min: the minimum of \"a\", 3, is above",
        ),
        (a(r#""percent": 5}, {"name": "a", "percent": 5"#), "jobs[1].name: \"a\" is a duplicate"),
        (a(r#""percent": 5, "max": -2"#), "is negative"),
        (r#"{"workers": 1.5, "jobs": []}"#.into(), "workers: \"1.5\" is not a whole number"),
        (" ".into(), "it is empty"),
    ] {
        user.write("in.json", input);
        user.fails("solve shares in.json", 1, message);
    }
}
