//! `bidwell logs`.

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use bidwell_api::client::{Client, Error};
use bidwell_api::{InstanceId, InstanceQuery, InstanceStatus, JobStatus, State};
use bidwell_core::JobName;

use crate::follow::{Attempts, Follower, Label, Sink, short_id};
use crate::output::text::plural;
use crate::output::{Output, note, views};
use crate::poll::{Pace, all_instances, patiently};

/// At this many, a turn takes some seconds.
const MAX_FOLLOWED: u32 = 10_000;
/// A larger job's restarts and failures would drown its output.
const MAX_NARRATED: u32 = 20;
/// While a job's counts stay the same, its instances are listed again only this often.
const RELIST_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    job: JobName,
    /// Only this index, counted from 0
    #[arg(short, long, allow_negative_numbers = true)]
    index: Option<u32>,
    /// Only this attempt, by its id or the end of its id
    #[arg(long, value_name = "ID", conflicts_with_all = ["previous", "all"])]
    instance: Option<String>,
    /// Keep printing, across restarts and updates, until the job ends
    #[arg(short, long)]
    follow: bool,
    /// Only the last lines of each stream
    #[arg(short = 'n', long, value_name = "LINES", allow_negative_numbers = true)]
    tail: Option<usize>,
    /// The attempt before the latest, as after a crash
    #[arg(short, long, conflicts_with_all = ["follow", "all"])]
    previous: bool,
    /// Every attempt on record, the oldest of each index first
    #[arg(short, long)]
    all: bool,
}

impl Args {
    pub fn following(job: JobName) -> Self {
        let (index, instance, tail, previous, all) = Default::default();
        Self { job, index, instance, follow: true, tail, previous, all }
    }

    fn sink(&self, count: u32, shown: &[InstanceStatus], output: Output) -> Sink {
        let has_several = count > 1 || shown.iter().any(|one| one.index > 0);
        match self {
            _ if output.json => Sink::JsonLines,
            Self { all: true, .. } => Sink::Labelled(Label::Attempt),
            Self { index: None, instance: None, .. } if has_several => Sink::Labelled(Label::Index),
            _ => Sink::Plain,
        }
    }

    /// By index, and within an index the latest first.
    async fn list(&self, client: &Client, current: bool) -> Result<Vec<InstanceStatus>, Error> {
        let query = InstanceQuery { index: self.index, current, ..InstanceQuery::default() };
        patiently(async || all_instances(client, &self.job, &query).await).await
    }

    /// The attempts to begin with.
    async fn choose(
        &self,
        client: &Client,
        history: &[InstanceStatus],
    ) -> Result<Vec<InstanceStatus>> {
        let job = &self.job;
        if let Some(id) = &self.instance {
            match super::instance::find(id, history)? {
                Some(one) => Ok(vec![one.clone()]),
                None => bail!("--instance: {job} has no attempt {id:?} on record"),
            }
        } else if self.previous {
            let tries = history.chunk_by(|a, b| a.index == b.index);
            let earlier: Vec<_> = tries.filter_map(|tries| tries.get(1)).cloned().collect();
            ensure!(!earlier.is_empty(), "{job} has no earlier attempt on record");
            Ok(earlier)
        } else if self.all {
            Ok(history.to_vec())
        } else {
            Ok(self.list(client, true).await?)
        }
    }
}

pub async fn logs(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    let (job, status) = (&args.job, client.job(&args.job, 0).await?);
    let (count, is_one) = (status.count, args.index.is_some() || args.instance.is_some());
    ensure!(
        !args.follow || is_one || count <= MAX_FOLLOWED || status.counts.is_finished(),
        "{job} has {count} instances, and at most {MAX_FOLLOWED} can be followed: pick one with --index"
    );
    let history = args.list(client, false).await?;
    if let Some(index) = args.index.filter(|_| history.is_empty()) {
        ensure!(index < count, "--index: {job} has no index {index}; its count is {count}");
    }
    let shown = args.choose(client, &history).await?;
    if shown.iter().all(|instance| instance.started_at.is_none()) {
        note(format_args!("No instance has started; `bidwell why {job}` says why."));
    }
    let mut follower = Follower::new(client, args.sink(count, &shown, output), args.tail);
    if args.follow {
        let mut past: HashSet<_> = history.iter().map(|one| one.id).collect();
        shown.iter().for_each(|one| _ = past.remove(&one.id));
        let seen = shown.iter().map(|one| (one.id, false)).collect();
        let (listed_at, mut attempts) = (Instant::now(), Attempts::default());
        attempts.missed(&history);
        Following { args: &args, client, status, shown, past, seen, attempts, listed_at }
            .follow(&mut follower, output)
            .await?;
    } else {
        follower.advance(&shown, true).await?;
    }
    Ok(u8::from(follower.gaps.report() || follower.gaps.has_unread).into())
}

struct Following<'a> {
    args: &'a Args,
    client: &'a Client,
    status: JobStatus,
    shown: Vec<InstanceStatus>,
    /// Attempts from before the command that it was not asked for.
    past: HashSet<InstanceId>,
    /// Attempts whose start, and whose end, the user knows of.
    seen: HashSet<(InstanceId, bool)>,
    attempts: Attempts,
    listed_at: Instant,
}

impl Following<'_> {
    async fn follow(mut self, follower: &mut Follower<'_>, output: Output) -> Result<()> {
        let pace = Pace::start();
        loop {
            let is_last_call = match self.args.instance {
                Some(_) => self.shown.iter().all(|one| one.state.is_final()),
                None => self.status.counts.is_finished(),
            };
            if matches!(follower.sink, Sink::Plain) {
                // The job may have been scaled up.
                follower.sink = self.args.sink(self.status.count, &self.shown, output);
            }
            let ended = follower.advance(&self.shown, is_last_call).await?;
            for one in
                ended.into_iter().filter(|it| matches!(it.state, State::Failed | State::Lost))
            {
                if self.is_narrated() && self.seen.insert((one.id, true)) {
                    note(format_args!("{}: {}", self.name(one), views::ending(one)));
                }
            }
            if is_last_call {
                return Ok(());
            }
            follower.rest(&pace).await;
            match self.refresh().await {
                Err(error) if error.status() == Some(404) => {
                    note(format_args!("{} was removed.", self.args.job));
                    return Ok(());
                }
                refreshed => refreshed?,
            }
        }
    }

    /// Ended attempts are listed too, since their last words may come after their successors start.
    async fn refresh(&mut self) -> Result<(), Error> {
        let status = patiently(async || self.client.job(&self.args.job, 0).await).await?;
        let progress = |job: &JobStatus| (job.revision, job.counts, job.updating);
        let old = std::mem::replace(&mut self.status, status);
        if progress(&old) == progress(&self.status) && self.listed_at.elapsed() < RELIST_PAUSE {
            return Ok(());
        }
        let mut listed = self.args.list(self.client, false).await?;
        listed.retain(|one| match self.args.instance {
            Some(_) => self.shown.iter().any(|chosen| chosen.id == one.id),
            None => !self.past.contains(&one.id),
        });
        if let missed @ 1.. = self.attempts.missed(&listed) {
            let missed = plural(missed, "attempt");
            note(format_args!("(output may be missing here: {missed} ended unseen)"));
        }
        let ids: HashSet<_> = listed.iter().map(|one| one.id).collect();
        self.seen.retain(|(id, _)| ids.contains(id));
        for one in listed.iter().filter(|one| one.started_at.is_some()) {
            if self.is_narrated() && self.seen.insert((one.id, false)) {
                note(format_args!("{}: started", self.name(one)));
            }
        }
        (self.shown, self.listed_at) = (listed, Instant::now());
        Ok(())
    }

    fn is_narrated(&self) -> bool {
        self.status.count <= MAX_NARRATED || self.args.index.is_some()
    }

    fn name(&self, InstanceStatus { id, index, cell, .. }: &InstanceStatus) -> String {
        format!("{}[{index}], instance {} on {cell}", self.args.job, short_id(*id))
    }
}
