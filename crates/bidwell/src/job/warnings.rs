//! What is allowed in a job, and yet is likely a mistake.

use std::collections::BTreeSet;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{CellStatus, Each, ITEM_VARIABLE, JobSpec, Launch, column_variable};
use bidwell_core::Key;

use crate::output::note;
use crate::output::text::{one_line, plural};
use crate::poll::all_pages;

pub async fn warn(spec: &JobSpec, client: &Client) -> Result<()> {
    let ports: Vec<_> = spec.ports.keys().map(Launch::port_variable).collect();
    for variable in unknown_variables(spec, "PORT_", &ports) {
        note(format_args!(
            "warning: ${{{variable}}} names none of the job's `ports`, so it is not replaced"
        ));
    }
    let list = spec.each.as_ref().and_then(Each::summary);
    let mut item_variables = Vec::new();
    if let Some(list) = list {
        item_variables.push(ITEM_VARIABLE.to_owned());
        item_variables.extend(list.columns.iter().map(|column| column_variable(column)));
        let (tasks, columns) = (plural(list.count, "task"), list.columns.join(", "));
        match columns.as_str() {
            "" => note(format_args!("each: {tasks}, with no columns")),
            columns => note(format_args!("each: {tasks}, with the columns {}", one_line(columns))),
        }
    }
    for variable in unknown_variables(spec, ITEM_VARIABLE, &item_variables) {
        let known = match list {
            Some(_) => format!("`each` gives {}", item_variables.join(", ")),
            None => "the job has no `each`".into(),
        };
        note(format_args!("warning: ${{{}}} is not replaced: {known}", one_line(variable)));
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

/// Each `${NAME}` with this prefix in the command that neither Bidwell nor a shell could fill in.
fn unknown_variables<'a>(spec: &'a JobSpec, prefix: &str, known: &[String]) -> BTreeSet<&'a str> {
    let starts = spec.command.iter().flat_map(|word| word.split("${").skip(1));
    starts
        .filter_map(|rest| Some(rest.split_once('}')?.0))
        .filter(|name| name.starts_with(prefix) && !name.contains([':', '%', '#', '/', '^', ',']))
        .filter(|name| !known.iter().any(|it| it == name) && !spec.env.contains_key(*name))
        .collect()
}
