//! Measures instances when asked. Between questions it costs nothing.

mod containers;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bidwell_api::limits::MAX_PAGE_ITEMS;
use bidwell_api::{AskUsage, InstanceId, Measurements, Problem, Usage};
use bidwell_core::{Amount, Bytes, Span};
use bidwell_supervisor::Usage as Counters;

use crate::cell::Cell;

/// The time between the two readings from which the use of CPU is worked out.
const INTERVAL: Duration = Duration::from_millis(250);

struct Reading {
    at: Instant,
    counters: Counters,
}

pub async fn measure(cell: Arc<Cell>, ask: AskUsage) -> Result<Measurements, Problem> {
    if ask.instances.len() > MAX_PAGE_ITEMS {
        let cause = format!("has more than {MAX_PAGE_ITEMS} entries");
        return Err(Problem::invalid("instances", cause));
    }
    let first = read(&cell, &ask.instances).await?;
    let mut usage: Measurements = first.iter().map(|(&id, it)| (id, describe(it, None))).collect();
    let live: Vec<_> = usage.iter().filter_map(|(&id, it)| it.memory.and(Some(id))).collect();
    if !live.is_empty() {
        tokio::time::sleep(INTERVAL).await;
        let second = read(&cell, &live).await?;
        usage.extend(second.iter().map(|(id, it)| (*id, describe(it, first.get(id)))));
    }
    Ok(usage)
}

async fn read(
    cell: &Arc<Cell>,
    ids: &[InstanceId],
) -> Result<HashMap<InstanceId, Reading>, Problem> {
    let Some(processes) = &cell.processes else { return Ok(HashMap::new()) };
    let (contained, plain): (Vec<_>, Vec<_>) =
        cell.step(|rep, _| ids.iter().partition(|&&id| rep.holds_container(id)));
    let owner = cell.clone();
    let plain = tokio::task::spawn_blocking(move || read_processes(&owner, &plain));
    let contained = containers::read(processes.engine(), contained).await;
    let plain = plain.await.map_err(|error| Problem::unavailable(error.to_string()))?;
    Ok(plain.into_iter().chain(contained).collect())
}

fn read_processes(cell: &Cell, ids: &[InstanceId]) -> Vec<(InstanceId, Reading)> {
    let (at, ids) = (Instant::now(), Vec::from_iter(ids.iter().map(|id| id.0)));
    let found = cell.processes.iter().flat_map(|real| real.runtime().usage(&ids));
    found.map(|(id, counters)| (InstanceId(id), Reading { at, counters })).collect()
}

fn describe(Reading { at, counters }: &Reading, earlier: Option<&Reading>) -> Usage {
    let cpu = earlier.filter(|_| counters.memory.is_some()).map(|earlier| {
        let busy = counters.cpu_time.saturating_sub(earlier.counters.cpu_time);
        Amount((busy.div_duration_f64(*at - earlier.at) * 1000.0).round() as u64)
    });
    Usage {
        cpu,
        cpu_time: Span(counters.cpu_time.as_millis() as u64),
        memory: counters.memory.map(Bytes),
        peak_memory: counters.peak_memory.map(Bytes),
        pids: counters.pids,
        max_pids: counters.max_pids,
    }
}
