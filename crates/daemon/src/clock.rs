//! The time that the state machines are given.

use std::time::{Duration, SystemTime};

use bidwell_core::Timestamp;
use tokio::time::Instant;

/// The wall time at its start plus the monotonic time since, so that setting the host's clock
/// neither fires nor delays a deadline.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    wall: Timestamp,
    monotonic: Instant,
}

impl Clock {
    pub fn new() -> Self {
        Self { wall: SystemTime::now().into(), monotonic: Instant::now() }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.wall.0 + self.monotonic.elapsed().as_millis() as u64)
    }

    /// The first instant at which [`Clock::now`] is at least `time`.
    pub fn instant_of(&self, time: Timestamp) -> Instant {
        self.monotonic + Duration::from(time - self.wall)
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new()
    }
}
