//! What one index of a job needs, as a pure function of the job and that index's instances.

use bidwell_api::{InstanceId, Kind, Outcome, State};
use bidwell_core::{Span, Timestamp};

use super::instance::{Lineage, Stage};
use super::job::Tally;
use super::{Instance, JobRecord};

/// A new version must run this long before the old one is stopped.
const STEADY_AFTER: Span = Span::seconds(1);
/// A run of this length ends a streak of failures, and is asked of a version that has crashed.
const RECOVERED_AFTER: Span = Span::seconds(10);
/// Ended attempts that an index keeps, for their results and logs.
const KEPT_ATTEMPTS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rollout {
    #[default]
    Settled,
    /// An outdated copy runs, and the index waits for its turn.
    Due,
    Underway,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// A lot is due, from this time on.
    pub start: Option<Timestamp>,
    pub stop: Vec<InstanceId>,
    /// Those of `stop` that make way for a later attempt.
    pub superseded: Vec<InstanceId>,
    pub forget: Vec<InstanceId>,
    /// A lot would be due, but for newer work at this index.
    pub is_held_back: bool,
    /// A lot will be due once an earlier attempt has stopped.
    pub awaits_stop: bool,
    /// The copy whose room is kept for the next.
    pub hold: Option<InstanceId>,
    /// A copy of the current version has ended by itself.
    pub has_crashed: bool,
    /// Several copies run, and a stop auction must choose.
    pub duplicates: bool,
    pub rollout: Rollout,
    /// The plan changes at this time, even if nothing else does.
    pub wake: Option<Timestamp>,
    pub tally: Tally,
}

pub struct Index<'a> {
    pub job: &'a JobRecord,
    pub index: u32,
    /// The oldest first.
    pub instances: &'a [&'a Instance],
    /// A cell runs this index for a version of the job that the store has lost.
    pub has_newer_work: bool,
    /// The current version has crashed at some index.
    pub is_doubted: bool,
}

impl<'a> Index<'a> {
    /// `has_turn` lets an outdated copy be replaced.
    pub fn plan(&self, has_turn: bool, now: Timestamp) -> Plan {
        let mut plan = Plan { forget: self.surplus_history(), ..Plan::default() };
        let is_wanted = self.job.wants(self.index);
        let is_unwanted = |one: &Instance| !is_wanted || one.revision < self.job.created;
        plan.stop(self.all().filter(|one| one.stage != Stage::Ended && is_unwanted(one)));
        match self.job.spec.kind {
            Kind::Service | Kind::Daemon if is_wanted => {
                self.plan_service(&mut plan, has_turn, now)
            }
            Kind::Task if is_wanted => self.plan_task(&mut plan),
            _ => {}
        }
        if self.has_newer_work {
            plan.stop(self.current().filter(|one| is_wanted && one.never_ran()));
        }
        plan.tally = self.tally(&plan);
        plan.is_held_back = plan.start.take_if(|_| self.has_newer_work).is_some();
        plan.hold.take_if(|_| self.has_newer_work);
        plan
    }

    /// What the next attempt inherits.
    pub fn lineage(&self) -> Lineage {
        let Some(last) = self.last_attempt() else { return Lineage::default() };
        let Lineage { restarts, streak, false_starts } = last.lineage;
        let ran_for = last.ended_at.zip(last.started_at).map(|(end, start)| end - start);
        match last.state() {
            _ if self.starts_afresh(last) => Lineage::default(),
            _ if last.tries_again => Lineage { restarts, streak, false_starts: false_starts + 1 },
            State::Lost => Lineage { restarts: restarts + 1, ..Lineage::default() },
            _ => {
                let streak = if ran_for >= Some(RECOVERED_AFTER) { 1 } else { streak + 1 };
                Lineage { restarts: restarts + 1, streak, false_starts: 0 }
            }
        }
    }

    /// A task's success, or else the latest attempt of the current version that is over or on its
    /// way out.
    pub fn last_attempt(&self) -> Option<&'a Instance> {
        self.success().or_else(|| self.current().rfind(|one| !one.is_active()))
    }

    /// It is final, even if it became known only after later attempts.
    pub fn success(&self) -> Option<&'a Instance> {
        let is_task = self.job.spec.kind == Kind::Task;
        self.current().rfind(|one| is_task && one.state() == State::Succeeded)
    }

    /// The outdated copy that serves until a new one does.
    pub fn incumbent(&self) -> Option<&'a Instance> {
        self.outdated().find(|one| one.is_active() && one.stage == Stage::Running)
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = &'a Instance> + Clone + use<'a> {
        self.instances.iter().copied()
    }

    fn current(&self) -> impl DoubleEndedIterator<Item = &'a Instance> + Clone + use<'a> {
        let template = self.job.template;
        self.all().filter(move |one| one.revision >= template)
    }

    fn outdated(&self) -> impl Iterator<Item = &'a Instance> + use<'a> {
        let versions = self.job.created..self.job.template;
        self.all().filter(move |one| versions.contains(&one.revision))
    }

    fn starts_afresh(&self, last: &Instance) -> bool {
        last.revision < self.job.rerun || (last.stop_ordered && !last.superseded)
    }

    fn next_start(&self) -> Timestamp {
        let (restart, lineage) = (self.job.spec.restart, self.lineage());
        match (self.last_attempt(), lineage.streak.checked_sub(1)) {
            (Some(last), Some(doublings)) if lineage.false_starts == 0 => {
                last.since + restart.delay.doubled(doublings, restart.max_delay)
            }
            _ => Timestamp::default(),
        }
    }

    fn plan_service(&self, plan: &mut Plan, has_turn: bool, now: Timestamp) {
        let copies = self.current().filter(|one| one.is_active());
        let running = copies.clone().filter(|one| one.stage == Stage::Running);
        plan.has_crashed = self.current().any(Instance::has_crashed);
        let proof =
            if self.is_doubted || plan.has_crashed { RECOVERED_AFTER } else { STEADY_AFTER };
        let steady_at = running.clone().map(|one| one.since + proof).min();
        let is_steady = steady_at.is_some_and(|at| at <= now);
        let has_copy = copies.clone().next().is_some();
        if steady_at.is_some() {
            // A late message can make a dead copy look alive, so only a stop auction, which asks the
            // cells, may end one that has been told to run.
            plan.stop(copies.filter(|one| one.never_ran()));
            plan.duplicates = running.count() > 1;
        }
        let incumbent = self.incumbent().filter(|_| !is_steady).map(|one| one.id);
        plan.stop(self.outdated().filter(|one| one.is_live() && Some(one.id) != incumbent));

        let has_outdated = self.outdated().any(Instance::is_live);
        plan.rollout = match () {
            () if incumbent.is_some() && !has_copy && !has_turn => Rollout::Due,
            () if has_outdated || (has_turn && !is_steady) => Rollout::Underway,
            () => Rollout::Settled,
        };
        if plan.rollout == Rollout::Underway && !is_steady {
            plan.wake = steady_at;
        }
        if !has_copy && plan.rollout != Rollout::Due {
            plan.start = Some(self.next_start());
            // A job that was stopped and started again has given its room up.
            let last = self.all().next_back().filter(|last| last.revision >= self.job.rerun);
            let is_vacating = |last: &&Instance| incumbent.is_none() && !last.abandoned;
            plan.hold = last.filter(is_vacating).map(|last| last.id);
        }
    }

    fn plan_task(&self, plan: &mut Plan) {
        // An attempt that was given up for lost may come back beside its successor, or succeed
        // after all. It gives way only to one that is known to run or to have succeeded.
        let success = self.success().map(|one| one.id);
        let running = self.current().rfind(|one| one.is_active() && one.stage > Stage::Assigned);
        let winner = running.map(|one| one.id).max(success);
        let may_run = self.current().any(|one| one.is_live() && !one.never_ran());
        let others = self.current().filter(|one| {
            let is_needless = one.never_ran() && (may_run || success.is_some());
            one.is_live() && (is_needless || Some(one.id) < winner)
        });
        plan.superseded.extend(others.clone().filter(|one| !one.stop_ordered).map(|one| one.id));
        plan.stop(others);
        plan.stop(self.outdated().filter(|one| one.stage != Stage::Ended));
        if self.result().is_none() && !self.all().any(Instance::is_live) {
            plan.start = Some(self.next_start());
        }
        plan.awaits_stop = self.all().any(Instance::is_live)
            && !self.current().any(Instance::is_live)
            && self.result().is_none();
    }

    /// A task's final state, if it is not to run again.
    fn result(&self) -> Option<State> {
        let last = self.current().next_back().filter(|last| !last.is_live())?;
        let last = self.success().unwrap_or(last);
        let state = last.state();
        let may_retry = last.lineage.restarts < self.job.spec.retries;
        let runs_again = match last.outcome {
            Some(Outcome::Exited(0)) => false,
            _ if last.revision < self.job.rerun || last.tries_again => true,
            Some(Outcome::Stopped(_)) if !last.superseded => last.stop_ordered,
            _ => may_retry,
        };
        (!runs_again).then_some(state)
    }

    fn tally(&self, plan: &Plan) -> Tally {
        let mut tally = Tally::default();
        for one in self.all().filter(|one| one.revision >= self.job.created) {
            let is_leaving = one.is_live() && plan.stop.contains(&one.id);
            match one.state() {
                _ if is_leaving && one.never_ran() => continue,
                State::Stopping => tally.stopping += 1,
                _ if is_leaving => tally.stopping += 1,
                State::Starting => tally.starting += 1,
                State::Running => tally.running += 1,
                _ => {}
            }
            tally.unsettled += u16::from(one.is_active() && one.stage <= Stage::Assigned);
        }
        let is_served = tally.starting + tally.running > 0;
        let is_empty = !is_served && tally.stopping == 0;
        let idle = if self.job.stopped { State::Stopped } else { State::Pending };
        let has_rest = is_empty || (!is_served && !self.job.stopped && self.will_start(plan));
        tally.rest = (has_rest && self.index < self.job.spec.count).then(|| {
            let result = (self.job.spec.kind == Kind::Task).then(|| self.result());
            result.flatten().unwrap_or(idle)
        });
        tally
    }

    fn will_start(&self, plan: &Plan) -> bool {
        plan.start.is_some()
            || plan.awaits_stop
            || self.current().any(|one| one.stage == Stage::Awarded)
    }

    fn surplus_history(&self) -> Vec<InstanceId> {
        let kept = if self.index < self.job.spec.count { KEPT_ATTEMPTS } else { 0 };
        let success = self.success();
        let others = self.all().rev().filter(|one| success.is_none_or(|it| it.id != one.id));
        let ended = success.into_iter().chain(others).filter(|one| one.stage == Stage::Ended);
        let ended = ended.enumerate();
        let surplus = ended.filter(|&(age, one)| age >= kept || one.revision < self.job.created);
        surplus.map(|(_, one)| one.id).collect()
    }
}

impl Plan {
    fn stop<'a>(&mut self, instances: impl Iterator<Item = &'a Instance>) {
        self.stop.extend(instances.filter(|one| !one.stop_ordered).map(|one| one.id));
    }
}
