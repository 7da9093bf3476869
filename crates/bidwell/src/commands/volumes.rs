//! `bidwell volumes`.

use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{Change, Page, VolumeId, VolumeStatus};
use bidwell_core::Key;
use serde_json::json;

use crate::output::text::ago;
use crate::output::{Output, Table};
use crate::poll::all_pages;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Delete a volume's data for good
    Rm {
        name: Key,
        #[arg(long)]
        team: Option<Key>,
        /// Each index of a job has its own copy
        #[arg(long, default_value = "0")]
        index: u32,
    },
}

pub async fn volumes(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    if let Some(Action::Rm { name, team, index }) = args.action {
        client.remove_volume(&VolumeId { name: name.clone(), team, index }).await?;
        let removed = json!({"name": name, "index": index, "change": Change::Removed});
        output.show(&removed, || format!("{name}, index {index}: removed"))?;
    } else {
        let volumes = Page { items: all_volumes(client).await?, next: None };
        output.show(&volumes, || describe(&volumes.items))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn all_volumes(client: &Client) -> Result<Vec<VolumeStatus>> {
    Ok(all_pages(async |query| client.volumes(&query).await).await?)
}

fn describe(volumes: &[VolumeStatus]) -> String {
    if volumes.is_empty() {
        return "No volumes yet. A job makes one with `volumes = { NAME = \"PATH\" }`.".into();
    }
    let mut table = Table::new(["VOLUME", "TEAM", "INDEX", "CELL", "CREATED", "JOBS"]);
    for VolumeStatus { id, cell, created_at, jobs } in volumes {
        let jobs: Vec<_> = jobs.iter().map(|job| job.as_str()).collect();
        table.row([
            id.name.to_string(),
            id.team.as_ref().map_or("-".into(), Key::to_string),
            id.index.to_string(),
            cell.to_string(),
            ago(*created_at),
            if jobs.is_empty() { "-".into() } else { jobs.join(", ") },
        ]);
    }
    table.to_string()
}
