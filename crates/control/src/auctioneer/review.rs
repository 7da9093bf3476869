//! Carrying out each touched index's plan.

use std::collections::BTreeSet;

use bidwell_api::calls::AskStopBid;
use bidwell_api::{InstanceId, State};
use bidwell_core::JobName;

use super::instance::Stage;
use super::job::Job;
use super::newer_work::next_recheck;
use super::plan::{Index, Plan, Rollout};
use super::{Auctioneer, Instance, Key, Timer};

impl Auctioneer {
    pub(super) fn review_touched(&mut self) {
        while !self.touched.is_empty() {
            let mut touched = std::mem::take(&mut self.touched);
            touched.sort_unstable();
            touched.dedup();
            for indexes in touched.chunk_by(|one, other| one.0 == other.0) {
                self.review(&indexes[0].0, indexes.iter().map(|(_, index)| *index), true);
            }
        }
    }

    /// `announce` is false only while results that were already announced are loaded.
    pub(super) fn review_whole(&mut self, name: &JobName, announce: bool) {
        let Some(job) = self.jobs.get_mut(name) else { return };
        let count = job.record.spec.count as usize;
        job.slots.reserve_exact(count.saturating_sub(job.slots.len()));
        let indexes = 0..count.max(job.slots.len()) as u32;
        self.review(name, indexes, announce);
    }

    /// Looks at one index of a job, with its instances.
    pub(super) fn with_index<T>(&self, job: &Job, index: u32, look: impl FnOnce(Index) -> T) -> T {
        let instances: Vec<_> =
            job.instances_at(index).iter().map(|id| &self.instances[id]).collect();
        let has_newer_work = self.has_newer_work(job, index);
        look(Index {
            job: &job.record,
            index,
            instances: &instances,
            has_newer_work,
            is_doubted: job.has_crashed,
        })
    }

    fn review(&mut self, name: &JobName, indexes: impl Iterator<Item = u32>, announce: bool) {
        for index in indexes {
            let Some(job) = self.jobs.get(name) else { return };
            let has_turn = job.rolling.contains(&index);
            let plan = self.with_index(job, index, |index| index.plan(has_turn, self.now));
            self.carry_out(name, index, plan, announce);
        }
        let Some(job) = self.jobs.get_mut(name) else { return };
        while let Some(index) = job.next_turn() {
            self.touched.push((name.clone(), index));
        }
        while job.slots.len() > job.record.spec.count as usize
            && job.slots.pop_if(|slot| slot.instances.is_empty()).is_some()
        {}
        self.queue.sync(job);
        self.directory.sync(job);
        self.track_history(name);
    }

    fn carry_out(&mut self, name: &JobName, index: u32, plan: Plan, announce: bool) {
        for id in &plan.superseded {
            self.instances.entry(*id).and_modify(|instance| instance.superseded = true);
        }
        plan.stop.iter().for_each(|&id| self.order_stop(id));
        plan.forget.iter().for_each(|&id| self.forget(id));
        self.set_hold(name, index, plan.hold);
        let Some(job) = self.jobs.get_mut(name) else { return };
        job.has_crashed |= plan.has_crashed;

        let held_until = plan.start.filter(|&at| at > self.now);
        include(&mut job.waiting, index, plan.start.is_some() && held_until.is_none());
        match held_until {
            Some(at) => job.backing_off.insert(index, at),
            None => job.backing_off.remove(&index),
        };
        include(&mut job.awaiting_stop, index, plan.awaits_stop);
        include(&mut job.held_back, index, plan.is_held_back);
        include(&mut job.outdated, index, plan.rollout == Rollout::Due);
        include(&mut job.rolling, index, plan.rollout == Rollout::Underway);
        if job.waiting.contains(&index)
            && (plan.rollout == Rollout::Underway || plan.hold.is_some())
        {
            // Only its own auction sees held room, or finds that the old copy is in the new one's way.
            self.queue.refresh(job);
        }
        let recheck = plan.is_held_back.then(|| next_recheck(self.now));
        for at in held_until.into_iter().chain(plan.wake).chain(recheck) {
            self.timers.insert((at, Timer::Review(name.clone(), index)));
        }

        for position in 0..job.instances_at(index).len() {
            let id = job.instances_at(index)[position];
            let Some(instance) = self.instances.get_mut(&id) else { continue };
            let stays = instance.is_active() && instance.revision >= job.record.template;
            if std::mem::replace(&mut instance.staying, stays) != stays {
                job.count_staying(&instance.cell, stays);
            }
        }

        let before = job.recount(index, plan.tally);
        let result = plan.tally.rest.filter(|state| state.is_final());
        if announce && result != before.rest {
            result.into_iter().for_each(|state: State| self.announce(name, index, state));
        }
        if plan.duplicates {
            self.settle_duplicates(AskStopBid { job: name.clone(), index }, None);
        }
    }

    pub(super) fn enter(&mut self, instance: Instance) {
        let Some(job) = self.jobs.get_mut(&instance.job) else { return };
        job.enter(instance.index, instance.id);
        self.touched.push(instance.slot());
        self.instances.insert(instance.id, instance);
    }

    pub(super) fn order_stop(&mut self, id: InstanceId) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        if instance.never_ran() {
            return self.withdraw(id);
        }
        tracing::debug!(job = %instance.job, index = instance.index, %id, "stopping");
        instance.stop_ordered = true;
        self.journal.write(Key::Instance(id));
        self.touched.push(instance.slot());
        self.lanes.owe(&mut self.cells, &instance.cell, |owed| owed.stop.push(id));
    }

    /// Drops an instance that cannot have run, so that its lot is auctioned again.
    pub(super) fn withdraw(&mut self, id: InstanceId) {
        let Some(instance) = self.instances.get(&id) else { return };
        let cell = instance.cell.clone();
        if instance.ticket.is_some() {
            self.lanes.owe(&mut self.cells, &cell, |owed| owed.release.push(id));
        } else {
            self.unbook(&cell, id);
        }
        self.forget(id);
    }

    pub(super) fn forget(&mut self, id: InstanceId) {
        let Some(instance) = self.instances.remove(&id) else { return };
        if instance.stage != Stage::Awarded {
            self.journal.write(Key::Instance(id));
        }
        let Some(job) = self.jobs.get_mut(&instance.job) else { return };
        job.slot(instance.index).instances.retain(|other| *other != id);
        job.instances -= 1;
        if instance.staying {
            job.count_staying(&instance.cell, false);
        }
        if instance.stage != Stage::Ended {
            self.touched.push((instance.job, instance.index));
        }
    }
}

fn include(set: &mut BTreeSet<u32>, index: u32, is_member: bool) {
    if is_member {
        set.insert(index);
    } else {
        set.remove(&index);
    }
}
