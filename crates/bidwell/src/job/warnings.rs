//! What is allowed in a job, and yet is likely a mistake.

use std::collections::BTreeSet;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{CellStatus, JobSpec, Launch};
use bidwell_core::Key;

use crate::output::note;
use crate::poll::all_pages;

pub async fn warn(spec: &JobSpec, client: &Client) -> Result<()> {
    for variable in missing_ports(spec) {
        note(format_args!(
            "warning: ${{{variable}}} names none of the job's `ports`, so it is not replaced"
        ));
    }
    let is_on_every_cell = |key: &&Key| matches!(key.as_str(), "zone" | "cell" | "name");
    if let Some(key) = spec.spread_by.as_ref().filter(|key| !is_on_every_cell(key)) {
        let cells = all_pages(async |query| client.cells(&query).await).await?;
        let has_it = |cell: &CellStatus| match key.as_str() {
            "group" => cell.group.is_some(),
            _ => cell.attributes.contains_key(key),
        };
        if !cells.is_empty() && !cells.iter().any(has_it) {
            note(format_args!(
                "warning: spread_by: no cell has the attribute `{key}`; `bidwell cells --attributes` lists theirs"
            ));
        }
    }
    Ok(())
}

/// Each `${PORT_X}` in the command that neither Bidwell nor a shell could fill in.
fn missing_ports(spec: &JobSpec) -> BTreeSet<&str> {
    let ports: Vec<_> = spec.ports.keys().map(Launch::port_variable).collect();
    let starts = spec.command.iter().flat_map(|word| word.split("${").skip(1));
    starts
        .filter_map(|rest| Some(rest.split_once('}')?.0))
        .filter(|name| name.starts_with("PORT_") && !name.contains(':'))
        .filter(|name| !ports.iter().any(|port| port == name) && !spec.env.contains_key(*name))
        .collect()
}
