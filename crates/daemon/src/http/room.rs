//! A bounded share of something that connections hold, where the oldest holder makes way.
//!
//! Refusing newcomers instead would let whoever came first, and then did nothing, lock out the rest.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

pub struct Room {
    capacity: usize,
    holders: Mutex<Holders>,
}

struct Holders {
    /// By order of arrival: how much each holds, and how to tell it to go.
    by_age: BTreeMap<u64, (usize, Arc<Notify>)>,
    arrivals: u64,
    used: usize,
}

/// Gives its share back when dropped.
pub struct Place {
    room: &'static Room,
    arrival: u64,
    pub displaced_another: bool,
}

impl Room {
    pub const fn new(capacity: usize) -> Self {
        let holders = Holders { by_age: BTreeMap::new(), arrivals: 0, used: 0 };
        Self { capacity, holders: Mutex::new(holders) }
    }

    /// Always succeeds. `evicted` is notified if this place is in turn needed for another.
    pub fn enter(&'static self, amount: usize, evicted: &Arc<Notify>) -> Place {
        let mut holders = self.lock();
        let mut displaced_another = false;
        while holders.used + amount > self.capacity
            && let Some((_, (held, oldest))) = holders.by_age.pop_first()
        {
            holders.used -= held;
            oldest.notify_one();
            displaced_another = true;
        }
        let arrival = holders.arrivals;
        holders.arrivals += 1;
        holders.used += amount;
        holders.by_age.insert(arrival, (amount, evicted.clone()));
        Place { room: self, arrival, displaced_another }
    }

    fn lock(&self) -> MutexGuard<'_, Holders> {
        self.holders.lock().expect("a panic ends the process")
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut holders = self.room.lock();
        if let Some((held, _)) = holders.by_age.remove(&self.arrival) {
            holders.used -= held;
        }
    }
}
