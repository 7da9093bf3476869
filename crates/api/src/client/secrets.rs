//! Calls that manage secrets.

use bidwell_core::Key;
use reqwest::Method;
use serde_json::json;

use super::{Client, Error};
use crate::{Page, Secret, SecretChanged, SecretQuery, SecretStatus};

impl Client {
    /// Without a team, a token that has just one means that one.
    pub async fn set_secret(
        &self,
        team: Option<&Key>,
        name: &Key,
        value: &Secret,
    ) -> Result<SecretChanged, Error> {
        let (path, body) = (format!("/v1/secrets/{name}"), json!({"value": value}));
        self.json(self.with_body(Method::PUT, &path, &body).query(&[("team", team)])).await
    }

    pub async fn remove_secret(
        &self,
        team: Option<&Key>,
        name: &Key,
    ) -> Result<SecretChanged, Error> {
        let request = self.request(Method::DELETE, &format!("/v1/secrets/{name}"));
        self.json(request.query(&[("team", team)])).await
    }

    pub async fn secrets(&self, query: &SecretQuery) -> Result<Page<SecretStatus>, Error> {
        self.json(self.request(Method::GET, "/v1/secrets").query(query)).await
    }
}
