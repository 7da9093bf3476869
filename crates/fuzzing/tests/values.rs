//! Every value that users write as text: it is refused in a short, printable message, or else
//! reads back as the same value.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use bidwell_api::limits::MAX_BODY_BYTES;
use bidwell_api::{Pin, Port, Token};
use bidwell_control::rep::PortRange;
use bidwell_core::{Amount, Bytes, Constraint, InvalidValue, JobName, Span, Timestamp, Window};
use bidwell_fuzzing::{damaged_text, fuzz, quickly};
use proptest::prelude::*;

const CASES: u32 = 2000;

trait Value: FromStr<Err = InvalidValue> + Display + Debug + PartialEq {}
impl<T: FromStr<Err = InvalidValue> + Display + Debug + PartialEq> Value for T {}

fn reads_back<T: Value>(value: T) {
    assert_eq!(value.to_string().parse::<T>(), Ok(value));
}

fn check<T: Value>(text: &str) {
    match text.parse::<T>() {
        Ok(value) => reads_back(value),
        Err(error) => {
            let message = error.to_string();
            assert!(message.len() < 1200 && !message.contains(char::is_control), "{message:?}");
        }
    }
}

fn survives<T: Value>(samples: &'static [&'static str]) {
    for sample in samples {
        reads_back(sample.parse::<T>().unwrap());
        for huge in [sample.repeat(MAX_BODY_BYTES / sample.len()), "9".repeat(MAX_BODY_BYTES)] {
            quickly(|| check::<T>(&format!("{huge}{sample}")));
        }
    }
    fuzz(CASES, damaged_text(samples), |text| check::<T>(&text));
}

/// Of every magnitude, where a plain range would give only huge ones.
fn up_to(most: u64) -> impl Strategy<Value = u64> {
    (0..=most, 0..50u32).prop_map(|(number, shift)| number >> shift)
}

#[test]
fn sizes() {
    survives::<Bytes>(&["256MiB", "2 GB", "1.5kib", "0B", "1024TiB"]);
    fuzz(CASES, up_to(Bytes::MAX.0).prop_map(Bytes), reads_back);
}

#[test]
fn amounts() {
    survives::<Amount>(&["2", "0.5", "0.001", "1e6"]);
    fuzz(CASES, up_to(Amount::MAX.0).prop_map(Amount), |amount| {
        reads_back(amount);
        let json = serde_json::to_string(&amount).unwrap();
        assert_eq!(serde_json::from_str::<Amount>(&json).unwrap(), amount);
    });
}

#[test]
fn durations() {
    survives::<Span>(&["500ms", "1m30s", "3650d", "1.5h", "2 weeks, 1 day", "PT1H", "01:02:03"]);
    fuzz(CASES, up_to(Span::MAX.0).prop_map(Span), reads_back);
}

#[test]
fn times() {
    survives::<Timestamp>(&[
        "2030-01-31T22:00:00Z",
        "1970-01-01 05:30:00.5+05:30",
        "9999-12-30T22:00:00Z",
    ]);
}

#[test]
fn windows() {
    survives::<Window>(&["2030-01-31T22:00:00Z/2h", "9999-12-30T22:00Z/3650d", "2030-01-31T22Z"]);
}

#[test]
fn names() {
    const SAMPLES: &[&str] = &["web", "A-b_c.1", "0"];
    survives::<JobName>(SAMPLES);
    fuzz(CASES, damaged_text(SAMPLES), |text| {
        let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_safe = text.len() < 64 && text.chars().all(is_safe) && !text.starts_with(['.', '-']);
        assert!(text.parse::<JobName>().is_err() || is_safe);
    });
}

#[test]
fn constraints() {
    const SAMPLES: &[&str] = &[
        "disk == ssd",
        "kernel >= 5.10",
        "version(os)<v6.1",
        "number(load) > -0.5",
        "zone not in [a, \"b, c\", 'd']",
        "gpu not exists",
        "exists gpu",
    ];
    const ATTRIBUTES: &[&str] = &["ssd", "v6.1.0-18-amd64", "0.25"];
    survives::<Constraint>(SAMPLES);
    fuzz(CASES, (damaged_text(SAMPLES), damaged_text(ATTRIBUTES)), |(rule, value)| {
        let accepts = |rule: &str| Some(rule.parse::<Constraint>().ok()?.accepts(Some(&value)));
        if let Some((yes, no)) = accepts(&rule).zip(accepts(&rule.replacen("==", "!=", 1)))
            && rule.starts_with("disk == ")
        {
            assert_ne!(yes, no, "a rule and its opposite agree");
        }
    });
}

#[test]
fn ports() {
    survives::<PortRange>(&["20000-29999", "1-65535", "80-80"]);
    fuzz(CASES, damaged_text(&["any", "8080"]), |text| {
        if let Ok(port) = text.parse::<Port>() {
            assert_ne!(port, Port::Fixed(0));
            let json = serde_json::to_string(&port).unwrap();
            assert_eq!(serde_json::from_str::<Port>(&json).unwrap(), port);
        }
    });
}

#[test]
fn tokens() {
    const SAMPLES: &[&str] =
        &["secret.ca-0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", "my.ca-1"];
    fuzz(CASES, damaged_text(SAMPLES), |text| {
        let (token, pin) = (Token::new(&text), Pin([7; 32]));
        let pinned = token.pinned(pin);
        assert_eq!((pinned.secret(), pinned.pin()), (token.secret(), Some(pin)));
    });
}
