//! Waiting for a change to a job to take effect.

mod notices;
mod service;
mod task;

use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{Changed, JobStatus, Kind};
use bidwell_core::JobName;
use serde::Serialize;

pub use self::notices::Notices;
pub use self::task::exit_code;
use crate::commands::why::Failure;
use crate::follow::Piece;
use crate::output::{Output, Progress, advice, note, views};
use crate::poll::{Pace, patiently};
use crate::signals::Signals;

/// Instances that a wait reads on each poll, and shows at its end.
const SHOWN_INSTANCES: usize = 20;

/// How a wait ended, as `--json` prints it.
#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    job: JobStatus,
    exit_code: u8,
    failures: Vec<Failure>,
    output: Vec<Piece>,
}

/// Waits until a service runs or a task job ends, or until it is clear that it will not.
pub async fn outcome(client: &Client, change: &Changed, output: Output) -> Result<ExitCode> {
    let status = read(client, &change.name).await?;
    match status.spec.kind {
        Kind::Service | Kind::Daemon => {
            service::watch(client, status, change.revision, output).await
        }
        Kind::Task => task::watch(client, status, output).await,
    }
}

/// As [`outcome`], but Ctrl-C ends the wait and says that the job goes on.
pub async fn outcome_or_signal(
    client: &Client,
    change: &Changed,
    output: Output,
) -> Result<ExitCode> {
    let mut signals = Signals::catch()?;
    let code = tokio::select! {
        code = outcome(client, change, output) => return code,
        code = signals.next() => code,
    };
    let job = &change.name;
    note(format_args!("\n{job} goes on without this command; `bidwell stop {job}` stops it."));
    Ok(code)
}

/// Waits until each of a stopped job's instances has ended or is lost, or someone starts it again.
pub async fn until_stopped(client: &Client, job: &JobName) -> Result<JobStatus> {
    let (pace, mut progress, mut notices) = (Pace::start(), Progress::new(), Notices::new());
    loop {
        let status = read(client, job).await?;
        if status.counts.is_finished() || !status.stopped {
            return Ok(status);
        }
        progress.update(status.count.saturating_sub(status.counts.stopping), &status);
        progress.note(notices.news(&status));
        pace.pause().await;
    }
}

async fn read(client: &Client, job: &JobName) -> Result<JobStatus> {
    Ok(patiently(async || client.job(job, SHOWN_INSTANCES).await).await?)
}

fn still_queued(status: &JobStatus) -> String {
    let reasons: String = status.unplaced.iter().map(|lots| views::waiting(lots) + "\n").collect();
    reasons + &advice::on_waiting(status)
}
