//! Jobs and instances as several commands show them.

use bidwell_api::{Counts, InstanceStatus, State, Unplaced};
use bidwell_core::JobName;
use console::{Style, style};

use super::Table;
use super::text::{one_line, plural, roughly, since};

const STATES: [State; 8] = [
    State::Running,
    State::Succeeded,
    State::Failed,
    State::Lost,
    State::Starting,
    State::Pending,
    State::Stopping,
    State::Stopped,
];

fn colour(state: State) -> Style {
    match state {
        State::Running | State::Succeeded => Style::new().green(),
        State::Pending | State::Starting | State::Stopping => Style::new().yellow(),
        State::Failed | State::Lost => Style::new().red(),
        State::Stopped => Style::new(),
    }
}

/// Such as `2 running, 1 pending`.
pub fn counts(mut counts: Counts) -> String {
    let parts = STATES.into_iter().filter_map(|state| {
        let count = *counts.of(state);
        (count > 0).then(|| colour(state).apply_to(format!("{count} {state}")).to_string())
    });
    match parts.collect::<Vec<_>>() {
        parts if parts.is_empty() => "no instances".into(),
        parts => parts.join(", "),
    }
}

pub fn headline(job: &JobName, tally: Counts) -> String {
    format!("{}: {}", style(job).bold(), counts(tally))
}

pub fn waiting(lots: &Unplaced) -> String {
    let (count, verb) =
        (plural(lots.count, "instance"), if lots.count == 1 { "waits" } else { "wait" });
    format!("{count} {verb} ({}): {}", one_line(&lots.reason), one_line(&lots.message))
}

/// How an instance ended, or nothing while it lives.
pub fn ending(instance: &InstanceStatus) -> String {
    match (&instance.reason, instance.exit_code) {
        (Some(reason), _) => one_line(reason),
        (None, Some(code)) => format!("exited with code {code}"),
        (None, None) => String::new(),
    }
}

pub fn instances(instances: &[InstanceStatus]) -> Table {
    let mut table =
        Table::new(["INDEX", "STATE", "CELL", "ZONE", "PID", "RESTARTS", "RAN", "DETAIL"]);
    for instance in instances {
        let is_live = !instance.state.is_final();
        let ran = instance.started_at.map(|start| match instance.ended_at {
            Some(end) => end - start,
            None => since(start),
        });
        let old = if instance.outdated && is_live { " (old)" } else { "" };
        table.row([
            instance.index.to_string(),
            format!("{}{old}", colour(instance.state).apply_to(instance.state)),
            instance.cell.to_string(),
            instance.zone.to_string(),
            instance.pid.filter(|_| is_live).map_or("-".into(), |pid| pid.to_string()),
            instance.restarts.to_string(),
            ran.map_or("-".into(), roughly),
            if is_live { addresses(instance) } else { ending(instance) },
        ]);
    }
    table
}

fn addresses(instance: &InstanceStatus) -> String {
    let host = one_line(&instance.host);
    let addresses = instance.ports.iter().map(|(name, port)| match name.as_str() {
        "http" | "https" => format!("{name}://{host}:{port}"),
        _ => format!("{name}={host}:{port}"),
    });
    addresses.collect::<Vec<_>>().join(" ")
}
