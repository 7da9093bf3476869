//! `bidwell run`.

use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{Change, Changed, Kind, Only};

use super::change;
use crate::connect::Target;
use crate::job::{Job, Source};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Return once the job is stored
    #[arg(short, long)]
    detach: bool,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args, target: &Target, output: Output) -> Result<ExitCode> {
    let job = args.source.load()?;
    let client = target.connect()?;
    let (changed, what) = submit(&client, &job).await?;
    change::conclude(&changed, what, args.detach, &client, output).await
}

/// Stores a job and makes sure that it runs. Also returns what that took, in words.
pub async fn submit(client: &Client, Job { name, spec }: &Job) -> Result<(Changed, &'static str)> {
    let changed = client.put_job(name, spec, None).await?;
    if changed.change == Change::Created {
        return Ok((changed, "submitted"));
    }
    let status = client.job(name, 1).await?;
    let is_same = changed.change == Change::Unchanged;
    let was_cut_short = status.stopped && status.counts.stopped > 0;
    Ok(if is_same && spec.kind == Kind::Task && status.counts.is_finished() && !was_cut_short {
        (client.run_again(name, Only::All).await?, "running again")
    } else if status.stopped {
        (client.start_job(name).await?, if is_same { "started" } else { "updated and started" })
    } else {
        (changed, if is_same { "unchanged" } else { "updated" })
    })
}
