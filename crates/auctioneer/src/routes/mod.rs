//! The HTTP interface.

mod cells;
mod jobs;

use std::sync::Arc;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::routing::{delete, get, post};
use bidwell_api::{Problem, Token};
use bidwell_daemon::http::{self, Bearer, Failure};

use crate::engine::Engine;

pub struct Tokens {
    pub admin: Token,
    pub join: Token,
}

struct Shared {
    engine: Arc<Engine>,
    tokens: Tokens,
}

type App = Arc<Shared>;

pub fn router(engine: Arc<Engine>, tokens: Tokens) -> Router {
    let router = Router::new()
        .route("/v1/jobs", get(jobs::list))
        .route("/v1/jobs/{name}", get(jobs::status).put(jobs::put).delete(jobs::remove))
        .route("/v1/jobs/{name}/instances", get(jobs::instances))
        .route("/v1/jobs/{name}/scale", post(jobs::scale))
        .route("/v1/jobs/{name}/stop", post(jobs::stop))
        .route("/v1/jobs/{name}/start", post(jobs::start))
        .route("/v1/jobs/{name}/restart", post(jobs::restart))
        .route("/v1/jobs/{name}/runs", post(jobs::run_again))
        .route("/v1/instances/{id}/logs", get(jobs::logs))
        .route("/v1/auctions", post(jobs::auction))
        .route("/v1/auctions/stop", post(jobs::stop_auction))
        .route("/v1/cells", get(cells::list).post(cells::join))
        .route("/v1/cells/{name}", delete(cells::remove))
        .route("/v1/cells/{name}/reports", post(cells::report));
    http::finish(router.with_state(Arc::new(Shared { engine, tokens })))
}

/// The engine, for a request with the admin token. Users' handlers have no other way to it.
struct Admin(Arc<Engine>);

impl FromRequestParts<App> for Admin {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Failure> {
        let Bearer(token) = Bearer::from_request_parts(parts, app).await?;
        if token != app.tokens.admin {
            let cause = "the token is wrong: use the one in the auctioneer's admin.token";
            return Err(Problem::unauthorized(cause).into());
        }
        Ok(Self(app.engine.clone()))
    }
}
