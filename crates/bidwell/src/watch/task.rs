//! Waiting for a task job to end. Standard output carries only what the tasks wrote.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{Counts, InstanceId, InstanceQuery, InstanceStatus, JobStatus, State};
use bidwell_core::{JobName, Span};
use console::strip_ansi_codes;

use super::notices::{Notices, stuck};
use super::{Report, SHOWN_INSTANCES, read, still_queued};
use crate::commands::why;
use crate::follow::{Follower, Label, Sink};
use crate::output::text::roughly;
use crate::output::{Output, Progress, advice, note, views};
use crate::poll::{Pace, all_instances, patiently};

/// What a shell returns for a program that it cannot find.
const COULD_NOT_START: u8 = 127;

pub async fn watch(client: &Client, mut status: JobStatus, output: Output) -> Result<ExitCode> {
    let (name, count) = (status.name.clone(), status.spec.count);
    let is_batch = count as usize > SHOWN_INSTANCES;
    let sink = match count {
        _ if output.json => Sink::Collect(Vec::new()),
        1 => Sink::Plain,
        _ => Sink::Labelled(Label::Index),
    };
    let mut follower = Follower::new(client, sink, None);
    let (pace, mut progress, mut notices) = (Pace::start(), Progress::new(), Notices::new());
    let had_work = !status.counts.is_finished();
    let mut told = HashSet::new();
    // What had ended before this change, as when a stopped job is started, is not shown again.
    let mut past = if is_batch { Vec::new() } else { attempts(client, &name).await? };
    past.retain(|attempt| attempt.state.is_final() && attempt.revision < status.revision);
    loop {
        let Counts { pending, starting, running, .. } = status.counts;
        if is_batch {
            progress.update(count.saturating_sub(pending + starting + running), &status);
        } else {
            let mut attempts = attempts(client, &name).await?;
            attempts.retain(|attempt| past.iter().all(|old| old.id != attempt.id));
            let ended = follower.advance(&attempts, status.counts.is_finished()).await?;
            // A failed start is tried on other cells, and only the job's end shows which was the last.
            tell_failures(
                ended.into_iter().filter(|one| one.started_at.is_some()),
                &status,
                &mut told,
            );
        }
        if status.counts.is_finished() || stuck(&status).is_some_and(|lots| lots.never_fits) {
            break;
        }
        progress.note(notices.news(&status));
        follower.rest(&pace).await;
        status = read(client, &name).await?;
    }
    drop(progress);

    let has_succeeded = status.counts.succeeded >= count;
    let failures = if has_succeeded { Vec::new() } else { why::failures(client, &status).await? };
    if is_batch {
        failures.iter().for_each(|failure| note(failure.to_string().trim_end()));
    } else {
        tell_failures(status.instances.iter().filter(|one| !one.outdated), &status, &mut told);
        failures.first().and_then(|first| first.advice.as_ref()).into_iter().for_each(note);
    }
    if !status.counts.is_finished() {
        note(still_queued(&status));
    } else if count != 1 || failures.is_empty() && !has_succeeded {
        let took = roughly(Span(pace.elapsed().as_millis() as u64));
        let took = if had_work && count > 0 { format!(" in {took}") } else { String::new() };
        note(strip_ansi_codes(&(views::headline(&status) + &took)));
        let advice = advice::on_stopped(&status).or_else(|| advice::on_failed_tasks(&status));
        advice.into_iter().for_each(note);
    }
    if is_batch {
        note(format_args!("`bidwell logs {name}` prints the output."));
    }
    let has_gaps = follower.gaps.report();
    let exit_code = match failures.first() {
        Some(failure) => exit_code(&failure.instance),
        None => u8::from(!has_succeeded || has_gaps),
    };
    let pieces = if let Sink::Collect(pieces) = follower.sink { pieces } else { Vec::new() };
    output.show(&Report { job: status, exit_code, failures, output: pieces }, String::new)?;
    Ok(exit_code.into())
}

/// Every attempt on record of the job's present run.
async fn attempts(client: &Client, job: &JobName) -> Result<Vec<InstanceStatus>> {
    let all =
        patiently(async || all_instances(client, job, &InstanceQuery::default()).await).await?;
    Ok(all.into_iter().filter(|attempt| !attempt.outdated).collect())
}

/// Reports those of the attempts that went wrong, each only once.
fn tell_failures<'a>(
    attempts: impl Iterator<Item = &'a InstanceStatus>,
    status: &JobStatus,
    told: &mut HashSet<InstanceId>,
) {
    let failed = attempts.filter(|one| matches!(one.state, State::Failed | State::Lost));
    for failed in failed.filter(|one| told.insert(one.id)) {
        let InstanceStatus { index, attempt, cell, .. } = failed;
        let index = if status.spec.count > 1 { format!("[{index}]") } else { String::new() };
        let attempt =
            if status.spec.retries > 0 { format!(", attempt {attempt},") } else { String::new() };
        note(format_args!("{}{index}{attempt} on {cell}: {}", status.name, views::ending(failed)));
    }
}

pub fn exit_code(failed: &InstanceStatus) -> u8 {
    match failed.exit_code {
        Some(code) => u8::try_from(code).unwrap_or(1).max(1),
        None if failed.state == State::Failed => COULD_NOT_START,
        None => 1,
    }
}
