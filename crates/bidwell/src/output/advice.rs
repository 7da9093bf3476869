//! What a user can do about a job's trouble. No advice here takes down what is healthy.

use std::path::Path;

use bidwell_api::{InstanceStatus, JobSpec, JobStatus, Kind, RolloutState, State};

use super::text::{one_line, plural};
use super::views;

/// For a service whose update has not finished.
pub fn going_back(status: &JobStatus) -> Option<String> {
    let has_old = status.instances.iter().any(|one| one.outdated && one.ready);
    (has_old && status.version > 1 && !status.stopped).then(|| {
        format!(
            "The old copies serve until new ones are ready; `bidwell rollback {}` goes back.",
            status.name
        )
    })
}

pub fn on_rollout(status: &JobStatus) -> Option<String> {
    let (name, rollout) = (&status.name, status.rollout.as_ref()?);
    let next = match rollout.state {
        RolloutState::AwaitingPromotion => {
            format!(" `bidwell promote {name}` goes on; `bidwell rollback {name}` goes back.")
        }
        RolloutState::Failing => format!(" `bidwell rollback {name}` goes back."),
        RolloutState::Updating | RolloutState::RolledBack => String::new(),
    };
    Some(format!("{name}: {}.{next}", one_line(&rollout.message)))
}

pub fn on_waiting(status: &JobStatus) -> String {
    let JobStatus { name, spec, counts, .. } = status;
    let way_out = going_back(status).unwrap_or_else(|| match counts.running {
        running @ 1.. if spec.kind == Kind::Service => {
            format!("`bidwell scale {name} {running}` asks for only as many as run now.")
        }
        _ => format!("`bidwell rm {name}` removes the job."),
    });
    format!("What waits will start when a cell can take it. {way_out}")
}

pub fn on_crashing(status: &JobStatus) -> String {
    let name = &status.name;
    let way_out = going_back(status).unwrap_or_else(|| {
        format!(
            "`bidwell logs {name}` shows its output; `bidwell stop {name}` stops the whole job."
        )
    });
    format!("Bidwell keeps restarting it. {way_out}")
}

/// Whether tasks were stopped though their job was not, as when their cell shut down.
pub fn was_interrupted(status: &JobStatus) -> bool {
    status.spec.kind == Kind::Task && !status.stopped && status.counts.stopped > 0
}

pub fn on_failed_tasks(JobStatus { name, counts, .. }: &JobStatus) -> Option<String> {
    (counts.failed + counts.lost > 0)
        .then(|| format!("`bidwell rerun {name} --failed` runs what has not succeeded."))
}

pub fn on_stopped(status: &JobStatus) -> Option<String> {
    let name = &status.name;
    if let Some(halt) = &status.halted {
        let tasks = plural(status.counts.stopped, "task");
        let way_on = on_failed_tasks(status).map(|it| format!(" {it}")).unwrap_or_default();
        return Some(format!("{tasks} did not run: {}.{way_on}", one_line(&halt.message)));
    }
    if was_interrupted(status) && !status.spec.gang {
        return Some(format!(
            "{} stopped with its cell, as at a drain's deadline or when `bidwell dev` ends; `bidwell start {name}` runs what has not succeeded.",
            plural(status.counts.stopped, "task"),
        ));
    }
    let is_unconfirmed = status.instances.iter().any(views::may_still_run);
    let doubt = if is_unconfirmed { ", but what is lost may still run" } else { "" };
    status.stopped.then(|| format!("It was stopped{doubt}; `bidwell start {name}` starts it."))
}

/// For a failure that may come from naming a file as if the work ran in our own folder.
pub fn on_relative_path(spec: &JobSpec, failed: &InstanceStatus) -> Option<String> {
    let may_be_there = |word: &Path| {
        let mut given = spec.files.keys().chain(spec.secrets.files.keys());
        let word = word.strip_prefix(".").unwrap_or(word);
        !spec.artifacts.is_empty()
            || given.any(|path| Path::new(path.trim_start_matches("./")) == word)
            || spec.volumes.values().any(|volume| word.starts_with(&volume.path))
    };
    let relative = |word: &&String| Path::new(word).is_relative() && !may_be_there(Path::new(word));
    let program = spec.command.first().filter(|program| program.contains('/'));
    let missing = program.filter(relative).filter(|_| failed.started_at.is_none());
    let ours = || spec.command.iter().filter(relative).find(|word| Path::new(word).is_file());
    let word =
        missing.or_else(ours).filter(|_| failed.state == State::Failed && spec.image.is_none())?;
    Some(format!(
        "Work starts in an empty folder on its cell, so `{}` is not there: send it with --file, or give its full path.",
        one_line(word)
    ))
}
