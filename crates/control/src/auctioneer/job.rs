//! A job in memory: its record, and what is derived from its instances.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bidwell_api::{Counts, InstanceId, Launch, State};
use bidwell_core::{CellName, Shape, Timestamp};

use super::JobRecord;
use super::false_starts::Shun;
use super::newer_work::NewerWork;

/// What one index adds to its job's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The index's own state, when no live copy speaks for it.
    pub rest: Option<State>,
    pub starting: u16,
    pub running: u16,
    pub stopping: u16,
    /// Copies whose cell has not yet confirmed a start.
    pub unsettled: u16,
}

#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// The oldest first.
    pub instances: Vec<InstanceId>,
    pub tally: Tally,
}

#[derive(Debug)]
pub struct Job {
    pub record: JobRecord,
    pub shape: Arc<Shape>,
    pub launch: Arc<Launch>,
    pub slots: Vec<Slot>,
    pub instances: usize,
    pub counts: Counts,
    pub unsettled: u32,
    /// Indexes that need a cell.
    pub waiting: BTreeSet<u32>,
    /// Indexes that will need one, and when.
    pub backing_off: BTreeMap<u32, Timestamp>,
    /// What cells have shown that is ahead of the store, and the indexes that wait for it to end.
    pub newer_work: NewerWork,
    pub held_back: BTreeSet<u32>,
    /// Indexes whose next attempt waits for the last to stop.
    pub awaiting_stop: BTreeSet<u32>,
    /// Where room is kept for an index.
    pub holds: BTreeMap<u32, CellName>,
    /// The current version has ended by itself, so an update trusts it only slowly.
    pub has_crashed: bool,
    /// Outdated indexes that wait for their turn, and those that have it.
    pub outdated: BTreeSet<u32>,
    pub rolling: BTreeSet<u32>,
    /// Active instances of the current version on each cell, which `spread` levels.
    pub staying: BTreeMap<CellName, u32>,
    pub shunned: BTreeMap<CellName, Shun>,
    /// Where its program last started.
    pub started_on: Option<CellName>,
    pub finished_at: Option<Timestamp>,
}

impl Job {
    pub fn new(record: JobRecord) -> Self {
        Self {
            shape: Arc::new(record.spec.shape(record.name.clone())),
            launch: Arc::new(record.spec.launch()),
            record,
            slots: Vec::new(),
            instances: 0,
            counts: Counts::default(),
            unsettled: 0,
            waiting: BTreeSet::new(),
            backing_off: BTreeMap::new(),
            newer_work: NewerWork::new(),
            held_back: BTreeSet::new(),
            awaiting_stop: BTreeSet::new(),
            holds: BTreeMap::new(),
            has_crashed: false,
            outdated: BTreeSet::new(),
            rolling: BTreeSet::new(),
            staying: BTreeMap::new(),
            shunned: BTreeMap::new(),
            started_on: None,
            finished_at: None,
        }
    }

    pub fn change(&mut self, record: JobRecord) {
        if record.template != self.record.template {
            self.shunned.clear();
            self.newer_work.clear();
            self.started_on = None;
            self.has_crashed = false;
        }
        self.shape = Arc::new(record.spec.shape(record.name.clone()));
        self.launch = Arc::new(record.spec.launch());
        self.record = record;
    }

    pub fn slot(&mut self, index: u32) -> &mut Slot {
        if self.slots.len() <= index as usize {
            self.slots.resize_with(index as usize + 1, Slot::default);
        }
        &mut self.slots[index as usize]
    }

    pub fn instances_at(&self, index: u32) -> &[InstanceId] {
        self.slots.get(index as usize).map_or(&[], |slot| &slot.instances)
    }

    pub fn enter(&mut self, index: u32, id: InstanceId) {
        let instances = &mut self.slot(index).instances;
        instances.reserve_exact(1);
        instances.insert(instances.partition_point(|other| *other < id), id);
        self.instances += 1;
    }

    pub fn count_staying(&mut self, cell: &CellName, stays: bool) {
        let count = self.staying.entry(cell.clone()).or_default();
        *count = if stays { *count + 1 } else { *count - 1 };
        if *count == 0 {
            self.staying.remove(cell);
        }
    }

    /// Returns the tally that this one replaces.
    pub fn recount(&mut self, index: u32, tally: Tally) -> Tally {
        let old = std::mem::replace(&mut self.slot(index).tally, tally);
        let swap = |total: &mut u32, old: u16, new: u16| {
            *total = *total + u32::from(new) - u32::from(old);
        };
        swap(&mut self.counts.starting, old.starting, tally.starting);
        swap(&mut self.counts.running, old.running, tally.running);
        swap(&mut self.counts.stopping, old.stopping, tally.stopping);
        swap(&mut self.unsettled, old.unsettled, tally.unsettled);
        old.rest.into_iter().for_each(|state| *self.counts.of(state) -= 1);
        tally.rest.into_iter().for_each(|state| *self.counts.of(state) += 1);
        old
    }

    pub fn updating(&self) -> u32 {
        (self.outdated.len() + self.rolling.len()) as u32
    }

    /// Gives the turn to the next outdated index, if fewer than a tenth have it.
    pub fn next_turn(&mut self) -> Option<u32> {
        let turns = (self.record.spec.count as usize / 10).max(1);
        let index = (self.rolling.len() < turns).then(|| self.outdated.pop_first())??;
        self.rolling.insert(index);
        Some(index)
    }
}
