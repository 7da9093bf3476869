//! `bidwell discover`.

use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{Endpoint, Page};
use bidwell_core::JobName;

use crate::output::text::one_line;
use crate::output::{Output, Table};
use crate::poll::all_pages;

pub async fn discover(job: Option<&JobName>, client: &Client, output: Output) -> Result<ExitCode> {
    let items = all_pages(async |query| client.discover(job, &query).await).await?;
    let ready = Page { items, next: None };
    output.show(&ready, || describe(&ready.items))?;
    Ok(ExitCode::SUCCESS)
}

fn describe(ready: &[Endpoint]) -> String {
    if ready.is_empty() {
        return "No instance is ready.".into();
    }
    let mut table = Table::new(["JOB", "INDEX", "CELL", "ZONE", "HOST", "PORTS"]);
    for Endpoint { job, index, cell, zone, host, ports, .. } in ready {
        let ports: Vec<_> = ports.iter().map(|(name, port)| format!("{name}={port}")).collect();
        let place = [job.to_string(), index.to_string(), cell.to_string(), zone.to_string()];
        table.row(place.into_iter().chain([one_line(host), ports.join(" ")]));
    }
    table.to_string()
}
