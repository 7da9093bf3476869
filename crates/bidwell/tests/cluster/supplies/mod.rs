//! What a cell puts in place before an instance starts.

mod artifacts;
mod containers;
mod secret_files;
mod shelf;
mod volumes;

use bidwell_api::JobStatus;
use serde_json::Value;

use crate::harness::Cluster;

/// What a task prints. It must succeed, and is then removed.
#[track_caller]
fn output(cluster: &Cluster, task: &Value) -> String {
    let job = cluster.finish(task);
    let id = job.instances[0].id;
    assert_eq!(job.counts.succeeded, 1, "{job:?}\n{}", cluster.logs(id, "stderr"));
    let printed = cluster.logs(id, "stdout");
    cluster.remove(task["name"].as_str().unwrap());
    printed
}

fn reason(job: &JobStatus) -> &str {
    job.instances[0].reason.as_deref().unwrap_or_default()
}

fn names_in(folder: &std::path::Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}
