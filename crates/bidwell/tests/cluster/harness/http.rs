//! Plain HTTP, and not the product's client, so that tests can say what that would refuse to.

use std::sync::LazyLock;

use bidwell_api::{Page, Problem};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::waiting::PATIENCE;

/// Keeps no connection, since daemons are killed between calls. Like `curl -k`, it takes any
/// certificate.
static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder()
        .no_proxy()
        .tls_built_in_root_certs(false)
        .danger_accept_invalid_certs(true);
    builder.pool_max_idle_per_host(0).timeout(PATIENCE).build().unwrap()
});

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Api {
    /// With an empty token, requests have no `Authorization` header.
    pub fn new(url: &str, token: &str) -> Self {
        Self { url: url.to_owned(), token: token.to_owned() }
    }

    /// `route` is a method and a path, such as `GET /v1/jobs`.
    pub fn request(&self, route: &str) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        let request = CLIENT.request(method.parse().unwrap(), format!("{}{path}", self.url));
        let request = request.header(CONTENT_TYPE, "application/json");
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    #[track_caller]
    pub fn call(&self, route: &str) -> Reply {
        Reply::to(self.request(route)).unwrap()
    }

    #[track_caller]
    pub fn send(&self, route: &str, body: &Value) -> Reply {
        Reply::to(self.request(route).body(body.to_string())).unwrap()
    }

    /// Follows `next` to the end of a list.
    #[track_caller]
    pub fn pages<T: DeserializeOwned>(&self, path: &str, limit: usize) -> Vec<Vec<T>> {
        let (mut pages, mut after) = (Vec::new(), None::<String>);
        loop {
            let request = self.request(&format!("GET {path}?limit={limit}"));
            let page: Page<T> = Reply::to(request.query(&[("after", after)])).unwrap().json();
            pages.push(page.items);
            after = page.next;
            if after.is_none() {
                return pages;
            }
        }
    }
}

impl Reply {
    pub fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send()?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, body: response.text()? })
    }

    /// The body of a success.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.body);
        self.body
    }

    #[track_caller]
    pub fn json<T: DeserializeOwned>(self) -> T {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// The problem document of a refusal with this status.
    #[track_caller]
    pub fn problem(self, status: u16) -> Problem {
        assert_eq!(self.status, status, "{}", self.body);
        assert_eq!(self.headers[CONTENT_TYPE], "application/problem+json", "{}", self.body);
        let problem: Problem = serde_json::from_str(&self.body).unwrap();
        assert_eq!(problem.status, status);
        problem
    }
}
