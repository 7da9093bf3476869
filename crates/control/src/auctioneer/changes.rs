//! Users' changes to jobs. Each is stored before it takes effect, so one that fails changes nothing.

use std::collections::BTreeMap;

use bidwell_api::{AuditEntry, Change, Changed, InstanceId, Problem, Revision};
use bidwell_core::{JobName, Span, Timestamp};

use super::edits::{Edit, edited};
use super::journal::After;
use super::permits::{permit, with_default_team};
use super::{Actor, Answer, Auctioneer, JobRecord, Key, Record, RequestId, Write};

const MAX_JOBS: usize = 200_000;
/// Over all jobs, finished ones included. Each costs memory even while it only waits.
const MAX_INDEXES: u64 = 2_000_000;
/// How long `POST /v1/auctions` waits for lots that are neither placed nor refused.
const FIRST_AUCTION_PATIENCE: Span = Span::seconds(10);

#[derive(Clone, Debug)]
pub struct JobChange {
    pub name: JobName,
    pub edit: Edit,
    /// The job must exist and, unless this is empty, have one of these revisions.
    pub if_match: Option<Vec<Revision>>,
    /// Answer with the job's first auction, not as soon as the change is durable.
    pub await_auction: bool,
}

#[derive(Debug)]
pub struct Staged {
    request: RequestId,
    record: JobRecord,
    change: Change,
    await_auction: bool,
    added_indexes: u64,
    /// Absent if nothing changes.
    pub entry: Option<AuditEntry>,
}

#[derive(Debug)]
struct FirstAuction {
    request: RequestId,
    job: JobName,
    /// Instances with later ids are the auction's.
    after: InstanceId,
    deadline: Timestamp,
}

#[derive(Debug, Default)]
pub struct Changes {
    /// Each job as it will be once the changes that are being stored take effect.
    staged: BTreeMap<JobName, JobRecord>,
    /// The sum of all jobs' counts, and what staged changes add to it.
    pub indexes: u64,
    staged_indexes: u64,
    first_auctions: Vec<FirstAuction>,
    pub last_at: Timestamp,
}

impl Changes {
    pub fn is_staged(&self, name: &JobName) -> bool {
        self.staged.contains_key(name)
    }

    pub fn staged_jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.staged.values()
    }

    pub fn any_staged(&self) -> bool {
        !self.staged.is_empty()
    }
}

impl Staged {
    pub fn writes(&self) -> impl Iterator<Item = Write> {
        let name = &self.record.name;
        let job = (Key::Job(name.clone()), Some(Record::Job(self.record.clone())));
        let marker = (Key::Unannounced(name.clone()), Some(Record::Unannounced(name.clone())));
        [job].into_iter().chain(self.ends_tasks().then_some(marker))
    }

    fn ends_tasks(&self) -> bool {
        self.record.stopped && self.record.spec.callback.is_some()
    }
}

impl Auctioneer {
    pub fn change_job(
        &mut self,
        request: RequestId,
        by: &Actor,
        change: JobChange,
        now: Timestamp,
    ) {
        self.observe(now);
        match self.stage(request, by, change) {
            Ok(staged)
                if staged.change == Change::Unchanged
                    && !self.changes.is_staged(&staged.record.name)
                    // The disk may hold a change that failed, until the true state is written over it.
                    && !self.journal.is_owed(&Key::Job(staged.record.name.clone())) =>
            {
                self.apply_change(staged);
            }
            Ok(staged) => {
                self.revision = self.revision.max(staged.record.revision);
                self.changes.staged_indexes += staged.added_indexes;
                self.changes.staged.insert(staged.record.name.clone(), staged.record.clone());
                self.stage_routes(&staged.record);
                self.journal.then(After::Apply(Box::new(staged)));
            }
            Err(problem) => self.answer(request, Err(problem)),
        }
    }

    fn stage(&self, request: RequestId, by: &Actor, change: JobChange) -> Result<Staged, Problem> {
        let JobChange { name, mut edit, if_match, await_auction } = change;
        let (staged, job) = (self.changes.staged.get(&name), self.jobs.get(&name));
        let old = staged.or(job.map(|job| &job.record)).filter(|old| !old.removed);
        if let Edit::Put(spec) = &mut edit {
            with_default_team(&by.rights, spec);
        }
        permit(&by.rights, old, &edit)?;
        let is_ending = matches!(edit, Edit::Stop | Edit::Remove);
        let action = edit.action(old.is_none());
        if let Some(expected) = if_match {
            check_revision(&name, old, &expected)?;
        }
        let next = Revision(self.revision.0 + 1);
        let is_finished = staged.is_none() && job.is_some_and(|job| job.counts.is_finished());
        let mut record = edited(&name, old, edit, next, is_finished)?;
        if !is_ending {
            self.check_secrets(&record.spec)?;
        }
        let change = match old {
            None => Change::Created,
            Some(old) if *old == record => Change::Unchanged,
            Some(_) if record.removed => Change::Removed,
            Some(_) => Change::Updated,
        };
        if change != Change::Unchanged {
            (record.revision, record.changed_at) = (next, self.now);
        }
        self.check_routes(&by.rights, old, &record)?;
        let added = record.spec.count.saturating_sub(old.map_or(0, |old| old.spec.count)).into();
        self.check_room(change == Change::Created, added)?;
        let starts_work = added > 0 || record.template == next || record.rerun == next;
        if starts_work && let Some(url) = &record.spec.callback {
            self.callbacks.check_room(url)?;
        }
        let entry = (change != Change::Unchanged).then(|| AuditEntry {
            detail: describe(&record),
            ..self.entry(&by.name, action, &name)
        });
        Ok(Staged { request, record, change, await_auction, added_indexes: added, entry })
    }

    fn check_room(&self, is_new: bool, added_indexes: u64) -> Result<(), Problem> {
        let Changes { staged, indexes, staged_indexes, .. } = &self.changes;
        let limit = if is_new && self.jobs.len() + staged.len() >= MAX_JOBS {
            format!("{MAX_JOBS} jobs")
        } else if added_indexes > 0 && indexes + staged_indexes + added_indexes > MAX_INDEXES {
            format!("{MAX_INDEXES} instances, running, waiting or finished")
        } else {
            return Ok(());
        };
        Err(Problem::too_many(format!("the cluster would pass its limit of {limit}")))
    }

    fn unstage(&mut self, Staged { record, added_indexes, .. }: &Staged) {
        self.changes.staged_indexes -= added_indexes;
        if self
            .changes
            .staged
            .get(&record.name)
            .is_some_and(|last| last.revision == record.revision)
        {
            self.changes.staged.remove(&record.name);
        }
    }

    pub(super) fn drop_change(&mut self, staged: Staged, problem: Problem) {
        self.unstage(&staged);
        // A failed commit may still have reached the disk, so the true state is written over it.
        self.journal.write(Key::Job(staged.record.name.clone()));
        self.journal.write(Key::Unannounced(staged.record.name));
        self.answer(staged.request, Err(problem));
    }

    pub(super) fn apply_change(&mut self, staged: Staged) {
        self.unstage(&staged);
        if staged.ends_tasks() {
            self.journal.write(Key::Unannounced(staged.record.name.clone()));
        }
        let Staged { request, record, change, await_auction, .. } = staged;
        let (name, revision) = (record.name.clone(), record.revision);
        if change != Change::Unchanged {
            tracing::debug!(job = %name, %revision, count = record.spec.count, ?change, "stored");
            self.changes.last_at = self.now;
            self.install(record);
            self.review_whole(&name, true);
        }
        if await_auction {
            let (after, deadline) =
                (self.ids.instance(self.now), self.now + FIRST_AUCTION_PATIENCE);
            self.changes.first_auctions.push(FirstAuction { request, job: name, after, deadline });
        } else {
            self.answer(request, Ok(Answer::Changed(Changed { name, revision, change })));
        }
    }

    pub(super) fn install(&mut self, record: JobRecord) {
        self.changes.indexes += u64::from(record.spec.count);
        self.leave_history(&record.name);
        self.list(&record);
        match self.jobs.get_mut(&record.name) {
            Some(job) => {
                self.changes.indexes -= u64::from(job.record.spec.count);
                self.queue.remove(&record.name);
                job.change(record);
            }
            None => drop(self.jobs.insert(record.name.clone(), super::job::Job::new(record))),
        }
    }

    pub(super) fn answer_first_auctions(&mut self) {
        for waiter in std::mem::take(&mut self.changes.first_auctions) {
            let is_open = self
                .jobs
                .get(&waiter.job)
                .is_some_and(|job| job.unsettled > 0 || self.queue.is_fresh(&waiter.job));
            if is_open && self.now < waiter.deadline {
                self.changes.first_auctions.push(waiter);
            } else {
                let result = self.auction_result(&waiter.job, waiter.after);
                self.answer(waiter.request, result.map(Answer::Auction));
            }
        }
    }
}

fn describe(JobRecord { revision, spec, .. }: &JobRecord) -> String {
    match &spec.team {
        Some(team) => format!("revision {revision}, count {}, team {team}", spec.count),
        None => format!("revision {revision}, count {}", spec.count),
    }
}

fn check_revision(
    name: &JobName,
    job: Option<&JobRecord>,
    expected: &[Revision],
) -> Result<(), Problem> {
    let cause = match job.map(|job| job.revision) {
        Some(revision) if expected.is_empty() || expected.contains(&revision) => return Ok(()),
        Some(revision) => format!("If-Match: {name} has changed, and is at revision {revision}"),
        None => format!("If-Match: there is no job named {name}"),
    };
    Err(Problem::precondition_failed(cause))
}
