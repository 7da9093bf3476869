//! Calls about teams and the queue.

use bidwell_core::Key;
use reqwest::Method;
use serde::de::IgnoredAny;

use super::{Client, Error};
use crate::{Page, PageQuery, Queued, Team, TeamPage, TeamStatus};

impl Client {
    pub async fn set_team(&self, name: &Key, team: &Team) -> Result<TeamStatus, Error> {
        self.json(self.with_body(Method::PUT, &format!("/v1/teams/{name}"), team)).await
    }

    pub async fn remove_team(&self, name: &Key) -> Result<(), Error> {
        let request = self.request(Method::DELETE, &format!("/v1/teams/{name}"));
        self.json(request).await.map(|IgnoredAny| ())
    }

    pub async fn team(&self, name: &Key) -> Result<TeamStatus, Error> {
        self.json(self.request(Method::GET, &format!("/v1/teams/{name}"))).await
    }

    pub async fn teams(&self, query: &PageQuery) -> Result<TeamPage, Error> {
        self.json(self.request(Method::GET, "/v1/teams").query(query)).await
    }

    pub async fn queue(&self, query: &PageQuery) -> Result<Page<Queued>, Error> {
        self.json(self.request(Method::GET, "/v1/queue").query(query)).await
    }
}
