use bidwell_core::Constraint;

#[track_caller]
fn check(rule: &str, accepted: &[&str], refused: &[&str], accepts_missing: bool) {
    let parsed: Constraint = rule.parse().unwrap();
    for value in accepted {
        assert!(parsed.accepts(Some(value)), "`{rule}` refuses {value:?}");
    }
    for value in refused {
        assert!(!parsed.accepts(Some(value)), "`{rule}` accepts {value:?}");
    }
    assert_eq!(parsed.accepts(None), accepts_missing, "`{rule}` without the attribute");
    assert_eq!(parsed.to_string(), rule);
}

#[test]
fn equality_compares_whole_text() {
    check("disk == ssd", &["ssd"], &["SSD", "ssd2", ""], false);
    check("disk==ssd", &["ssd"], &["hdd"], false);
    check("disk != ssd", &["hdd", ""], &["ssd"], true);
    check("model == \"Tesla T4 (16GB)\"", &["Tesla T4 (16GB)"], &["Tesla"], false);
}

#[test]
fn lists_and_existence() {
    check("zone in [a, b]", &["a", "b"], &["c", "a, b"], false);
    check("zone not in (a, 'b c')", &["b", "c"], &["a", "b c"], true);
    check("gpu exists", &["t4", ""], &[], false);
    check("gpu not exists", &[], &["t4"], true);
}

#[test]
fn a_quoted_value_in_a_list_may_hold_a_comma() {
    check("site in [\"Paris, TX\", Lyon]", &["Paris, TX", "Lyon"], &["Paris", "TX"], false);
}

#[test]
fn numbers_are_ordered_by_value() {
    check("cores > 8", &["9", "16", "100", "8.5"], &["8", "8.0", "2", "many", ""], false);
    check("cores <= 8", &["8", "0", "-3"], &["10", "NaN"], false);
    check("share >= 0.5", &["0.5", "0.75", "1"], &["0.25", "0.10"], false);
    check("number(ghz) >= 2.5", &["2.5", "2.75", "3"], &["2.25", "2.10", "inf"], false);
}

#[test]
fn versions_are_ordered_part_by_part() {
    let newer = ["5.10", "5.10.0", "5.15.0-91-generic", "6.1", "v6"];
    check("kernel >= 5.10", &newer, &["5.9", "5.4.250", "4.19", "unknown"], false);
    check("version(tool) < 0.10", &["0.9", "0.2.30"], &["0.10", "0.11", "1"], false);
}

#[test]
fn a_malformed_rule_is_refused_with_its_cause() {
    for (rule, cause) in [
        ("", "write `KEY == VALUE`"),
        ("disk", "write `KEY == VALUE`"),
        ("disk is ssd", "write `KEY == VALUE`"),
        ("disk =~ ssd", "write `KEY == VALUE`"),
        ("disk ==", "a value is missing"),
        ("zone in []", "a value is missing"),
        ("a == 1 and b == 2", "one rule for each constraint"),
        ("disk > ssd", "only a number or a version"),
        ("memory >= 16GiB", "only a number or a version"),
        ("../disk == ssd", "not a valid name"),
        ("disk == \u{1b}[2J", "control character"),
    ] {
        let error = rule.parse::<Constraint>().unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains('\u{1b}'), "{rule:?}: {error}");
    }
}
