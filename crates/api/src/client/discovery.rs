//! Asking where ready instances are.

use bidwell_core::JobName;
use reqwest::Method;

use super::{Client, Error};
use crate::{Endpoint, Page, PageQuery};

impl Client {
    /// Of one job or of all.
    pub async fn discover(
        &self,
        job: Option<&JobName>,
        query: &PageQuery,
    ) -> Result<Page<Endpoint>, Error> {
        let path = job.map_or_else(|| "/v1/discovery".into(), |job| format!("/v1/discovery/{job}"));
        self.json(self.request(Method::GET, &path).query(query)).await
    }
}
