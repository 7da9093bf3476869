//! Keeping a service's room for it through a restart or an update, so that waiting work cannot take it.
//!
//! A hold is an entry on the mirror's ledger alone. It is lifted for its own job's auction, and is
//! derived anew after a restart of the auctioneer.

use bidwell_api::InstanceId;
use bidwell_core::{Cell, CellName, JobName, check};

use super::job::Job;
use super::member::Member;
use super::{Auctioneer, Instance};

/// How many outdated indexes are searched for one whose turn would get a stalled update moving.
const MAX_TURNS_SEARCHED: usize = 1000;

impl Member {
    /// Its ledger without what is held for the job.
    pub fn without_holds_of(&self, name: &JobName) -> Cell {
        let mut cell = self.cell.clone();
        let own = self.holds.iter().filter(|((job, _), _)| job == name);
        own.for_each(|(_, shape)| cell.ledger.remove(shape));
        cell
    }
}

impl Auctioneer {
    /// Holds the room of `vacating` for the index's next copy, if that would fit there.
    pub(super) fn set_hold(&mut self, name: &JobName, index: u32, vacating: Option<InstanceId>) {
        let earlier = self.lift_hold(name, index);
        let vacating = vacating.and_then(|id| self.instances.get(&id));
        let suitable = vacating.filter(|old| self.would_fit_after(&self.jobs[name], old));
        let cell = suitable.map(|old| old.cell.clone());
        if let Some(earlier) = earlier.filter(|earlier| Some(earlier) != cell.as_ref()) {
            self.queue.improve(&earlier);
        }
        cell.into_iter().for_each(|cell| self.place_hold(name, index, cell));
    }

    /// Lifts the holds of the job's waiting lots, and returns them for [`Self::settle_holds`].
    pub(super) fn lift_holds(&mut self, name: &JobName) -> Vec<(u32, CellName)> {
        let Some(job) = self.jobs.get(name) else { return Vec::new() };
        let due = job.holds.keys().copied().filter(|index| job.waiting.contains(index));
        let due: Vec<_> = due.collect();
        due.into_iter().filter_map(|index| Some((index, self.lift_hold(name, index)?))).collect()
    }

    /// After the job's auction. A lot that still waits gets its hold back, unless another of the
    /// job's lots has won that room.
    pub(super) fn settle_holds(&mut self, name: &JobName, lifted: Vec<(u32, CellName)>) {
        for (index, cell) in lifted {
            if let Some(job) = self.jobs.get(name).filter(|job| job.waiting.contains(&index)) {
                self.set_hold(name, index, job.instances_at(index).last().copied());
            }
            if self.jobs.get(name).is_none_or(|job| !job.holds.contains_key(&index)) {
                self.queue.improve(&cell);
            }
        }
    }

    /// A hold hides its room from the queue's test of what fits, so its job is looked at directly.
    pub(super) fn wake_holders(&mut self, cells: &[CellName]) {
        for member in cells.iter().filter_map(|name| self.cells.get(name)) {
            for job in member.holds.keys().filter_map(|(name, _)| self.jobs.get(name)) {
                self.queue.refresh(job);
            }
        }
    }

    /// For an update whose new copies fit nowhere: stops an outdated copy that is in their way.
    pub(super) fn make_way(&mut self, name: &JobName) {
        let job = &self.jobs[name];
        let incumbent =
            |index| self.with_index(job, index, |slot| slot.incumbent().map(|old| old.id));
        let is_in_the_way = |old: &Instance| {
            self.cells.get(&old.cell).is_some_and(Member::is_bidding)
                && self.would_fit_after(job, old)
        };
        let blocked = job.rolling.iter().filter(|index| job.waiting.contains(index));
        let blocked = blocked.filter_map(|&index| self.instances.get(&incumbent(index)?));
        let (in_the_way, stalled): (Vec<_>, Vec<_>) = blocked.partition(|old| is_in_the_way(old));
        let can_move = job.outdated.iter().copied().take(MAX_TURNS_SEARCHED).filter(|&index| {
            incumbent(index).is_some_and(|id| is_in_the_way(&self.instances[&id]))
        });
        let swaps: Vec<_> = stalled.iter().map(|old| old.index).zip(can_move).collect();
        let in_the_way: Vec<_> = in_the_way.iter().map(|old| old.id).collect();

        in_the_way.into_iter().for_each(|id| self.order_stop(id));
        let Some(job) = self.jobs.get_mut(name) else { return };
        for (stalled, next) in swaps {
            job.rolling.remove(&stalled);
            job.rolling.insert(next);
            self.touched.extend([stalled, next].map(|index| (name.clone(), index)));
        }
        self.review_touched();
    }

    /// Whether the job's next copy fits on the cell of `old`, once that and all stopping work are gone.
    fn would_fit_after(&self, job: &Job, old: &Instance) -> bool {
        let Some(member) = self.cells.get(&old.cell) else { return false };
        let mut cell = member.cell.clone();
        let is_leaving = |id: &InstanceId| {
            self.instances.get(id).is_some_and(|one| one.id == old.id || one.stop_ordered)
        };
        let leaving = member.held.iter().filter(|(id, _)| is_leaving(id));
        leaving.for_each(|(_, held)| cell.ledger.remove(&held.shape));
        check(&cell, &job.shape, self.now).is_ok()
    }

    fn place_hold(&mut self, name: &JobName, index: u32, cell: CellName) {
        let (Some(job), Some(member)) = (self.jobs.get_mut(name), self.cells.get_mut(&cell)) else {
            return;
        };
        member.cell.ledger.add(&job.shape);
        member.holds.insert((name.clone(), index), job.shape.clone());
        job.holds.insert(index, cell);
    }

    fn lift_hold(&mut self, name: &JobName, index: u32) -> Option<CellName> {
        let cell = self.jobs.get_mut(name)?.holds.remove(&index)?;
        let member = self.cells.get_mut(&cell)?;
        member.cell.ledger.remove(&*member.holds.remove(&(name.clone(), index))?);
        Some(cell)
    }
}
