//! What Traefik's HTTP provider reads.

use std::collections::BTreeMap;

use bidwell_core::Key;
use serde::Serialize;
use serde_json::{Value, json};

use super::routing::Backend;
use super::{Name, Protocol, Routing};
use crate::Endpoint;

/// Holds no empty section, since Traefik refuses one.
#[derive(Debug, Default, Serialize)]
pub struct Document {
    #[serde(flatten)]
    sections: BTreeMap<&'static str, Value>,
    #[serde(skip)]
    owners: BTreeMap<Name, Option<Key>>,
}

impl Document {
    /// Jobs of one team that define the same service share its requests. `earlier` is the routing of
    /// the version that an update is leaving.
    pub fn add(
        &mut self,
        team: Option<&Key>,
        routing: &Routing,
        earlier: Option<&Routing>,
        ready: &[Endpoint],
    ) {
        for (name, definition) in &routing.definitions {
            if self.owners.entry(name.clone()).or_insert_with(|| team.cloned()).as_ref() != team {
                continue;
            }
            let section = self.sections.entry(name.protocol.word()).or_default();
            let place = &mut section[name.part.word()][&name.text];
            if place.is_null() {
                place.clone_from(definition);
            }
            let Some(backend) = routing.backends.get(name) else { continue };
            let servers = &mut place["loadBalancer"]["servers"];
            // An update may rename the port, which its old instances still have under the old name.
            let old = earlier.and_then(|earlier| earlier.backend_for(name));
            let more = ready.iter().filter_map(|one| {
                server(name.protocol, backend, one).or_else(|| server(name.protocol, old?, one))
            });
            match servers.as_array_mut() {
                Some(servers) => servers.extend(more),
                None => *servers = more.collect(),
            }
        }
    }
}

impl Routing {
    /// That of the service, or else the only one, which was renamed too.
    fn backend_for(&self, service: &Name) -> Option<&Backend> {
        let only = self.backends.values().next().filter(|_| self.backends.len() == 1);
        self.backends.get(service).or(only)
    }
}

fn server(protocol: Protocol, backend: &Backend, instance: &Endpoint) -> Option<Value> {
    // While an update renames a job's only port, the old instances have it under the old name.
    let only = instance.ports.values().next().filter(|_| instance.ports.len() == 1);
    let only = only.filter(|_| backend.is_only_port);
    let address = format!("{}:{}", instance.host, instance.ports.get(&backend.port).or(only)?);
    Some(match protocol {
        Protocol::Http => {
            let scheme = backend.server["scheme"].as_str().unwrap_or("http");
            json!({"url": format!("{scheme}://{address}")})
        }
        _ if backend.server["tls"] == true => json!({"address": address, "tls": true}),
        _ => json!({"address": address}),
    })
}
