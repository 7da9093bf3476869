//! `bidwell why`.

use std::fmt;
use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::limits::MAX_PAGE_ITEMS;
use bidwell_api::{
    Counts, InstanceQuery, InstanceStatus, JobStatus, Kind, LogQuery, State, Stream, Unplaced,
};
use bidwell_core::JobName;
use serde::Serialize;

use crate::follow::last_lines;
use crate::output::text::{ago, harmless, plural};
use crate::output::{Output, views};

/// Failures with different endings that are explained.
const MAX_FAILURES: usize = 3;
const LOG_LINES: usize = 10;
const LOG_BYTES: u64 = 4096;

/// An attempt that went wrong, standing for all that ended the same way.
#[derive(Serialize)]
pub struct Failure {
    #[serde(flatten)]
    pub instance: InstanceStatus,
    /// Other indexes with this ending, among those that were read.
    alike: usize,
    /// The last lines; absent if the cell cannot give them.
    stdout: Option<String>,
    stderr: Option<String>,
}

#[derive(Serialize)]
struct Explanation {
    name: JobName,
    stopped: bool,
    counts: Counts,
    unplaced: Vec<Unplaced>,
    failures: Vec<Failure>,
}

pub async fn why(job: &JobName, client: &Client, output: Output) -> Result<ExitCode> {
    let status = client.job(job, 1).await?;
    let failures = failures(client, &status).await?;
    let JobStatus { name, stopped, counts, unplaced, .. } = status;
    let explanation = Explanation { name, stopped, counts, unplaced, failures };
    output.show(&explanation, || explanation.to_string())?;
    Ok(ExitCode::SUCCESS)
}

/// Tasks that failed for good, or the latest exit of each index of a service, lowest index first.
pub async fn failures(client: &Client, job: &JobStatus) -> Result<Vec<Failure>> {
    let is_service = job.spec.kind == Kind::Service;
    let has_retry_waiting = job.unplaced.iter().any(|lots| lots.reason == "back_off");
    let current = !is_service && !has_retry_waiting;
    let mut ended = Vec::new();
    // A service is not meant to end at all, even with code 0.
    for state in
        [State::Failed, State::Lost].into_iter().chain(is_service.then_some(State::Succeeded))
    {
        let query = InstanceQuery {
            limit: Some(MAX_PAGE_ITEMS),
            state: Some(state),
            current,
            ..Default::default()
        };
        ended.extend(client.instances(&job.name, &query).await?.items);
    }
    ended.retain(|instance| !instance.outdated);
    ended.sort_by_key(|instance| (instance.index, std::cmp::Reverse(instance.id)));
    ended.dedup_by_key(|instance| instance.index);

    let mut failures: Vec<Failure> = Vec::new();
    for instance in ended {
        let ending = views::ending(&instance);
        if let Some(same) =
            failures.iter_mut().find(|known| views::ending(&known.instance) == ending)
        {
            same.alike += 1;
        } else if failures.len() < MAX_FAILURES {
            let (stdout, stderr) = tokio::join!(
                tail(client, &instance, Stream::Stdout),
                tail(client, &instance, Stream::Stderr)
            );
            failures.push(Failure { instance, alike: 0, stdout, stderr });
        }
    }
    Ok(failures)
}

async fn tail(client: &Client, instance: &InstanceStatus, stream: Stream) -> Option<String> {
    instance.started_at.filter(|_| instance.state != State::Lost)?;
    let query = LogQuery { stream, offset: 0, last: Some(LOG_BYTES) };
    let chunk = client.logs(instance.id, query).await.ok()?;
    Some(String::from_utf8_lossy(last_lines(&chunk.bytes, LOG_LINES)).into())
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let InstanceStatus { index, cell, restarts, ended_at, .. } = &self.instance;
        write!(f, "Index {index} on {cell}")?;
        if let Some(time) = ended_at {
            write!(f, ", {}", ago(*time))?;
        }
        if *restarts > 0 {
            write!(f, ", after {}", plural(*restarts, "restart"))?;
        }
        write!(f, ": {}", views::ending(&self.instance))?;
        if self.alike > 0 {
            write!(f, " (and {} more like it)", self.alike)?;
        }
        writeln!(f)?;
        for (stream, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            for line in harmless(text.as_deref().unwrap_or_default()).lines() {
                writeln!(f, "  {stream} | {line}")?;
            }
        }
        if [&self.stdout, &self.stderr].iter().all(|text| text.as_deref() == Some("")) {
            writeln!(f, "  It wrote nothing.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, stopped, counts, unplaced, failures } = self;
        writeln!(f, "{}", views::headline(name, *counts))?;
        if *stopped {
            writeln!(f, "It was stopped; `bidwell start {name}` starts it.")?;
        } else if unplaced.is_empty() && failures.is_empty() {
            writeln!(f, "Nothing waits for a cell, and nothing has failed.")?;
        }
        unplaced.iter().try_for_each(|lots| writeln!(f, "{}", views::waiting(lots)))?;
        failures.iter().try_for_each(|failure| write!(f, "\n{failure}"))
    }
}
