//! Which pool's workers each job holds. It is a flow network: to seat one job, others may move to
//! other pools that qualify for them, but none loses a worker.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Claim;

#[derive(Clone)]
pub struct Seating<'a> {
    claims: &'a [Claim],
    free: Vec<u64>,
    /// For each pool, what each job holds of it.
    seats: Vec<BTreeMap<usize, u64>>,
    held: Vec<u64>,
}

/// A job takes workers of the pool `to`, in place of some of the pool `from`.
#[derive(Clone, Copy)]
struct Move {
    job: usize,
    from: Option<usize>,
    to: usize,
}

impl<'a> Seating<'a> {
    pub fn new(pools: &[u64], claims: &'a [Claim]) -> Self {
        let seats = vec![BTreeMap::new(); pools.len()];
        Self { claims, free: pools.to_vec(), seats, held: vec![0; claims.len()] }
    }

    pub fn held(&self, job: usize) -> u64 {
        self.held[job]
    }

    /// Gives the job up to `wanted` more workers, and returns how many.
    pub fn seat(&mut self, job: usize, wanted: u64) -> u64 {
        let mut left = wanted;
        for &to in &self.claims[job].pools {
            left -= self.shift(&[Move { job, from: None, to }], left);
        }
        while left > 0
            && let Some(moves) = self.way_to_room(job)
        {
            left -= self.shift(&moves, left);
        }
        self.held[job] += wanted - left;
        wanted - left
    }

    pub fn clear(&mut self, job: usize) {
        for &pool in &self.claims[job].pools {
            self.free[pool] += self.seats[pool].remove(&job).unwrap_or(0);
        }
        self.held[job] = 0;
    }

    /// The fewest moves that free a worker for the job. The first is into a pool with room.
    fn way_to_room(&self, job: usize) -> Option<Vec<Move>> {
        let mut reached = BTreeMap::<usize, Move>::new();
        let (mut seen, mut movers) = (BTreeSet::from([job]), VecDeque::from([(job, None)]));
        while let Some((job, from)) = movers.pop_front() {
            for &to in &self.claims[job].pools {
                let step = *reached.entry(to).or_insert(Move { job, from, to });
                if self.free[to] > 0 {
                    let earlier = |step: &Move| Some(reached[&step.from?]);
                    return Some(std::iter::successors(Some(step), earlier).collect());
                } else if step.job == job {
                    let others = self.seats[to].keys().filter(|&&other| seen.insert(other));
                    movers.extend(others.map(|&other| (other, Some(to))));
                }
            }
        }
        None
    }

    /// Makes the moves with as many workers as all allow, and returns that number.
    fn shift(&mut self, moves: &[Move], most: u64) -> u64 {
        let movable = moves.iter().filter_map(|step| Some(self.seats[step.from?][&step.job]));
        let count = movable.fold(most.min(self.free[moves[0].to]), u64::min);
        self.free[moves[0].to] -= count;
        for &Move { job, from, to } in moves.iter().filter(|_| count > 0) {
            *self.seats[to].entry(job).or_default() += count;
            if let Some(seats) = from.map(|from| &mut self.seats[from])
                && let Some(left) = seats.remove(&job).filter(|held| *held > count)
            {
                seats.insert(job, left - count);
            }
        }
        count
    }
}
