//! The rep's endpoints. One router serves any number of cells: each listener tags its requests.

use std::sync::Arc;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use bidwell_api::calls::{AskBid, AskStopBid, Call, Item, Release, Reply, Reserve, Run, Stop};
use bidwell_api::reports::SimulatedInstances;
use bidwell_api::{AskUsage, InstanceId, LOG_START_HEADER, LogQuery, Measurements, Problem};
use bidwell_control::rep::{Operation, Overview, Rep};
use bidwell_daemon::http::{self, Batch, Bearer, Failure, Json, Path, Query};
use bidwell_supervisor::LogChunk;

use crate::cell::Cell;

pub fn router() -> Router {
    let routes = Router::new()
        .route(AskBid::PATH, post(call::<AskBid>))
        .route(Reserve::PATH, post(call::<Reserve>))
        .route(Release::PATH, post(call::<Release>))
        .route(Run::PATH, post(call::<Run>))
        .route(AskStopBid::PATH, post(call::<AskStopBid>))
        .route(Stop::PATH, post(call::<Stop>))
        .route("/v1/usage", post(usage))
        .route("/v1/state", get(state))
        .route("/v1/instances/{id}/logs", get(logs))
        .route("/v1/instances/{id}/exec", get(exec))
        .route("/v1/simulated-instances", get(simulated_instances).put(replace_instances))
        .route("/v1/reset", post(reset));
    http::finish(routes)
}

/// The cell that was called, once the caller has shown its token.
struct Called(Arc<Cell>);

impl FromRequestParts<()> for Called {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, (): &()) -> Result<Self, Failure> {
        let Bearer(token) = Bearer::from_request_parts(parts, &()).await?;
        let cell = parts.extensions.remove::<Arc<Cell>>().filter(|cell| cell.token == token);
        let wrong = "the token is wrong: this rep's is in `cell.token` in its data folder";
        cell.map(Self).ok_or_else(|| Problem::unauthorized(wrong).into())
    }
}

async fn call<T: Operation>(
    Called(cell): Called,
    Batch(call): Batch<Call<T>>,
) -> Result<Json<Reply<T::Accepted>>, Failure> {
    Ok(Json(cell.answer(|rep, now| rep.call(call, now))?))
}

async fn state(Called(cell): Called) -> Json<Overview> {
    Json(cell.step(Rep::overview))
}

async fn usage(
    Called(cell): Called,
    Json(ask): Json<AskUsage>,
) -> Result<Json<Measurements>, Failure> {
    Ok(Json(crate::usage::measure(cell, ask).await?))
}

async fn logs(
    Called(cell): Called,
    Path(id): Path<InstanceId>,
    Query(query): Query<LogQuery>,
) -> Result<impl IntoResponse, Failure> {
    let is_known = cell.step(|rep, _| rep.knows(id));
    let read = move || cell.processes.as_ref().map_or(Ok(None), |real| real.read_log(id, query));
    let chunk = tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| Err(error.into()));
    let chunk = chunk.map_err(|error| Problem::unavailable(format!("{error:#}")))?;
    let LogChunk { start, bytes } = chunk
        .or(is_known.then(LogChunk::default))
        .ok_or_else(|| Problem::not_found(format!("this cell has no logs of the instance {id}")))?;
    let content = [(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((content, [(LOG_START_HEADER, start.to_string())], bytes))
}

async fn exec(
    Called(cell): Called,
    Path(id): Path<InstanceId>,
    socket: http::WebSocket,
) -> Result<impl IntoResponse, Failure> {
    Ok(crate::exec::open(cell, id, socket).await?)
}

async fn simulated_instances(Called(cell): Called) -> Result<Json<SimulatedInstances>, Failure> {
    Ok(Json(cell.step(Rep::simulated_instances)?))
}

async fn replace_instances(
    Called(cell): Called,
    body: Result<Batch<SimulatedInstances>, Failure>,
) -> Result<Json<SimulatedInstances>, Failure> {
    cell.step(|rep, now| {
        // A real rep refuses the route, whatever the body holds.
        rep.require_simulated()?;
        rep.replace_instances(body?.0.items, now)?;
        Ok(Json(rep.simulated_instances(now)?))
    })
}

async fn reset(Called(cell): Called) -> Result<Json<Overview>, Failure> {
    cell.step(|rep, now| {
        rep.replace_instances(Vec::new(), now)?;
        Ok(Json(rep.overview(now)))
    })
}
