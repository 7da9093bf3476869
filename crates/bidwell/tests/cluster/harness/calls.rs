//! What tests ask of the auctioneer. Each call must succeed.

use bidwell_api::{
    AuctionResult, CellState, CellStatus, Changed, Counts, InstanceId, InstanceStatus, JobStatus,
    JobSummary, Unplaced,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Cluster, wait_until};

impl Cluster {
    #[track_caller]
    pub fn put(&self, job: &Value) -> Changed {
        self.api.send(&format!("PUT /v1/jobs/{}", name_of(job)), job).json()
    }

    /// Submits a service and waits until all of it runs.
    #[track_caller]
    pub fn run(&self, job: &Value) -> JobStatus {
        self.put(job);
        self.wait_running(name_of(job), job["count"].as_u64().unwrap_or(1) as u32)
    }

    /// Submits a task job and waits for its end.
    #[track_caller]
    pub fn finish(&self, job: &Value) -> JobStatus {
        self.put(job);
        self.wait_finished(name_of(job))
    }

    #[track_caller]
    pub fn dry_run(&self, job: &Value) -> AuctionResult {
        self.api.send("POST /v1/auctions?dry_run=true", job).json()
    }

    /// `action` is `stop`, `start` or `restart`.
    #[track_caller]
    pub fn act(&self, name: &str, action: &str) {
        self.api.call(&format!("POST /v1/jobs/{name}/{action}")).ok();
    }

    #[track_caller]
    pub fn scale(&self, name: &str, count: u32) -> JobStatus {
        self.api.send(&format!("POST /v1/jobs/{name}/scale"), &json!({"count": count})).ok();
        self.wait_running(name, count)
    }

    #[track_caller]
    pub fn remove(&self, name: &str) {
        self.api.call(&format!("DELETE /v1/jobs/{name}")).ok();
    }

    #[track_caller]
    pub fn job(&self, name: &str) -> JobStatus {
        self.api.call(&format!("GET /v1/jobs/{name}")).json()
    }

    #[track_caller]
    pub fn counts(&self, name: &str) -> Counts {
        self.api.call(&format!("GET /v1/jobs/{name}?limit=0")).json::<JobStatus>().counts
    }

    pub fn jobs(&self) -> Vec<JobSummary> {
        self.list("/v1/jobs")
    }

    /// By index, and within an index the latest first.
    pub fn history(&self, name: &str) -> Vec<InstanceStatus> {
        self.list(&format!("/v1/jobs/{name}/instances"))
    }

    pub fn cells(&self) -> Vec<CellStatus> {
        self.list("/v1/cells")
    }

    #[track_caller]
    pub fn cell(&self, name: impl ToString) -> CellStatus {
        self.find_cell(&name.to_string()).expect("a known cell")
    }

    #[track_caller]
    pub fn logs(&self, id: InstanceId, stream: &str) -> String {
        self.api.call(&format!("GET /v1/instances/{id}/logs?stream={stream}")).ok()
    }

    #[track_caller]
    pub fn wait_job(&self, name: &str, holds: impl Fn(&JobStatus) -> bool) -> JobStatus {
        wait_until(|| self.job(name), holds)
    }

    /// Until exactly `count` instances run, all of the current version, and nothing else goes on.
    #[track_caller]
    pub fn wait_running(&self, name: &str, count: u32) -> JobStatus {
        self.wait_job(name, |job| {
            let Counts { pending, starting, running, stopping, .. } = job.counts;
            let is_current = job.updating == 0 && job.instances.iter().all(|one| !one.outdated);
            is_current && running == count && pending + starting + stopping == 0
        })
    }

    #[track_caller]
    pub fn wait_finished(&self, name: &str) -> JobStatus {
        self.wait_job(name, |job| job.counts.is_finished())
    }

    #[track_caller]
    pub fn wait_all_finished(&self) -> Vec<JobSummary> {
        let unfinished = || self.jobs().into_iter().find(|job| !job.counts.is_finished());
        wait_until(unfinished, Option::is_none);
        self.jobs()
    }

    #[track_caller]
    pub fn wait_unplaced(&self, name: &str, reason: &str) -> Unplaced {
        let has_reason = |job: &JobStatus| job.unplaced.iter().any(|why| why.reason == reason);
        let job = self.wait_job(name, has_reason);
        job.unplaced.into_iter().find(|why| why.reason == reason).unwrap()
    }

    #[track_caller]
    pub fn wait_cell(&self, name: impl ToString, state: CellState) -> CellStatus {
        let has_state = |cell: &Option<CellStatus>| cell.as_ref().is_some_and(|c| c.state == state);
        wait_until(|| self.find_cell(&name.to_string()), has_state).unwrap()
    }

    /// Until every cell has all of its resources back.
    #[track_caller]
    pub fn wait_empty(&self) {
        wait_until(
            || self.cells().into_iter().find(|cell| cell.free != cell.total),
            Option::is_none,
        );
    }

    fn find_cell(&self, name: &str) -> Option<CellStatus> {
        self.cells().into_iter().find(|cell| cell.name.as_str() == name)
    }

    fn list<T: DeserializeOwned>(&self, path: &str) -> Vec<T> {
        self.api.pages(path, 1000).into_iter().flatten().collect()
    }
}

fn name_of(job: &Value) -> &str {
    job["name"].as_str().unwrap()
}
