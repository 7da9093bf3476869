//! What a job's auction would do, and what it did.

use std::collections::BTreeMap;
use std::sync::Arc;

use bidwell_api::{AuctionResult, InstanceId, JobSpec, Placed, Problem, Revision};
use bidwell_core::{Cell, CellName, JobName};

use super::edits::edited;
use super::instance::Stage;
use super::job::Job;
use super::{Auctioneer, Edit, Instance};

impl Auctioneer {
    /// Auctions on the mirror the lots that storing the job would lead to.
    pub fn dry_run(&self, spec: Arc<JobSpec>) -> Result<AuctionResult, Problem> {
        let name = spec.validate()?.clone();
        self.check_secrets(&spec)?;
        let old = self.job(&name).ok();
        let next = Revision(self.revision.0 + 1);
        let record = edited(&name, old.map(|old| &old.record), Edit::Put(spec), next, false)?;
        let mut job = Job::new(record);
        if let Some(old) = old {
            job.slots.clone_from(&old.slots);
            if old.record.template == job.record.template {
                job.shunned.clone_from(&old.shunned);
                job.newer_work.clone_from(&old.newer_work);
            }
        }

        let mut result = AuctionResult::default();
        let held = old.into_iter().flat_map(|old| old.holds.values());
        let mut vacated: BTreeMap<&CellName, Cell> = held
            .filter_map(|cell| Some((cell, self.cells.get(cell)?.without_holds_of(&name))))
            .collect();
        for instance in old.into_iter().flat_map(|old| self.instances_of(old)) {
            if !instance.is_active() {
            } else if job.record.wants(instance.index) && instance.revision >= job.record.template {
                job.count_staying(&instance.cell, true);
                result.kept += 1;
            } else if let Some(member) = self.cells.get(&instance.cell) {
                let cell = vacated.entry(&instance.cell).or_insert_with(|| member.cell.clone());
                member
                    .held
                    .get(&instance.id)
                    .into_iter()
                    .for_each(|held| cell.ledger.remove(&held.shape));
                result.stopped += 1;
            }
        }
        let mut cells = self.bidders(&job, self.cells.iter());
        cells.iter_mut().for_each(|cell| *cell = vacated.get(&cell.profile.name).unwrap_or(cell));

        let needs_a_cell = |&index: &u32| {
            self.with_index(&job, index, |slot| {
                let plan = slot.plan(true, self.now);
                // A changed task starts only once its old attempt has stopped.
                plan.start.is_some() || (job.record.wants(index) && job.record.template == next)
            })
        };
        let lots: Vec<_> = (0..job.record.spec.count).filter(needs_a_cell).collect();
        let mut won = vec![0; cells.len()];
        for (index, award) in self.sell(&job, &cells, lots.iter().copied()).awards {
            won[award.cell] += 1;
            let profile = &cells[award.cell].profile;
            let (cell, zone) = (profile.name.clone(), profile.zone.clone());
            result.placed.push(Placed { index, cell, zone, bid: award.bid });
        }
        let left = (lots.len() - result.placed.len()) as u32;
        if left > 0 {
            result.unplaced.push(self.why_unplaced(&job, left, cells.into_iter().zip(won)));
        }
        Ok(result)
    }

    /// The job's instances that were placed after the id `after` was made.
    pub(super) fn auction_result(
        &self,
        name: &JobName,
        after: InstanceId,
    ) -> Result<AuctionResult, Problem> {
        let job = self.job(name)?;
        let mut result = AuctionResult { unplaced: self.unplaced(job), ..AuctionResult::default() };
        for instance in self.instances_of(job).filter(|one| one.stage != Stage::Awarded) {
            let Instance { index, cell, zone, bid, .. } = instance.clone();
            if instance.id > after {
                // Of an index's tries, the latest stands.
                result.placed.pop_if(|earlier| earlier.index == index);
                result.placed.push(Placed { index, cell, zone, bid });
            } else if instance.staying {
                result.kept += 1;
            } else if instance.is_live() {
                result.stopped += 1;
            }
        }
        Ok(result)
    }

    fn instances_of(&self, job: &Job) -> impl Iterator<Item = &Instance> {
        job.slots.iter().flat_map(|slot| &slot.instances).map(|id| &self.instances[id])
    }
}
