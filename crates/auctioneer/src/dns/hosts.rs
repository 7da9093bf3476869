//! The addresses of cells, which advertise either one of them or a host name.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::net::lookup_host;
use tokio::time::{Instant, timeout};

/// How long a host name's addresses are used before it is looked up again.
const FRESH_FOR: Duration = Duration::from_secs(30);
/// Well within the time for which a resolver waits.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(1);
/// Twice the cells of the largest cluster. Past it, all are looked up anew.
const MAX_HOST_NAMES: usize = 40_000;

type Addresses = Option<Arc<[IpAddr]>>;

struct Entry {
    began: Instant,
    lookup: Shared<BoxFuture<'static, Addresses>>,
    /// Stands in while the lookup is under way, and if it fails.
    earlier: Addresses,
}

#[derive(Default)]
pub struct Hosts(Mutex<HashMap<String, Entry>>);

/// `host` is as in a URL, where an IPv6 address has brackets.
pub fn literal(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

impl Hosts {
    /// `None` if it is a name that cannot be resolved.
    pub async fn addresses(&self, host: &str) -> Addresses {
        if let Some(address) = literal(host) {
            return Some([address].into());
        }
        let lookup = {
            let mut entries = self.0.lock().expect("a panic ends the process");
            if entries.len() >= MAX_HOST_NAMES {
                entries.clear();
            }
            let entry = entries.entry(host.into()).or_insert_with(|| Entry::begin(host, None));
            let life = if entry.known().is_some() { FRESH_FOR } else { LOOKUP_PATIENCE };
            if entry.lookup.peek().is_some() && entry.began.elapsed() > life {
                *entry = Entry::begin(host, entry.known());
            }
            match entry.known() {
                Some(known) => return Some(known),
                None => entry.lookup.clone(),
            }
        };
        timeout(LOOKUP_PATIENCE, lookup).await.ok()?
    }
}

impl Entry {
    fn begin(host: &str, earlier: Addresses) -> Self {
        let host = host.to_owned();
        let lookup = async move {
            let found = lookup_host((host, 0)).await.ok()?;
            Some(found.map(|address| address.ip()).collect())
        };
        let lookup = lookup.boxed().shared();
        tokio::spawn(lookup.clone());
        Self { began: Instant::now(), lookup, earlier }
    }

    fn known(&self) -> Addresses {
        self.lookup.peek().cloned().flatten().or_else(|| self.earlier.clone())
    }
}
