//! `bidwell cells`.

use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{CellState, CellStatus, Change, Page};
use bidwell_core::{CellName, Resource, Resources};
use console::style;
use serde_json::json;

use crate::output::text::{ago, one_line, plural};
use crate::output::{Output, Table};
use crate::poll::all_pages;

#[derive(clap::Args)]
pub struct Args {
    /// Also show the attributes that constraints can test
    #[arg(short, long)]
    attributes: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Remove a cell for good
    Rm { name: CellName },
}

pub async fn cells(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    if let Some(Action::Rm { name }) = args.action {
        client.remove_cell(&name).await?;
        output.show(&json!({"name": name, "change": Change::Removed}), || {
            format!("{name}: removed")
        })?;
    } else {
        let items = all_pages(async |query| client.cells(&query).await).await?;
        let cells = Page { items, next: None };
        output.show(&cells, || describe(&cells.items, args.attributes))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(cells: &[CellStatus], with_attributes: bool) -> String {
    if cells.is_empty() {
        return "No cells yet. Start a `rep` with this auctioneer's URL and join token.".into();
    }
    let mut any = Resources::default();
    cells.iter().for_each(|cell| any.raise_to(&cell.total));
    let resources: Vec<_> = any.kinds().collect();
    let free: Vec<_> = resources.iter().map(|kind| format!("FREE {kind}").to_uppercase()).collect();
    let headings =
        ["CELL", "ZONE", "STATE", "INSTANCES"].into_iter().chain(free.iter().map(String::as_str));
    let mut table = Table::new(headings.chain(with_attributes.then_some("ATTRIBUTES")));
    for cell in cells {
        let state = style(cell.state);
        let state = if cell.state == CellState::Ready { state.green() } else { state.yellow() };
        let facts = [
            cell.name.to_string(),
            cell.zone.to_string(),
            state.to_string(),
            cell.instances.to_string(),
        ];
        let room = resources.iter().map(|kind| room(cell, kind));
        table.row(facts.into_iter().chain(room).chain(with_attributes.then(|| attributes(cell))));
    }
    let remarks: String =
        cells.iter().flat_map(remarks).map(|remark| format!("\n{remark}")).collect();
    format!("{table}{remarks}")
}

/// Free over total. Sizes are rounded down, so that what is shown as free does fit.
fn room(cell: &CellStatus, resource: &Resource) -> String {
    let [free, total] = [&cell.free, &cell.total].map(|amounts| amounts.get(resource));
    if !matches!(resource, Resource::Memory | Resource::Disk) {
        return format!("{}/{}", resource.spell(free), resource.spell(total));
    }
    let (shift, unit) = if total < 1 << 30 { (20, "MiB") } else { (30, "GiB") };
    let [free, total] =
        [free, total].map(|bytes| (bytes.saturating_mul(10) >> shift) as f64 / 10.0);
    format!("{free}/{total}{unit}")
}

fn attributes(cell: &CellStatus) -> String {
    let group = cell.group.iter().map(|group| format!("group={group}"));
    let others = cell.attributes.iter().map(|(key, value)| format!("{key}={}", one_line(value)));
    group.chain(others).collect::<Vec<_>>().join(" ")
}

fn remarks(cell: &CellStatus) -> impl Iterator<Item = String> {
    let name = &cell.name;
    let silence = matches!(cell.state, CellState::Suspect | CellState::Lost).then(|| {
        let heard = ago(cell.last_heard_at);
        format!("{name} was last heard {heard}; `bidwell cells rm {name}` removes it for good.")
    });
    let flag = cell.flag.as_ref().map(|flag| format!("{name} is flagged: {}", one_line(flag)));
    let strays = (!cell.strays.is_empty()).then(|| {
        let strays = plural(cell.strays.len(), "instance");
        format!("{name} runs {strays} that this auctioneer did not start; --json lists them.")
    });
    [silence, flag, strays].into_iter().flatten()
}
