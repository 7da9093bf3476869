//! `bidwell usage`.

use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{InstanceUsage, Page};
use bidwell_core::{Amount, Bytes, CellName, JobName};

use crate::output::text::{one_line, plural, roughly};
use crate::output::{Output, Table};
use crate::poll::all_pages;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    job: Option<JobName>,
    /// Show everything on this cell instead
    #[arg(long, value_name = "NAME")]
    cell: Option<CellName>,
}

pub async fn usage(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    let mut items = all_pages(async |query| match (&args.job, &args.cell) {
        (Some(job), _) => client.job_usage(job, &query).await,
        (_, cell) => client.cell_usage(cell.as_ref().expect("one is required"), &query).await,
    })
    .await?;
    items.sort_by(|a, b| (&a.job, a.index).cmp(&(&b.job, b.index)));
    let all = Page { items, next: None };
    output.show(&all, || describe(&all.items))?;
    Ok(ExitCode::SUCCESS)
}

fn describe(items: &[InstanceUsage]) -> String {
    if items.is_empty() {
        return "No instances.".into();
    }
    let mut table = Table::new([
        "JOB",
        "INDEX",
        "CELL",
        "CPU/RESERVED",
        "MEMORY/RESERVED",
        "PEAK",
        "PIDS/LIMIT",
        "CPU TIME",
        "",
    ]);
    for InstanceUsage { job, index, cell, ended, reserved, used, reason, .. } in items {
        let now = used.unwrap_or_default();
        table.row([
            job.to_string(),
            index.to_string(),
            cell.to_string(),
            format!("{}/{}", or_dash(now.cpu), or_dash(reserved.map(|it| it.cpu))),
            format!("{}/{}", or_dash(now.memory.map(size)), or_dash(reserved.map(|it| it.memory))),
            or_dash(now.peak_memory.map(size)),
            format!("{}/{}", or_dash(now.pids), or_dash(now.max_pids)),
            or_dash(used.map(|it| roughly(it.cpu_time))),
            one_line(
                &Vec::from_iter(ended.then_some("ended").into_iter().chain(reason.as_deref()))
                    .join("; "),
            ),
        ]);
    }
    format!("{table}{}", totals(items).unwrap_or_default())
}

/// Sums the running instances that were measured, if there are several.
fn totals(items: &[InstanceUsage]) -> Option<String> {
    let figures = |item: &InstanceUsage| {
        let (used, reserved) = item.used.zip(item.reserved)?;
        Some([used.cpu?.0, reserved.cpu.0, used.memory?.0, reserved.memory.0])
    };
    let rows: Vec<_> = items.iter().filter_map(figures).collect();
    let [cpu, reserved_cpu, memory, reserved_memory] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column]).fold(0, u64::saturating_add)
    });
    (rows.len() > 1).then(|| {
        format!(
            "\n{} use {} of {} CPUs and {} of {}.",
            plural(rows.len(), "instance"),
            Amount(cpu),
            Amount(reserved_cpu),
            size(Bytes(memory)),
            Bytes(reserved_memory)
        )
    })
}

fn size(Bytes(bytes): Bytes) -> String {
    let (shift, unit) = if bytes < 1 << 30 { (20, "MiB") } else { (30, "GiB") };
    format!("{:.1}{unit}", bytes as f64 / (1u64 << shift) as f64)
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
