//! Sizing jobs of unequal instances on unequal cells.
//!
//! To each job, a worker is room for one of its own instances on an empty cell. So the allocator runs
//! once for each size of instance, with the other jobs' bounds converted to that size.

use std::collections::BTreeMap;

use super::admission::{Admission, Grant, Room, admit};
use super::{Allotment, Claim, SizeCause, allot_protecting};
use crate::{Cell, Key, Percent, Quota, Shape};

#[derive(Clone, Copy, Debug)]
pub struct Elastic<'a> {
    pub shape: &'a Shape,
    pub percent: Percent,
    pub min: u32,
    pub max: u32,
    pub team: Option<&'a Key>,
    pub team_percent: Percent,
    pub quota: &'a Quota,
}

/// Each job's allotment, and the number of workers that its percentage is of. `jobs` are in order of
/// submission.
pub fn size_jobs<'a>(
    cells: impl Iterator<Item = &'a Cell>,
    jobs: &[Elastic],
) -> Vec<(Allotment, u64)> {
    // Cells that qualify for the same jobs form a pool, with so much room for each job.
    let mut pools = BTreeMap::<Vec<bool>, Vec<u64>>::new();
    for cell in cells {
        let qualifies = jobs.iter().map(|job| qualifies(cell, job.shape)).collect();
        let rooms = pools.entry(qualifies).or_insert_with(|| vec![0; jobs.len()]);
        for (room, job) in rooms.iter_mut().zip(jobs) {
            *room += u64::from(job.shape.copies_in(&cell.profile.total));
        }
    }
    let rooms_of = |job: usize| pools.values().map(move |rooms| rooms[job]);
    let totals: Vec<u64> = (0..jobs.len()).map(|job| rooms_of(job).sum()).collect();
    let room = |job: usize| {
        let suitable = pools.iter().filter(|(suits, _)| suits[job]).map(|(_, rooms)| rooms[job]);
        Room { all: totals[job], suitable: suitable.sum() }
    };
    let Admission { grants, protected } = admit(jobs, &Vec::from_iter((0..jobs.len()).map(room)));
    let granted: Vec<_> = jobs.iter().zip(&grants).map(|(job, grant)| job.within(grant)).collect();
    let claim = |job: usize, workers: u64| {
        let Elastic { percent, min, max, .. } = granted[job];
        let own = pools.keys().enumerate().filter(|(_, qualifies)| qualifies[job]);
        let (workers, total) = if totals[job] == 0 { (1, 1) } else { (workers, totals[job]) };
        Claim {
            percent,
            min: u64::from(min).saturating_mul(workers) / total,
            max: u64::from(max).saturating_mul(workers).div_ceil(total),
            pools: own.map(|(pool, _)| pool).collect(),
        }
    };
    let mut runs = BTreeMap::<Vec<u64>, Vec<Allotment>>::new();
    let size = |job: usize| {
        let run = runs.entry(rooms_of(job).collect()).or_insert_with_key(|pools| {
            let claims = Vec::from_iter((0..jobs.len()).map(|other| claim(other, totals[job])));
            allot_protecting(pools, &claims, &protected)
        });
        (run[job], totals[job])
    };
    let mut sizes: Vec<_> = (0..jobs.len()).map(size).collect();
    trim(&mut sizes, &granted);
    for (((allotment, workers), job), grant) in sizes.iter_mut().zip(jobs).zip(&grants) {
        let is_at_max = allotment.workers == u64::from(job.max);
        if let Some(cause) = grant.cut_by {
            allotment.offered = job.percent.of(*workers).0;
            allotment.cause = match () {
                () if is_at_max => SizeCause::Maximum,
                () if allotment.workers > allotment.offered => SizeCause::Spares,
                () if allotment.cause == SizeCause::Constraints => SizeCause::Constraints,
                () => cause,
            };
        } else if allotment.cause == SizeCause::Maximum && !is_at_max {
            allotment.cause = SizeCause::Quota;
        }
    }
    sizes
}

impl Elastic<'_> {
    fn within(&self, grant: &Grant) -> Self {
        let (percent, max) = (Percent::from_thousandths(grant.part), grant.max as u32);
        let (min, max) = if max < self.min { (0, 0) } else { (self.min, max) };
        Self { percent, min, max, ..*self }
    }
}

fn qualifies(Cell { profile, ledger }: &Cell, shape: &Shape) -> bool {
    // An engine that is down for a moment does not end what it was running.
    let runs_there = || {
        ledger.instances_of(&shape.job) > 0
            && shape.constraints.iter().all(|rule| profile.passes(rule))
    };
    shape.suits(profile) || (shape.copies_in(&profile.total) > 0 && runs_there())
}

/// Runs for different sizes may each round up, and together promise more than the whole. The largest
/// instances give way first, down to their job's share.
fn trim(sizes: &mut [(Allotment, u64)], jobs: &[Elastic]) {
    const ROUNDING: f64 = 1e-12;
    let parts = sizes.iter().map(|(it, room)| it.workers as f64 / (*room).max(1) as f64);
    let mut excess = parts.sum::<f64>() - 1.0 - ROUNDING;
    let mut order: Vec<_> = sizes.iter_mut().zip(jobs).collect();
    order.sort_by_key(|((_, room), _)| *room);
    for ((allotment, room), job) in order {
        let least = job.percent.of(*room).0.max(job.min.into());
        let wanted = (excess * *room as f64).ceil() as u64;
        let cut = allotment.workers.saturating_sub(least).min(wanted);
        if cut > 0 {
            excess -= cut as f64 / *room as f64;
            allotment.workers -= cut;
            allotment.offered = allotment.offered.min(allotment.workers);
            allotment.cause = match allotment.workers > allotment.offered {
                true => SizeCause::Spares,
                false => SizeCause::Share,
            };
        }
    }
}
