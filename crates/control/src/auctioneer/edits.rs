//! What each of a user's edits makes of a job.

use std::sync::Arc;

use bidwell_api::{Action, JobSpec, Kind, Only, Problem, Revision};
use bidwell_core::{JobName, Timestamp};

use super::{JobRecord, no_such_job};

#[derive(Clone, Debug)]
pub enum Edit {
    Put(Arc<JobSpec>),
    Scale(u32),
    Stop,
    Start,
    Restart,
    RunAgain(Only),
    Remove,
}

impl Edit {
    pub(super) fn action(&self, is_new: bool) -> Action {
        match self {
            Self::Put(_) if is_new => Action::JobCreated,
            Self::Put(_) => Action::JobUpdated,
            Self::Scale(_) => Action::JobScaled,
            Self::Stop => Action::JobStopped,
            Self::Start => Action::JobStarted,
            Self::Restart => Action::JobRestarted,
            Self::RunAgain(_) => Action::JobRunAgain,
            Self::Remove => Action::JobRemoved,
        }
    }
}

/// The job after an edit. Its `revision` and `changed_at` are left for the caller.
pub fn edited(
    name: &JobName,
    old: Option<&JobRecord>,
    edit: Edit,
    next: Revision,
    is_finished: bool,
) -> Result<JobRecord, Problem> {
    if let Edit::Put(spec) = &edit
        && spec.validate()? != name
    {
        return Err(Problem::invalid("name", format!("differs from the name in the URL, {name}")));
    }
    let mut job = match (old, &edit) {
        (Some(old), _) => old.clone(),
        (None, Edit::Put(spec)) => JobRecord {
            name: name.clone(),
            spec: spec.clone(),
            revision: next,
            created: next,
            template: next,
            rerun: next,
            stopped: false,
            removed: false,
            changed_at: Timestamp::default(),
        },
        (None, _) => return Err(no_such_job(name)),
    };
    match edit {
        Edit::Put(spec) if spec.kind != job.spec.kind => {
            let cause = format!("kind: {name} is a {}; remove it first", job.spec.kind);
            return Err(Problem { field: Some("kind".into()), ..Problem::conflict(cause) });
        }
        Edit::Put(spec) => {
            if !spec.keeps_instances_of(&job.spec) {
                job.template = next;
            }
            job.spec = spec;
        }
        Edit::Scale(count) => {
            job.spec = Arc::new(JobSpec { count, ..JobSpec::clone(&job.spec) });
            job.spec.validate()?;
        }
        Edit::Stop => job.stopped = true,
        Edit::Start if job.stopped => (job.stopped, job.rerun) = (false, next),
        Edit::Start => {}
        Edit::RunAgain(_) if job.spec.kind != Kind::Task => {
            return Err(Problem::conflict(format!("{name} is a service; restart it instead")));
        }
        Edit::RunAgain(Only::All) if !is_finished => {
            return Err(Problem::conflict(format!(
                "{name} is still running; wait for it, stop it or restart it"
            )));
        }
        Edit::Restart | Edit::RunAgain(Only::All) => (job.stopped, job.template) = (false, next),
        Edit::RunAgain(Only::Failed) => (job.stopped, job.rerun) = (false, next),
        Edit::Remove => (job.stopped, job.removed) = (true, true),
    }
    Ok(job)
}
