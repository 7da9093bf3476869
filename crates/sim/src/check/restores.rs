//! A restored store starts nothing beside newer work that a cell has shown it.

use std::collections::{BTreeMap, BTreeSet};

use bidwell_api::reports::Phase;
use bidwell_api::{InstanceId, Kind, Outcome, Revision};
use bidwell_control::auctioneer::{Record, RepCall};
use bidwell_core::JobName;

use super::{Rule, Verdict, ensure};
use crate::world::{Fact, World};

#[derive(Default)]
pub struct Restores {
    /// The backup's jobs that no user has touched since, with their revisions.
    untouched: BTreeMap<JobName, Revision>,
    /// What cells have shown this auctioneer of work that the backup lacks.
    shown: BTreeSet<InstanceId>,
    in_backup: BTreeSet<InstanceId>,
}

impl Rule for Restores {
    fn observe(&mut self, fact: &Fact, world: &World) -> Verdict {
        match fact {
            Fact::Restored => {
                let jobs = world.workload.jobs().filter_map(|name| world.store.job(name));
                self.untouched = jobs.map(|job| (job.name.clone(), job.revision)).collect();
                let ids = world.processes.iter().map(|process| process.holding.id);
                self.in_backup = ids.filter(|id| world.store.instance(*id).is_some()).collect();
            }
            Fact::LeaderStarted => self.shown.clear(),
            Fact::Requested(_, Some(change)) => drop(self.untouched.remove(&change.name)),
            Fact::Heard { shown, .. } if !self.untouched.is_empty() => {
                let work =
                    shown.iter().filter(|it| !matches!(it.state, Phase::Reserved | Phase::Void));
                self.shown.extend(work.map(|it| it.id).filter(|id| !self.in_backup.contains(id)));
            }
            Fact::Committing(writes) => {
                for (_, record) in writes.iter() {
                    if let Some(Record::Instance(instance)) = record
                        && instance.abandoned
                    {
                        self.shown.remove(&instance.id);
                    }
                }
            }
            Fact::Called(_, call) => {
                let RepCall::Run(call) = call.as_ref() else { return Ok(()) };
                call.items.iter().try_for_each(|run| self.check_run(run.id, world))?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl Restores {
    fn check_run(&self, id: InstanceId, world: &World) -> Verdict {
        let Some(new) = world.store.instance(id) else { return Ok(()) };
        let Some(revision) = self.untouched.get(&new.job) else { return Ok(()) };
        for old in self.shown.iter().filter_map(|id| world.process(*id)) {
            let is_newer = old.era < world.store.era && old.holding.revision >= *revision;
            let is_given_up = world.dismissed.contains(&old.token)
                || world.store.instance(old.holding.id).is_some_and(|one| one.abandoned);
            let is_task = world.store.job(&new.job).is_some_and(|job| job.spec.kind == Kind::Task);
            let is_done = is_task && old.outcome() == Some(&Outcome::Exited(0));
            let is_running = old.is_alive() && !old.is_stopping;
            let is_repeat = old.slot() == (&new.job, new.index) && (is_running || is_done);
            ensure!(!is_newer || !is_repeat || is_given_up, "{old} is run again");
        }
        Ok(())
    }
}
