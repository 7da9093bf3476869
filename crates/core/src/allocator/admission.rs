//! What each elastic job may claim of a live cluster, before the allocator divides it.
//!
//! Parts of the cluster are in thousandths of a percent.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Elastic, SizeCause};
use crate::{Percent, Quota, Resource, Resources};

/// How many of a job's instances the empty cells could hold: all of them, and those that suit it.
#[derive(Clone, Copy)]
pub struct Room {
    pub all: u64,
    pub suitable: u64,
}

impl Room {
    /// The least part that comes to so many instances.
    fn part_for(self, count: u64) -> u64 {
        (count * whole()).div_ceil(self.all.max(1))
    }

    fn count_in(self, part: u64) -> u64 {
        Percent::from_thousandths(part).of(self.all).0
    }
}

#[derive(Clone, Copy)]
pub struct Grant {
    pub part: u64,
    /// The most instances, spares included.
    pub max: u64,
    /// Why `part` is less than the job's percentage.
    pub cut_by: Option<SizeCause>,
}

pub struct Admission {
    pub grants: Vec<Grant>,
    /// The jobs whose fewest useful instances are set aside before any job gets more.
    pub protected: Vec<usize>,
}

fn whole() -> u64 {
    Percent::ALL.thousandths()
}

fn fewest(job: &Elastic) -> u64 {
    job.min.max(1).into()
}

/// What is left of each limit of a quota.
struct Allowance(Vec<(Resource, u64)>);

impl Allowance {
    fn of(quota: &Quota) -> Self {
        Self(quota.limits().collect())
    }

    fn room(&self, lot: &Resources) -> u64 {
        let lots = self.0.iter().filter_map(|(kind, left)| left.checked_div(lot.get(kind)));
        lots.min().unwrap_or(u64::MAX)
    }

    /// Returns how many of them it had room for.
    fn take(&mut self, lot: &Resources, wanted: u64) -> u64 {
        let count = wanted.min(self.room(lot));
        self.0.iter_mut().for_each(|(kind, left)| *left -= count * lot.get(kind));
        count
    }
}

/// `jobs` are in order of submission.
pub fn admit(jobs: &[Elastic], rooms: &[Room]) -> Admission {
    let mut teams = BTreeMap::<_, Vec<usize>>::new();
    (0..jobs.len()).for_each(|job| teams.entry(jobs[job].team).or_default().push(job));
    let teams: Vec<_> = teams.into_values().collect();
    let alone = |(job, room): (&Elastic, &Room)| usable(job, *room, &Allowance::of(job.quota));
    let mut grants: Vec<_> = jobs.iter().zip(rooms).map(alone).collect();
    for team in &teams {
        admit_team(team.clone(), jobs, rooms, &mut grants);
    }
    if teams.len() < 2 {
        return Admission { grants, protected: Vec::new() };
    }
    let floors = floors(jobs, rooms, &grants);
    divide(&teams, jobs, &floors, &mut grants);
    let protected = (0..jobs.len()).filter(|&job| floors[job] > 0).collect();
    Admission { grants, protected }
}

/// As much of its percentage as its cells and the quota let it use.
fn usable(job: &Elastic, room: Room, quota: &Allowance) -> Grant {
    let allowed = quota.room(&job.shape.resources);
    let (most, cause) = match allowed < room.suitable {
        true => (allowed, SizeCause::Quota),
        false => (room.suitable, SizeCause::Constraints),
    };
    if job.max == 0 {
        return Grant { part: 0, max: 0, cut_by: Some(SizeCause::Maximum) };
    } else if most < fewest(job) {
        let cause = if room.all < job.min.into() { SizeCause::BelowMinimum } else { cause };
        return Grant { part: 0, max: 0, cut_by: Some(cause) };
    }
    let (asked, part) = (job.percent.thousandths(), room.part_for(most));
    Grant { part: part.min(asked), max: job.max.into(), cut_by: (part < asked).then_some(cause) }
}

/// Keeps a team's largest claims for as long as they sum to at most the whole, within its quota.
fn admit_team(mut team: Vec<usize>, jobs: &[Elastic], rooms: &[Room], grants: &mut [Grant]) {
    let mut quota = Allowance::of(jobs[team[0]].quota);
    // One that could start only on spares must not shut out those that can start.
    team.sort_by_key(|&at| {
        let part = grants[at].part;
        (rooms[at].count_in(part) < fewest(&jobs[at]), Reverse(part))
    });
    let (mut sum, mut reserved) = (0, Vec::new());
    for at in team {
        let grant = usable(&jobs[at], rooms[at], &quota);
        sum += grant.part;
        grants[at] = grant;
        if grant.max > 0 && sum > whole() {
            grants[at] = Grant { part: 0, max: 0, cut_by: Some(SizeCause::Oversubscribed) };
        } else {
            let share = rooms[at].count_in(grant.part).min(grant.max);
            reserved.push((at, quota.take(&jobs[at].shape.resources, share)));
        }
    }
    // Rounding up and spares must fit in the quota too.
    for (at, share) in reserved {
        let more = grants[at].max.min(rooms[at].suitable).saturating_sub(share);
        let allowed = quota.take(&jobs[at].shape.resources, more);
        if allowed < more {
            grants[at].max = share + allowed;
        }
    }
}

/// The part that keeps each job running. If not all fit, those that are within their team's
/// percentage go first, and then the oldest.
fn floors(jobs: &[Elastic], rooms: &[Room], grants: &[Grant]) -> Vec<u64> {
    let mut sums = BTreeMap::<_, u64>::new();
    let mut needs = Vec::new();
    for (at, job) in jobs.iter().enumerate() {
        let need = rooms[at].part_for(fewest(job));
        if need <= grants[at].part {
            let sum = sums.entry(job.team).or_default();
            *sum += need;
            needs.push((*sum > job.team_percent.thousandths(), at, need));
        }
    }
    needs.sort_unstable();
    let (mut floors, mut left) = (vec![0; jobs.len()], whole());
    for (_, at, need) in needs {
        if need <= left {
            (floors[at], left) = (need, left - need);
        }
    }
    floors
}

/// If the teams together claim more than the whole, they share it by their percentages, and what
/// one does not claim goes to the others. A team's jobs shrink alike, down to their floors.
fn divide(teams: &[Vec<usize>], jobs: &[Elastic], floors: &[u64], grants: &mut [Grant]) {
    let asked: Vec<_> = grants.iter().map(|grant| grant.part).collect();
    if asked.iter().sum::<u64>() <= whole() {
        return;
    }
    let sum = |team: &[usize], parts: &[u64]| team.iter().map(|&at| parts[at]).sum::<u64>();
    let part_at = |team: &[usize], level: u64| {
        let weight = jobs[team[0]].team_percent.thousandths().max(1);
        (level * weight / whole()).clamp(sum(team, floors), sum(team, &asked))
    };
    let (mut level, mut too_high) = (0, whole() * whole());
    while level + 1 < too_high {
        let middle = level.midpoint(too_high);
        match teams.iter().map(|team| part_at(team, middle)).sum::<u64>() <= whole() {
            true => level = middle,
            false => too_high = middle,
        }
    }
    for team in teams {
        let least = sum(team, floors);
        let (given, wanted) = (part_at(team, level) - least, sum(team, &asked) - least);
        for &at in team {
            grants[at].part = floors[at] + (asked[at] - floors[at]) * given / wanted.max(1);
        }
    }
    // What rounding lost would leave a worker idle.
    let mut left = whole() - grants.iter().map(|grant| grant.part).sum::<u64>();
    for (grant, asked) in grants.iter_mut().zip(asked) {
        let more = left.min(asked - grant.part);
        (grant.part, left) = (grant.part + more, left - more);
        if grant.part < asked {
            grant.cut_by = Some(SizeCause::Teams);
        }
    }
}
