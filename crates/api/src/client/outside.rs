//! The ground rules of calls to addresses that users supplied.

use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder};

use crate::JobSpec;

/// A client that reaches only addresses that a job may name, also through names and redirects.
/// It uses no proxy, which would resolve names by itself.
pub fn outside_client(max_redirects: usize) -> ClientBuilder {
    let redirects = Policy::custom(move |attempt| match JobSpec::may_call_url(attempt.url()) {
        _ if attempt.previous().len() > max_redirects => attempt.stop(),
        Ok(()) => attempt.follow(),
        Err(cause) => attempt.error(format!("it redirects to a URL that is refused: {cause}")),
    });
    Client::builder().no_proxy().referer(false).redirect(redirects).dns_resolver(Arc::new(Screened))
}

/// Resolves names only to addresses that a job may name directly.
struct Screened;

impl Resolve for Screened {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = found.filter(|address| JobSpec::may_call(address.ip())).collect();
            if allowed.is_empty() {
                return Err("the name has only addresses that are never called".into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}
