//! Reads containers' counters from their engine.

use std::future::ready;
use std::pin::pin;
use std::time::{Duration, Instant};

use bidwell_api::InstanceId;
use bidwell_supervisor::Usage as Counters;
use bollard::Docker;
use bollard::models::ContainerStatsResponse;
use bollard::query_parameters::StatsOptions;
use futures::{StreamExt, stream};
use tokio::time::sleep;

use super::Reading;
use crate::container::{self, Engine};

const MAX_STATS_CALLS: usize = 16;
/// A slow engine must not cost the caller the other measurements.
const STATS_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn read(engine: &Engine, ids: Vec<InstanceId>) -> Vec<(InstanceId, Reading)> {
    let Ok(client) = engine.client() else { return Vec::new() };
    let calls = stream::iter(ids).map(|id| read_one(&client, id)).buffer_unordered(MAX_STATS_CALLS);
    calls.take_until(sleep(STATS_TIMEOUT)).filter_map(ready).collect().await
}

async fn read_one(client: &Docker, id: InstanceId) -> Option<(InstanceId, Reading)> {
    // Without `one_shot`, the engine waits a second for a second reading of its own.
    let options = StatsOptions { stream: false, one_shot: true };
    let stats = pin!(client.stats(&container::name(id), Some(options))).next().await?.ok()?;
    Some((id, Reading { at: Instant::now(), counters: counters(stats)? }))
}

/// `None` for a container that is not running, whose memory the engine leaves out.
fn counters(stats: ContainerStatsResponse) -> Option<Counters> {
    let memory = stats.memory_stats?;
    let details = memory.stats.unwrap_or_default();
    // The first is cgroup v1's name.
    let idle_cache = details.get("total_inactive_file").or(details.get("inactive_file"));
    let pids = stats.pids_stats.unwrap_or_default();
    Some(Counters {
        cpu_time: Duration::from_nanos(stats.cpu_stats?.cpu_usage?.total_usage?),
        memory: Some(memory.usage?.saturating_sub(idle_cache.copied().unwrap_or(0))),
        peak_memory: memory.max_usage,
        pids: pids.current,
        max_pids: pids.limit,
    })
}
