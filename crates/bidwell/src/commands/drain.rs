//! `bidwell cordon`, `uncordon`, `drain` and `maintenance`.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{Blocker, CellState, CellStatus, Drain, Maintenance};
use bidwell_core::{CellName, Span, Window};

use crate::output::text::{one_line, plural};
use crate::output::{Output, note};
use crate::poll::{Pace, patiently};
use crate::signals::Signals;

#[derive(clap::Args)]
pub struct DrainArgs {
    cell: CellName,
    /// Stop whatever is left after this long
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Span>,
    /// Return once the drain is stored
    #[arg(short, long)]
    detach: bool,
}

#[derive(clap::Args)]
pub struct MaintenanceArgs {
    cell: CellName,
    /// Times in which to drain it, such as 2030-01-31T22:00:00Z/2h. They replace its earlier ones
    #[arg(value_name = "START/DURATION", required_unless_present = "clear")]
    windows: Vec<Window>,
    /// Stop whatever is left this long after a window opens
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Span>,
    /// Remove its windows
    #[arg(long, conflicts_with_all = ["windows", "deadline"])]
    clear: bool,
}

pub async fn cordon(cell: &CellName, client: &Client, output: Output) -> Result<ExitCode> {
    show(&client.cordon(cell).await?, output)
}

pub async fn uncordon(cell: &CellName, client: &Client, output: Output) -> Result<ExitCode> {
    show(&client.uncordon(cell).await?, output)
}

pub async fn maintenance(
    args: MaintenanceArgs,
    client: &Client,
    output: Output,
) -> Result<ExitCode> {
    let plan = Maintenance { windows: args.windows, deadline: args.deadline };
    show(&client.plan_maintenance(&args.cell, &plan).await?, output)
}

pub async fn drain(args: DrainArgs, client: &Client, output: Output) -> Result<ExitCode> {
    let DrainArgs { cell, deadline, detach } = args;
    let mut signals = Signals::catch()?;
    let status = client.drain(&cell, Drain { deadline }).await?;
    if detach {
        return show(&status, output);
    }
    let status = tokio::select! {
        status = until_drained(client, status) => status?,
        code = signals.next() => {
            note(format_args!("\nThe drain goes on; `bidwell uncordon {cell}` ends it."));
            return Ok(code);
        }
    };
    show(&status, output)?;
    Ok(if status.drain.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Also returns if someone ends the drain.
async fn until_drained(client: &Client, mut status: CellStatus) -> Result<CellStatus> {
    let (pace, mut told) = (Pace::start(), HashSet::new());
    while let Some(drain) = status
        .drain
        .as_ref()
        .filter(|drain| drain.remaining > 0 || status.state == CellState::Draining)
    {
        let news = drain.blockers.iter().filter(|one| told.insert((one.instance, one.stuck)));
        news.map(blocker).for_each(note);
        if drain.remaining == 0 && !status.strays.is_empty() && told.insert(Default::default()) {
            note(
                "It still runs instances that this auctioneer did not start; `bidwell stop-strays JOB` stops them.",
            );
        }
        pace.pause().await;
        status = patiently(async || client.cell(&status.name).await).await?;
    }
    Ok(status)
}

fn blocker(Blocker { job, index, message, .. }: &Blocker) -> String {
    format!("Index {index} of {job} {}", one_line(message))
}

/// What holds a cell's drain up, and what is planned for it.
pub fn remarks(cell: &CellStatus) -> Vec<String> {
    let name = &cell.name;
    let drain = cell.drain.iter().filter(|drain| drain.remaining > 0).map(|drain| {
        let until = drain.deadline.map(|at| format!(", until {at}")).unwrap_or_default();
        let stuck = drain.blockers.iter().find(|one| one.stuck);
        let stuck = stuck.map(|one| format!(" {}.", blocker(one))).unwrap_or_default();
        format!("{name} still has {}{until}.{stuck}", plural(drain.remaining, "instance"))
    });
    let windows: Vec<_> = cell.maintenance.windows.iter().map(Window::to_string).collect();
    let planned =
        (!windows.is_empty()).then(|| format!("{name} is drained in {}.", windows.join(", ")));
    drain.chain(planned).collect()
}

fn show(cell: &CellStatus, output: Output) -> Result<ExitCode> {
    output.show(cell, || format!("{}: {}\n{}", cell.name, cell.state, remarks(cell).join("\n")))?;
    Ok(ExitCode::SUCCESS)
}
