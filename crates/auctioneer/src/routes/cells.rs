//! Routes for cells: their own, and operators'.

use axum::extract::{FromRequest, Request, State};
use bidwell_api::reports::{Allegiance, Join, Receipt, Report};
use bidwell_api::{BuiltIn, CellStatus, Page, PageQuery, Problem};
use bidwell_control::auctioneer::Auctioneer;
use bidwell_core::CellName;
use bidwell_daemon::http::{Batch, Bearer, Failure, Json, Path, Query};
use serde::Serialize;

use super::{App, NoQuery, User};
use crate::keyring;

#[derive(Serialize)]
pub struct Removed {
    removed: CellName,
}

pub async fn list(
    user: User,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<CellStatus>>, Failure> {
    Ok(Json(user.read(|auctioneer| auctioneer.list_cells(&query))?))
}

pub async fn remove(
    user: User,
    _: Query<NoQuery>,
    Path(name): Path<CellName>,
) -> Result<Json<Removed>, Failure> {
    user.ask(|auctioneer, request, by, now| auctioneer.remove_cell(request, by, &name, now))
        .await?;
    Ok(Json(Removed { removed: name }))
}

pub async fn join(
    State(app): State<App>,
    Bearer(token): Bearer,
    request: Request,
) -> Result<Json<Allegiance>, Failure> {
    let body = Json::<Join>::from_request(request, &()).await;
    // A cell that has joined needs only its own token, so it outlasts a replaced join token.
    let is_member = body.as_ref().is_ok_and(|Json(Join { cell, token })| {
        app.engine
            .read(|auctioneer| auctioneer.authenticate_cell(&cell.profile.name, token).is_ok())
    });
    if !is_member && !app.keyring.is(BuiltIn::Join, &keyring::hash(&token)) {
        let cause = "the join token is wrong: use the one in the auctioneer's join.token";
        return Err(Problem::unauthorized(cause).into());
    }
    let Json(join) = body?;
    app.engine.read(|auctioneer| auctioneer.may_join(&join))?;
    app.engine.reps.call_back(&join).await?;
    app.engine.ask(|auctioneer, request, now| auctioneer.join(request, join, now)).await?;
    Ok(Json(app.engine.read(Auctioneer::allegiance)))
}

pub async fn report(
    State(app): State<App>,
    Bearer(token): Bearer,
    Path(name): Path<CellName>,
    request: Request,
) -> Result<Json<Receipt>, Failure> {
    app.engine.read(|auctioneer| auctioneer.authenticate_cell(&name, &token))?;
    let Batch(report) = Batch::<Report>::from_request(request, &()).await?;
    Ok(Json(app.engine.update(|auctioneer, now| {
        // The name may have passed to another cell while the body was read.
        match auctioneer.authenticate_cell(&name, &token) {
            Ok(()) => {
                let (receipt, is_news) = auctioneer.report(&name, report, now);
                (Ok(receipt), is_news)
            }
            Err(problem) => (Err(problem), false),
        }
    })?))
}
