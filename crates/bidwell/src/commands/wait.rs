//! `bidwell wait`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use bidwell_api::client::Client;
use bidwell_api::{Counts, JobStatus, Kind};
use bidwell_core::{JobName, Span};
use serde::Serialize;

use super::why::{self, Failure};
use crate::output::{Output, Progress, advice, views};
use crate::poll::{Pace, patiently};
use crate::watch::{Notices, exit_code};

/// As `timeout` returns.
const TIMED_OUT: u8 = 124;

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<JobName>,
    /// Give up waiting after this long, such as 2h; the jobs go on
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

#[derive(Serialize)]
struct Summary {
    jobs: Vec<Awaited>,
    exit_code: u8,
}

#[derive(Serialize)]
struct Awaited {
    #[serde(flatten)]
    status: JobStatus,
    failures: Vec<Failure>,
}

pub async fn wait(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    let read = async |name: &JobName| patiently(async || client.job(name, 0).await).await;
    let mut jobs = Vec::new();
    for name in &args.jobs {
        let status = read(name).await?;
        let kind = status.spec.kind;
        ensure!(kind == Kind::Task, "{name} is a {kind}, which never ends");
        jobs.push((Awaited { status, failures: Vec::new() }, Notices::new(), false));
    }
    let (pace, mut progress) = (Pace::start(), Progress::new());
    loop {
        let is_late = args.timeout.is_some_and(|limit| pace.elapsed() >= Duration::from(limit));
        for (job, notices, is_over) in jobs.iter_mut().filter(|(.., is_over)| !is_over) {
            job.status = read(&job.status.name).await?;
            let news = notices.news(&job.status).into_iter();
            progress.note(news.map(|line| format!("{}: {line}", job.status.name)).collect());
            *is_over = is_late || has_ended(&job.status);
            // Read now, since the job may be collected before the others end.
            if *is_over && job.status.counts.failed + job.status.counts.lost > 0 {
                job.failures = why::failures(client, &job.status).await?;
            }
        }
        if jobs.iter().all(|(.., is_over)| *is_over) {
            break;
        }
        let all = together(jobs.iter().map(|(job, ..)| &job.status));
        let Counts { succeeded, failed, stopped, lost, .. } = all.counts;
        progress.update(succeeded + failed + stopped + lost, &all);
        pace.pause().await;
    }
    drop(progress);

    let jobs: Vec<_> = jobs.into_iter().map(|(job, ..)| job).collect();
    let exit_code = match jobs.iter().find_map(|job| job.failures.first()) {
        _ if !jobs.iter().all(|job| has_ended(&job.status)) => TIMED_OUT,
        Some(failure) => exit_code(&failure.instance),
        None => jobs.iter().any(|job| job.status.counts.succeeded < job.status.count).into(),
    };
    let summary = Summary { jobs, exit_code };
    output.show(&summary, || summary.jobs.iter().map(describe).collect())?;
    Ok(exit_code.into())
}

/// A scheduled job that has had no run yet is waited for until its first has ended.
fn has_ended(status: &JobStatus) -> bool {
    status.counts.is_finished() && (status.count > 0 || status.next_run_at.is_none())
}

/// One status with the counts of all.
fn together<'a>(mut jobs: impl Iterator<Item = &'a JobStatus>) -> JobStatus {
    let mut all = jobs.next().expect("a job is required").clone();
    for job in jobs {
        let mut counts = job.counts;
        views::STATES.into_iter().for_each(|it| *all.counts.of(it) += *counts.of(it));
        all.count += job.count;
        all.unplaced.extend(job.unplaced.iter().cloned());
    }
    all
}

fn describe(Awaited { status, failures }: &Awaited) -> String {
    let mut lines = vec![views::headline(status)];
    lines.extend(failures.iter().map(|failure| failure.to_string().trim_end().into()));
    lines.extend(status.unplaced.iter().map(views::waiting));
    if !has_ended(status) {
        lines.push("The wait timed out, and the job goes on.".into());
    }
    lines.extend(advice::on_stopped(status).or_else(|| advice::on_failed_tasks(status)));
    lines.join("\n") + "\n"
}
