//! `bidwell logs`.

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bidwell_api::client::Client;
use bidwell_api::{InstanceQuery, InstanceStatus};
use bidwell_core::JobName;

use crate::follow::{Follower, Sink};
use crate::output::{Output, note};
use crate::poll::{Pace, all_instances, patiently};

/// Each followed instance costs two calls on every poll.
const MAX_FOLLOWED: u32 = 100;

#[derive(clap::Args)]
pub struct Args {
    job: JobName,
    /// Only this instance, counted from 0
    #[arg(short, long, allow_negative_numbers = true)]
    index: Option<u32>,
    /// Keep printing, across restarts, until the job ends
    #[arg(short, long)]
    follow: bool,
    /// Only the last lines of each stream
    #[arg(short = 'n', long, value_name = "LINES", allow_negative_numbers = true)]
    tail: Option<usize>,
    /// The attempt before the latest, as after a crash
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
}

impl Args {
    pub fn following(job: JobName) -> Self {
        Self { job, index: None, follow: true, tail: None, previous: false }
    }
}

pub async fn logs(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    let Args { job, index, follow, tail, previous } = args;
    let mut status = client.job(&job, 1).await?;
    let count = status.spec.count;
    ensure!(
        !follow || index.is_some() || count <= MAX_FOLLOWED || status.counts.is_finished(),
        "{job} has {count} instances, and at most {MAX_FOLLOWED} can be followed: pick one with --index"
    );
    let sink = match (count, index) {
        _ if output.json => Sink::JsonLines,
        (..=1, _) | (_, Some(_)) => Sink::Plain,
        _ => Sink::Labelled,
    };
    let mut follower = Follower::new(client, sink, tail);
    let mut query = InstanceQuery { index, current: !previous, ..InstanceQuery::default() };
    let mut instances = all_instances(client, &job, &query).await?;
    if let Some(index) = index.filter(|_| instances.is_empty()) {
        ensure!(index < count, "--index: {job} has no index {index}; its count is {count}");
    }
    if previous {
        instances = second_latest(&instances);
        ensure!(!instances.is_empty(), "{job} has no earlier attempt on record");
    } else if instances.iter().all(|instance| instance.started_at.is_none()) {
        note(format_args!("{job} has not started; `bidwell why {job}` says why."));
    }

    // From here on the history is read too: an attempt's last words may come after its successor.
    query.current = false;
    let oldest_shown: HashMap<_, _> = instances.iter().map(|one| (one.index, one.id)).collect();
    let pace = Pace::start();
    loop {
        let is_last_call = !follow || status.counts.is_finished();
        follower.advance(&instances, is_last_call).await?;
        if is_last_call {
            return Ok(u8::from(follower.gaps.report() || follower.gaps.has_unread).into());
        }
        follower.rest(&pace).await;
        status = patiently(async || client.job(&job, 1).await).await?;
        instances = patiently(async || all_instances(client, &job, &query).await).await?;
        instances.retain(|one| oldest_shown.get(&one.index).is_none_or(|oldest| one.id >= *oldest));
    }
}

/// `history` is by index, latest first.
fn second_latest(history: &[InstanceStatus]) -> Vec<InstanceStatus> {
    history.chunk_by(|a, b| a.index == b.index).filter_map(|tries| tries.get(1)).cloned().collect()
}
