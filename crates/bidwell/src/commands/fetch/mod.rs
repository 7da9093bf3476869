//! `bidwell fetch`.

mod unpack;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use bidwell_api::client::Client;
use bidwell_api::limits::MAX_PAGE_ITEMS;
use bidwell_api::{InstanceQuery, InstanceStatus, JobStatus, LeftOut, State};
use bidwell_core::JobName;
use futures::StreamExt;
use serde::Serialize;

use self::unpack::{Written, unpack};
use crate::output::text::{first_few, one_line, plural};
use crate::output::{Output, Progress, note};
use crate::poll::patiently;

const DOWNLOADS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    job: JobName,
    /// Each task's files go in a subfolder named after its index [default: JOB-outputs]
    #[arg(short, long, value_name = "FOLDER")]
    to: Option<PathBuf>,
    /// Only this task
    #[arg(short, long)]
    index: Option<u32>,
    /// Also what failed and stopped tasks left, which may be incomplete
    #[arg(short, long)]
    all: bool,
}

#[derive(Default, Serialize)]
struct Fetched {
    folder: String,
    tasks: u32,
    files: u64,
    bytes: u64,
    /// Links and other matches that are no regular files.
    skipped: usize,
    /// For each pattern, the indexes at which it matched no file.
    unmatched: BTreeMap<String, Vec<u32>>,
    errors: BTreeMap<u32, String>,
}

pub async fn fetch(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    let Args { job, to, index, all } = args;
    let status = client.job(&job, 0).await?;
    ensure!(!status.spec.outputs.is_empty(), "{job} declares no `outputs`");
    if let Some(index) = index.filter(|index| *index >= status.count) {
        bail!(
            "{job} has no index {index}: it has {}, numbered from 0",
            plural(status.count, "task")
        );
    }
    let folder = to.unwrap_or_else(|| format!("{job}-outputs").into());
    let mut fetched = Fetched { folder: folder.display().to_string(), ..Fetched::default() };
    let is_wanted = |one: &InstanceStatus| {
        let has_ended = one.started_at.and(one.ended_at).is_some() && one.state != State::Lost;
        !one.outdated && (one.state == State::Succeeded || all && has_ended)
    };
    let (mut progress, limit) = (Progress::new(), Some(MAX_PAGE_ITEMS));
    let mut query = InstanceQuery { limit, index, current: true, ..InstanceQuery::default() };
    loop {
        let page = patiently(async || client.instances(&job, &query).await).await?;
        let downloads = futures::stream::iter(page.items.into_iter().filter(is_wanted));
        let mut downloads = downloads
            .map(async |task| (task.index, download(client, &task, &folder).await))
            .buffer_unordered(DOWNLOADS_AT_ONCE);
        while let Some((index, result)) = downloads.next().await {
            let is_refused = |error: &anyhow::Error| {
                let call = error.downcast_ref::<bidwell_api::client::Error>();
                call.is_some_and(|call| matches!(call.status(), Some(401 | 403)))
            };
            match result {
                Ok((written, left_out)) => fetched.add(index, written, left_out, &status),
                // Every other task would meet the same.
                Err(error) if is_refused(&error) => return Err(error),
                Err(error) => drop(fetched.errors.insert(index, format!("{error:#}"))),
            }
            progress.show(fetched.tasks, status.count, plural(fetched.files, "file"));
        }
        query.after = page.next;
        if query.after.is_none() {
            break;
        }
    }
    drop(progress);

    let Fetched { folder, tasks, files, bytes, .. } = &fetched;
    output.show(&fetched, || {
        let (files, tasks) = (plural(*files, "file"), plural(*tasks, "task"));
        format!("{job}: {files} of {tasks}, {} in {}", plural(*bytes, "byte"), one_line(folder))
    })?;
    fetched.remarks(index.map_or(status.count, |_| 1), all).into_iter().for_each(note);
    Ok(u8::from(!fetched.errors.is_empty() || fetched.files == 0).into())
}

async fn download(
    client: &Client,
    task: &InstanceStatus,
    folder: &Path,
) -> Result<(Written, LeftOut)> {
    let archive = client.outputs(task.id, None).await?;
    let left_out = archive.left_out.clone();
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok((unpack(archive, folder, task.index).await?, left_out))
}

impl Fetched {
    fn add(&mut self, index: u32, written: Written, left_out: LeftOut, job: &JobStatus) {
        self.tasks += 1;
        self.files += written.files;
        self.bytes += written.bytes;
        self.skipped += left_out.skipped;
        for pattern in left_out.unmatched.iter().filter_map(|at| job.spec.outputs.get(*at)) {
            self.unmatched.entry(pattern.clone()).or_default().push(index);
        }
    }

    fn remarks(&self, asked: u32, all: bool) -> Vec<String> {
        let errors = self.errors.iter().map(|(index, cause)| format!("Index {index}: {cause}"));
        let mut lines =
            first_few(errors.collect(), |more| format!("And {more} more could not be fetched."));
        lines.extend(self.unmatched.iter().map(|(pattern, indexes)| {
            let (tasks, first) =
                (plural(indexes.len(), "task"), indexes.iter().min().unwrap_or(&0));
            format!("{pattern:?} matched no file in {tasks}, such as index {first}.")
        }));
        if self.skipped > 0 {
            let links = plural(self.skipped, "link");
            lines.push(format!("Left out {links} or other special files; copy what they name."));
        }
        let rest = asked.saturating_sub(self.tasks + self.errors.len() as u32);
        match plural(rest, "task") {
            _ if rest == 0 => {}
            tasks if all => lines.push(format!("Left out {tasks} that did not run to an end.")),
            tasks => lines.push(format!(
                "Left out {tasks} without a success; --all also fetches what failed ones left."
            )),
        }
        lines
    }
}
