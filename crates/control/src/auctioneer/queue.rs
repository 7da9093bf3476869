//! Which jobs a round must look at, and in what order.
//!
//! A job is *fresh* until all cells have been considered for it. If lots are left, it is *blocked*,
//! and from then on is tried only on cells that have *improved*. Blocked jobs are grouped by what
//! they ask of a cell, so that one test passes over a whole group that cannot fit.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use bidwell_api::{Kind, Revision};
use bidwell_core::{Cell, CellName, Constraint, JobName, Resources};

use super::job::Job;

/// Higher priority first, then the earlier submission.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(Reverse<u32>, Revision, pub JobName);

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    resources: Resources,
    constraints: Vec<Constraint>,
}

impl Class {
    pub fn fits(&self, cell: &Cell) -> bool {
        self.resources.fits(1, cell.ledger.used(), &cell.profile.total)
            && self.constraints.iter().all(|rule| cell.profile.passes(rule))
    }
}

#[derive(Debug, Default)]
pub struct Queue {
    /// Each queued job, with its class if it is blocked.
    entries: BTreeMap<JobName, (Place, Option<Arc<Class>>)>,
    fresh: BTreeSet<Place>,
    blocked: BTreeMap<Arc<Class>, BTreeSet<Place>>,
    pub improved: BTreeSet<CellName>,
}

impl Queue {
    /// Queues a job that has lots, and drops one that has none.
    pub fn sync(&mut self, job: &Job) {
        if job.waiting.is_empty() {
            self.remove(&job.record.name);
        } else if !self.entries.contains_key(&job.record.name) {
            self.insert(job, None);
        }
    }

    /// Has all cells considered for the job again.
    pub fn refresh(&mut self, job: &Job) {
        if !self.is_fresh(&job.record.name) {
            self.insert(job, None);
        }
    }

    pub fn block(&mut self, job: &Job) {
        if self.is_fresh(&job.record.name) {
            let (resources, constraints) =
                (&job.current.shape.resources, &job.current.shape.constraints);
            let class = Class { resources: resources.clone(), constraints: constraints.clone() };
            // Lots of two versions may have nothing in common.
            let class = if job.earlier.is_some() { Class::default() } else { class };
            let known = self.blocked.get_key_value(&class).map(|(known, _)| known.clone());
            self.insert(job, Some(known.unwrap_or_else(|| Arc::new(class))));
        }
    }

    pub fn remove(&mut self, name: &JobName) {
        match self.entries.remove(name) {
            Some((place, None)) => drop(self.fresh.remove(&place)),
            Some((place, Some(class))) => {
                let is_last = self.blocked.get_mut(&class).is_some_and(|places| {
                    places.remove(&place);
                    places.is_empty()
                });
                if is_last {
                    self.blocked.remove(&class);
                }
            }
            None => {}
        }
    }

    /// Notes that a cell may take what it refused before.
    pub fn improve(&mut self, cell: &CellName) {
        if !self.blocked.is_empty() && !self.improved.contains(cell) {
            self.improved.insert(cell.clone());
        }
    }

    pub fn is_fresh(&self, name: &JobName) -> bool {
        self.entries.get(name).is_some_and(|(_, class)| class.is_none())
    }

    pub fn has_work(&self) -> bool {
        !self.fresh.is_empty() || !self.improved.is_empty()
    }

    /// The first job of each class that asks for no more than `room`.
    pub fn heads_within(&self, room: &Resources) -> impl Iterator<Item = (&Place, &Arc<Class>)> {
        let none = Resources::default();
        let small =
            self.blocked.iter().filter(move |(class, _)| class.resources.fits(1, &none, room));
        small.filter_map(|(class, places)| Some((places.first()?, class)))
    }

    /// The job that follows `after` in a class, or among the fresh ones.
    pub fn next(&self, class: Option<&Arc<Class>>, after: Option<&Place>) -> Option<Place> {
        let places = match class {
            Some(class) => self.blocked.get(class)?,
            None => &self.fresh,
        };
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        places.range((start, Bound::Unbounded)).next().cloned()
    }

    fn insert(&mut self, job: &Job, class: Option<Arc<Class>>) {
        let record = &job.record;
        self.remove(&record.name);
        if job.waiting.is_empty() {
            return;
        }
        let submitted = match record.spec.kind {
            // An update does not send a service to the back.
            Kind::Service | Kind::Daemon => record.rerun,
            Kind::Task => record.template.max(record.rerun),
        };
        let place = Place(Reverse(record.spec.priority), submitted, record.name.clone());
        match &class {
            Some(class) => self.blocked.entry(class.clone()).or_default().insert(place.clone()),
            None => self.fresh.insert(place.clone()),
        };
        self.entries.insert(record.name.clone(), (place, class));
    }
}
