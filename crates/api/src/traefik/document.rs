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
    /// Jobs of one team that define the same service share its requests.
    pub fn add(&mut self, team: Option<&Key>, routing: &Routing, ready: &[Endpoint]) {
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
            let more = ready.iter().filter_map(|one| server(name.protocol, backend, one));
            match servers.as_array_mut() {
                Some(servers) => servers.extend(more),
                None => *servers = more.collect(),
            }
        }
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
