//! `bidwell queue`.

use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{Page, Queued};
use bidwell_core::{CellName, Key};

use super::teams::amounts;
use crate::output::text::{roughly, since};
use crate::output::{Output, Table};
use crate::poll::all_pages;

/// Cells that a row names.
const CELLS_NAMED: usize = 3;

pub async fn queue(client: &Client, output: Output) -> Result<ExitCode> {
    let queue =
        Page { items: all_pages(async |query| client.queue(&query).await).await?, next: None };
    output.show(&queue, || describe(&queue.items))?;
    Ok(ExitCode::SUCCESS)
}

fn describe(jobs: &[Queued]) -> String {
    if jobs.is_empty() {
        return "Nothing waits for a cell.".into();
    }
    let mut table =
        Table::new(["TEAM", "POSITION", "JOB", "PRIORITY", "WAITING", "EACH", "FOR", "STATE"]);
    for Queued { job, team, position, priority, waiting, resources, state, holds, since: start } in
        jobs
    {
        let cells: Vec<_> = holds.iter().take(CELLS_NAMED).map(CellName::as_str).collect();
        let state = match holds.len() {
            0 => state.to_string().replace('_', " "),
            1..=CELLS_NAMED => format!("{state} on {}", cells.join(", ")),
            all => format!("{state} on {all} cells"),
        };
        table.row([
            team.as_ref().map_or("-", Key::as_str).to_owned(),
            position.to_string(),
            job.to_string(),
            priority.to_string(),
            waiting.to_string(),
            amounts(&bidwell_core::Resources { slots: 0, ..resources.clone() }),
            roughly(since(*start)),
            state,
        ]);
    }
    format!("{table}`bidwell why JOB` says what is in a job's way.")
}
