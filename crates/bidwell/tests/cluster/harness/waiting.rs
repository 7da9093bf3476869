//! Waiting for a condition, and watching that one holds.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Far more than anything needs, so that only a fault runs into it, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(45);
const PAUSE: Duration = Duration::from_millis(20);

/// Returns the first reading that satisfies `holds`, or fails and shows the last.
#[track_caller]
pub fn wait_until<T: Debug>(mut read: impl FnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        let reading = read();
        if holds(&reading) {
            return reading;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting; last seen: {}", brief(&reading));
        sleep(PAUSE);
    }
}

/// Shows that something does not happen, which only time can.
#[track_caller]
pub fn stays<T: Debug + PartialEq>(seconds: u64, wanted: T, mut read: impl FnMut() -> T) {
    let began = Instant::now();
    while began.elapsed().as_secs() < seconds {
        assert_eq!(read(), wanted, "it changed after {:?}", began.elapsed());
        sleep(PAUSE * 5);
    }
}

fn brief(reading: &impl Debug) -> String {
    format!("{reading:?}").chars().take(4000).collect()
}
