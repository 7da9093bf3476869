//! Routes for measured usage, which ask the cells there and then.

use std::collections::BTreeMap;
use std::time::Duration;

use bidwell_api::{AskUsage, InstanceUsage, Measurements, Page, PageQuery};
use bidwell_core::{CellName, JobName};
use bidwell_daemon::http::{Failure, Json, Path, Query};
use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::User;

/// For all requests together.
const MAX_CELLS_MEASURING: usize = 128;
/// After this, the answer goes out with the cells that have been heard.
const MAX_USAGE_WAIT: Duration = Duration::from_secs(8);

static TURNS: Semaphore = Semaphore::const_new(MAX_CELLS_MEASURING);

type Reply = Result<Json<Page<InstanceUsage>>, Failure>;

pub async fn of_job(
    user: User,
    Path(name): Path<JobName>,
    Query(query): Query<PageQuery>,
) -> Reply {
    let page = user.read(|auctioneer| auctioneer.job_reservations(&name, query))?;
    Ok(Json(measured(&user, page).await))
}

pub async fn of_cell(
    user: User,
    Path(name): Path<CellName>,
    Query(query): Query<PageQuery>,
) -> Reply {
    let page = user.read(|auctioneer| auctioneer.cell_reservations(&name, query))?;
    Ok(Json(measured(&user, page).await))
}

async fn measured(user: &User, mut page: Page<InstanceUsage>) -> Page<InstanceUsage> {
    let mut by_cell = BTreeMap::<CellName, Vec<&mut InstanceUsage>>::new();
    for item in &mut page.items {
        by_cell.entry(item.cell.clone()).or_default().push(item);
    }
    join_all(by_cell.into_iter().map(|(cell, items)| fill_in(user, cell, items))).await;
    page
}

async fn fill_in(user: &User, cell: CellName, items: Vec<&mut InstanceUsage>) {
    let ask = AskUsage { instances: items.iter().map(|item| item.id).collect() };
    let answer = timeout(MAX_USAGE_WAIT, measure(user, &cell, &ask)).await;
    let answer = answer.unwrap_or_else(|_| Err(format!("{cell} was not heard in time")));
    for item in items {
        item.used = answer.as_ref().ok().and_then(|found| found.get(&item.id)).copied();
        item.reason = item.used.is_none().then(|| match &answer {
            Err(cause) => cause.clone(),
            Ok(_) if item.ended => "its cell kept no totals".into(),
            Ok(_) => "it has no process to measure".into(),
        });
    }
}

async fn measure(user: &User, cell: &CellName, ask: &AskUsage) -> Result<Measurements, String> {
    let address = user.read(|auctioneer| auctioneer.measurer(cell))?;
    let _turn = TURNS.acquire().await;
    let answer = user.app.engine.reps.measure(&address, ask).await;
    answer.map_err(|error| format!("cannot ask {cell}: {error}"))
}
