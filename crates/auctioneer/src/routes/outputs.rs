//! Routes for tasks' outputs, which stay on their cells.

use axum::body::Body;
use axum::extract::{FromRequest, Request, State};
use axum::response::Response;
use bidwell_api::client::Archive;
use bidwell_api::{InstanceId, OutputGroups};
use bidwell_core::CellName;
use bidwell_daemon::http::{Batch, Bearer, Failure, Json, Path, Query, outputs_reply};

use super::{App, NoQuery, User};

pub async fn fetch(
    user: User,
    _: Query<NoQuery>,
    Path(id): Path<InstanceId>,
) -> Result<Response, Failure> {
    let (cell, group) = user.read(|auctioneer| auctioneer.locate_outputs(user.rights(), id))?;
    let archive = user.app.engine.reps.outputs(&cell, id, &group).await?;
    let left_out = archive.left_out.clone();
    let chunks = futures::stream::try_unfold(archive, async |mut archive: Archive| {
        archive.chunk().await.map(|chunk| Some((chunk?, archive)))
    });
    Ok(outputs_reply(&left_out, Body::from_stream(chunks)))
}

pub async fn unneeded(
    State(app): State<App>,
    Bearer(token): Bearer,
    Path(name): Path<CellName>,
    request: Request,
) -> Result<Json<OutputGroups>, Failure> {
    app.engine.read(|auctioneer| auctioneer.authenticate_cell(&name, &token))?;
    let Batch(OutputGroups { mut items }) = Batch::from_request(request, &()).await?;
    items.retain(|group| !app.engine.read(|auctioneer| auctioneer.needs_outputs(group)));
    Ok(Json(OutputGroups { items }))
}
