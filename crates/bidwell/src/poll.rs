//! Asking the auctioneer repeatedly: over time, and page by page.

use std::time::{Duration, Instant};

use anyhow::Result;
use bidwell_api::client::{Client, Error};
use bidwell_api::limits::MAX_PAGE_ITEMS;
use bidwell_api::{InstanceQuery, InstanceStatus, Page, PageQuery};
use bidwell_core::JobName;

use crate::output::note;

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A wait outlasts a restart of the auctioneer, since the work does.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);

/// Pauses for a fixed share of the time waited so far, so that polling adds little to any wait.
pub struct Pace(Instant);

impl Pace {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    pub async fn pause(&self) {
        tokio::time::sleep((self.elapsed() / 5).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// Repeats a read while the auctioneer is away.
pub async fn patiently<T>(read: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    let mut outage = None;
    loop {
        match read().await {
            Err(error)
                if matches!(error, Error::NoAnswer { .. }) || error.status() == Some(503) =>
            {
                let pace = outage.get_or_insert_with(|| {
                    note(format_args!("{error}; trying again for {OUTAGE_PATIENCE:?}"));
                    Pace::start()
                });
                if pace.elapsed() > OUTAGE_PATIENCE {
                    return Err(error);
                }
                pace.pause().await;
            }
            result => return result,
        }
    }
}

pub async fn all_pages<T>(
    read: impl AsyncFn(PageQuery) -> Result<Page<T>, Error>,
) -> Result<Vec<T>, Error> {
    let (mut items, mut after) = (Vec::new(), None);
    loop {
        let page = read(PageQuery { limit: Some(MAX_PAGE_ITEMS), after }).await?;
        items.extend(page.items);
        after = page.next;
        if after.is_none() {
            return Ok(items);
        }
    }
}

pub async fn all_instances(
    client: &Client,
    job: &JobName,
    filter: &InstanceQuery,
) -> Result<Vec<InstanceStatus>, Error> {
    all_pages(async |PageQuery { limit, after }| {
        client.instances(job, &InstanceQuery { limit, after, ..filter.clone() }).await
    })
    .await
}
