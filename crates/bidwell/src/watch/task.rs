//! Waiting for a task job to end. Standard output carries only what the tasks wrote.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{Counts, InstanceQuery, InstanceStatus, JobStatus, State};
use bidwell_core::{JobName, Span};
use console::strip_ansi_codes;

use super::{Report, SHOWN_INSTANCES, read, refused, still_queued};
use crate::commands::why;
use crate::follow::{Follower, Sink};
use crate::output::text::roughly;
use crate::output::{Output, Progress, note, views};
use crate::poll::{Pace, all_instances, patiently};

/// What a shell returns for a program that it cannot find.
const COULD_NOT_START: u8 = 127;
/// A shorter wait for room is not worth a message.
const QUIET_WAIT: Duration = Duration::from_millis(500);

pub async fn watch(client: &Client, mut status: JobStatus, output: Output) -> Result<ExitCode> {
    let (name, count) = (status.name.clone(), status.spec.count);
    let is_batch = count as usize > SHOWN_INSTANCES;
    let sink = match count {
        _ if output.json => Sink::Collect(Vec::new()),
        1 => Sink::Plain,
        _ => Sink::Labelled,
    };
    let mut follower = Follower::new(client, sink, None);
    let (pace, mut progress) = (Pace::start(), Progress::new());
    let mut told_reason = None;
    // What had ended before this change, as when a stopped job is started, is not shown again.
    let mut past = if is_batch { Vec::new() } else { attempts(client, &name).await? };
    past.retain(|attempt| attempt.state.is_final() && attempt.revision < status.revision);
    loop {
        let Counts { pending, starting, running, stopping, .. } = status.counts;
        if is_batch {
            progress.update(
                count.saturating_sub(pending + starting + running),
                count,
                status.counts,
            );
        } else {
            let mut attempts = attempts(client, &name).await?;
            attempts.retain(|attempt| past.iter().all(|old| old.id != attempt.id));
            copy_output(&attempts, &status, &mut follower).await?;
        }
        let stuck = refused(&status).filter(|_| starting + running + stopping == 0);
        if status.counts.is_finished() || stuck.is_some_and(|lots| lots.never_fits) {
            break;
        }
        if let Some(lots) = stuck.filter(|_| pace.elapsed() > QUIET_WAIT)
            && told_reason.as_ref() != Some(&lots.reason)
        {
            progress.note(&views::waiting(lots));
            told_reason = Some(lots.reason.clone());
        }
        pace.pause().await;
        status = read(client, &name).await?;
    }
    drop(progress);

    let has_succeeded = status.counts.succeeded >= count;
    let failures = if has_succeeded { Vec::new() } else { why::failures(client, &status).await? };
    let exit_code = match failures.first() {
        Some(failure) => exit_code(&failure.instance),
        None => u8::from(!has_succeeded),
    };
    if !status.counts.is_finished() {
        note(still_queued(&status));
    } else if count != 1 || failures.is_empty() && !has_succeeded {
        let took = roughly(Span(pace.elapsed().as_millis() as u64));
        note(strip_ansi_codes(&format!("{} in {took}", views::headline(&name, status.counts))));
    }
    if is_batch {
        failures.iter().for_each(|failure| note(failure.to_string().trim_end()));
        note(format_args!("`bidwell logs {name}` prints the output."));
    }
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

/// Copies the attempts' new output, and reports each one that fails.
async fn copy_output(
    attempts: &[InstanceStatus],
    status: &JobStatus,
    follower: &mut Follower<'_>,
) -> Result<()> {
    for ended in follower.advance(attempts, status.counts.is_finished()).await? {
        let is_latest = status.instances.iter().any(|latest| latest.id == ended.id);
        // A failed start is tried on other cells, so only the last is news.
        let is_news = ended.started_at.is_some() || is_latest && status.counts.is_finished();
        if matches!(ended.state, State::Failed | State::Lost) && is_news {
            let InstanceStatus { index, attempt, cell, .. } = ended;
            let index = if status.spec.count > 1 { format!("[{index}]") } else { String::new() };
            let attempt = if status.spec.retries > 0 {
                format!(", attempt {attempt},")
            } else {
                String::new()
            };
            note(format_args!(
                "{}{index}{attempt} on {cell}: {}",
                status.name,
                views::ending(ended)
            ));
        }
    }
    Ok(())
}

fn exit_code(failed: &InstanceStatus) -> u8 {
    match failed.exit_code {
        Some(code) => u8::try_from(code).unwrap_or(1).max(1),
        None if failed.state == State::Failed => COULD_NOT_START,
        None => 1,
    }
}
