//! Seeded, damaged input for the tests of Bidwell's parsers.
//!
//! `FUZZ_SCALE=100` runs a hundred times the cases, and `FUZZ_SEED` chooses other ones.

use std::time::{Duration, Instant};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

/// Far above what any input needs, even unoptimised on a busy machine, and far below what a
/// quadratic or exponential parser would take.
const QUICK: Duration = Duration::from_secs(10);

/// What parsers are known to trip over.
#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "", " ", "\t", "\n", "\r\n", "\0", "\x1b[2J", "\u{feff}", "\u{a0}", "\u{202e}", "é", "İ", "😀", "٣",
    "0", "1", "-", "+", ".", "e", "_", "-0", "0.0001", "1e309", "NaN", "inf", "65536", "4294967295",
    "4294967296", "9223372036854775807", "18446744073709551615", "18446744073709551616",
    "\"", "'", "\\", ",", ":", "=", "/", "#", "%", "*", "[", "]", "{", "}", "(", ")", "<", "!",
    "null", "true", "[]", "{}", "&a ", "*a", "<<: ", "? ", "- ", "|\n", "---\n", "!!binary ", "\\u0000",
];

/// Tests `cases` values, and shrinks any that panics to a small one.
pub fn fuzz<S: Strategy>(cases: u32, values: S, test: impl Fn(S::Value)) {
    let setting = |name| std::env::var(name).map_or(1, |text| text.parse::<u32>().expect(name));
    let mut runner = TestRunner::new(ProptestConfig {
        cases: cases * setting("FUZZ_SCALE"),
        rng_seed: RngSeed::Fixed(setting("FUZZ_SEED").into()),
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let outcome = runner.run(&values, |value| {
        quickly(|| test(value));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[track_caller]
pub fn quickly<T>(parse: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = parse();
    assert!(began.elapsed() < QUICK, "it took {:?}", began.elapsed());
    result
}

/// One of the samples after a few edits, each of which replaces a short stretch with something
/// awkward, a random byte, a piece of another sample, or a long run.
pub fn damaged(samples: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    let piece = |(sample, at, length): (&str, Index, usize)| {
        sample.bytes().skip(at.index(sample.len())).take(length).collect()
    };
    let insertion = prop_oneof![
        8 => select(AWKWARD).prop_map(Vec::from),
        2 => vec(any::<u8>(), 0..2),
        4 => (select(samples), any::<Index>(), 1..24usize).prop_map(piece),
        1 => (select(AWKWARD), 2..300usize).prop_map(|(text, times)| text.repeat(times).into()),
    ];
    let edits = vec((any::<Index>(), 0..5usize, insertion), 0..4);
    (select(samples), edits).prop_map(|(sample, edits)| {
        let mut bytes = Vec::from(sample);
        for (at, removed, inserted) in edits {
            let start = at.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed), inserted);
        }
        bytes
    })
}

pub fn damaged_text(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    damaged(samples).prop_map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
