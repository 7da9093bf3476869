//! The routes that proxies and monitors poll.

use std::net::SocketAddr;

use axum::Extension;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bidwell_api::limits::MAX_PAGE_ITEMS;
use bidwell_api::traefik::{Document, Routing};
use bidwell_api::{Endpoint, PageQuery, Problem, TargetGroup, TargetQuery};
use bidwell_control::auctioneer::{Feed, Listing};
use bidwell_core::JobName;
use bidwell_daemon::http::{Failure, Json, Path, Query};
use serde::Serializer;
use tokio::sync::Mutex;

use super::guard::User;

type Reply = Result<Response, Failure>;
type Peer = Extension<SocketAddr>;

pub async fn all(user: User, Extension(peer): Peer, Query(query): Query<PageQuery>) -> Reply {
    page(&user, peer, None, &query)
}

pub async fn job(
    user: User,
    Extension(peer): Peer,
    Path(job): Path<JobName>,
    Query(query): Query<PageQuery>,
) -> Reply {
    page(&user, peer, Some(job), &query)
}

fn page(user: &User, peer: SocketAddr, job: Option<JobName>, query: &PageQuery) -> Reply {
    let page = user.read(|auctioneer| auctioneer.discover(job.as_ref(), query))?;
    if query.after.is_none() {
        note_poll(user, &job.map_or(Feed::AllJobs, Feed::Job), peer);
    }
    Ok(Json(page).into_response())
}

fn note_poll(user: &User, feed: &Feed, peer: SocketAddr) {
    user.app.engine.update(|auctioneer, now| (auctioneer.polled(feed, peer, now), false));
}

pub async fn traefik(user: User, Extension(peer): Peer, Query(query): Query<TargetQuery>) -> Reply {
    static TURN: Mutex<()> = Mutex::const_new(());
    note_poll(&user, &Feed::Traefik, peer);
    let _turn = TURN.lock().await;
    let jobs = gather(&user, user.read(|auctioneer| auctioneer.routed_jobs(&query))).await;
    render(move || {
        let mut document = Document::default();
        for ((Listing { spec, earlier, .. }, routing), ready) in &jobs {
            let earlier = earlier.as_ref().and_then(|spec| Routing::of(spec).ok()?);
            document.add(spec.team.as_ref(), routing, earlier.as_ref(), ready);
        }
        serde_json::to_vec(&document)
    })
    .await
}

pub async fn prometheus(user: User, Query(query): Query<TargetQuery>) -> Reply {
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    let listings = user.read(|auctioneer| auctioneer.jobs_with_ports(&query));
    let jobs = gather(&user, listings.into_iter().map(|job| (job, ())).collect()).await;
    render(move || {
        let groups = jobs.iter().flat_map(|((Listing { spec, .. }, ()), ready)| {
            ready.iter().flat_map(|one| TargetGroup::of(spec, one, query.port.as_ref()))
        });
        let mut json = serde_json::Serializer::new(Vec::new());
        json.collect_seq(groups).map(|()| json.into_inner())
    })
    .await
}

/// Adds each job's ready instances, a page at a time, so that auctions go on in between.
async fn gather<T>(user: &User, jobs: Vec<(Listing, T)>) -> Vec<((Listing, T), Vec<Endpoint>)> {
    let (mut gathered, mut work) = (Vec::with_capacity(jobs.len()), 0);
    for job in jobs {
        let (mut ready, mut query) = (Vec::new(), PageQuery::default());
        // It fails only for a job that has been removed meanwhile.
        while let Ok(page) = user.read(|auctioneer| auctioneer.discover(Some(&job.0.name), &query))
        {
            work += 1 + page.items.len();
            ready.extend(page.items);
            if work >= MAX_PAGE_ITEMS {
                work = 0;
                tokio::task::yield_now().await;
            }
            let Some(next) = page.next else { break };
            query.after = Some(next);
        }
        gathered.push((job, ready));
    }
    gathered
}

/// Writes a document that may be large, away from the threads that serve. Each route does so for
/// one poller at a time, which bounds the memory.
async fn render(write: impl FnOnce() -> serde_json::Result<Vec<u8>> + Send + 'static) -> Reply {
    let json: Result<_, Problem> = super::on_disk("write the answer", || Ok(write()?)).await;
    Ok(([(CONTENT_TYPE, "application/json")], json?).into_response())
}
