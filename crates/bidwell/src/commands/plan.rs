//! `bidwell plan`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::{AuctionResult, JobSpec, Placed};
use serde::Serialize;
use serde_json::Value;

use crate::connect::Target;
use crate::job::{Source, warnings};
use crate::output::text::{one_line, plural};
use crate::output::{Output, Table, views};

/// More placements than this are summed by cell, and then by zone.
const MAX_ROWS: usize = 30;

#[derive(Serialize)]
struct Plan {
    spec: JobSpec,
    #[serde(flatten)]
    auction: AuctionResult,
}

pub async fn plan(source: Source, target: &Target, output: Output) -> Result<ExitCode> {
    let spec = source.load()?.spec;
    let client = target.connect()?;
    warnings::warn(&spec, &client).await?;
    let plan = Plan { auction: client.dry_run(&spec).await?, spec };
    let mut fields = Table::new(["FIELD", "VALUE"]);
    add_fields(&mut fields, "", &serde_json::to_value(&plan.spec)?);
    output.show(&plan, || format!("{fields}\n{}", describe(&plan)))?;
    Ok(ExitCode::SUCCESS)
}

fn add_fields(table: &mut Table, path: &str, value: &Value) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (name, value) in fields {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                add_fields(table, &path, value);
            }
        }
        Value::Null => table.row([one_line(path), "-".into()]),
        Value::String(text) => table.row([one_line(path), one_line(text)]),
        other => table.row([one_line(path), one_line(&other.to_string())]),
    }
}

fn describe(plan: &Plan) -> String {
    let AuctionResult { placed, unplaced, kept, stopped } = &plan.auction;
    if plan.spec.count > 0 && placed.is_empty() && unplaced.is_empty() && kept + stopped == 0 {
        return "This job exists, and is finished or stopped. `bidwell run` would run it again; \
 to see where, plan it under another --name."
            .into();
    }
    let mut text =
        if placed.is_empty() { String::new() } else { format!("{}\n", placements(placed)) };
    text.extend(unplaced.iter().map(|lots| views::waiting(lots) + "\n"));
    let waiting: u32 = unplaced.iter().map(|lots| lots.count).sum();
    text + &format!(
        "Dry run: {} would start, {waiting} wait, {kept} stay and {stopped} stop.",
        plural(placed.len(), "instance")
    )
}

fn placements(placed: &[Placed]) -> Table {
    if placed.len() <= MAX_ROWS {
        let mut table = Table::new(["INDEX", "CELL", "ZONE", "BID"]);
        for Placed { index, cell, zone, bid } in placed {
            table.row([
                index.to_string(),
                cell.to_string(),
                zone.to_string(),
                format!("{:.3}", bid.0),
            ]);
        }
        return table;
    }
    let sum = |by: fn(&Placed) -> &str| {
        let mut sums = BTreeMap::<&str, u32>::new();
        placed.iter().for_each(|one| *sums.entry(by(one)).or_default() += 1);
        sums
    };
    let (heading, sums) = match sum(|one| one.cell.as_str()) {
        by_cell if by_cell.len() <= MAX_ROWS => ("CELL", by_cell),
        _ => ("ZONE", sum(|one| one.zone.as_str())),
    };
    let mut table = Table::new([heading, "INSTANCES"]);
    sums.into_iter().for_each(|(place, count)| table.row([place.to_owned(), count.to_string()]));
    table
}
