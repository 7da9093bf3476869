//! `bidwell status`.

use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::limits::MAX_PAGE_ITEMS;
use bidwell_api::{InstanceQuery, JobStatus, JobSummary, Page, State};
use bidwell_core::JobName;

use crate::output::text::{ago, plural, shell_words};
use crate::output::{Output, Table, views};
use crate::poll::{all_instances, all_pages};

/// About a screenful.
const SHOWN_INSTANCES: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    job: Option<JobName>,
    /// List every instance, and the earlier attempts that are still on record
    #[arg(short, long, requires = "job")]
    all: bool,
}

pub async fn status(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    if let Some(job) = args.job {
        let limit = if output.json { MAX_PAGE_ITEMS } else { SHOWN_INSTANCES };
        let mut status = client.job(&job, limit).await?;
        if args.all {
            status.instances = all_instances(client, &job, &InstanceQuery::default()).await?;
        }
        output.show(&status, || describe(&status, args.all))?;
    } else {
        let items = all_pages(async |query| client.jobs(&query).await).await?;
        let jobs = Page { items, next: None };
        output.show(&jobs, || list(&jobs.items))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn list(jobs: &[JobSummary]) -> String {
    if jobs.is_empty() {
        return "No jobs yet. Try `bidwell run -- echo hello`.".into();
    }
    let mut table = Table::new(["JOB", "KIND", "COUNT", "CHANGED", "STATE"]);
    for job in jobs {
        table.row([
            job.name.to_string(),
            job.kind.to_string(),
            job.count.to_string(),
            ago(job.changed_at),
            views::counts(job.counts)
                + &remark(job.stopped && job.counts.stopped == 0, job.updating),
        ]);
    }
    table.to_string()
}

fn remark(is_stopped: bool, updating: u32) -> String {
    match updating {
        _ if is_stopped => " (stopped)".into(),
        0 => String::new(),
        _ => format!(" ({updating} to update)"),
    }
}

fn describe(status: &JobStatus, lists_all: bool) -> String {
    let JobStatus { name, spec, counts, instances, .. } = status;
    let mut text = format!(
        "{}{}\nA {} with {}, of {} CPU and {} each\nCommand: {}\n",
        views::headline(name, *counts),
        remark(status.stopped && counts.stopped == 0, status.updating),
        spec.kind,
        plural(spec.count, "instance"),
        spec.resources.cpu,
        spec.resources.memory,
        shell_words(&spec.command),
    );
    if !instances.is_empty() {
        text += &format!("\n{}", views::instances(instances));
    }
    if !lists_all && instances.len() == SHOWN_INSTANCES && spec.count as usize > SHOWN_INSTANCES {
        text += &format!("`bidwell status {name} --all` lists the rest.\n");
    }
    text.extend(status.unplaced.iter().map(|lots| format!("\n{}", views::waiting(lots))));
    if counts.failed + counts.lost > 0 || instances.iter().any(|one| one.state == State::Failed) {
        text += &format!("\n`bidwell why {name}` explains the failures.");
    }
    text
}
