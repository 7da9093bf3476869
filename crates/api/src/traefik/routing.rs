//! One job's routers, services and middlewares, with the defaults that Traefik's providers add.

use std::collections::BTreeMap;
use std::fmt;

use bidwell_core::Key;
use serde_json::{Map, Value};

use super::draft::Draft;
use super::label::{Label, flag};
use super::rule::{Reach, reach};
use super::{Name, Part, Protocol, setting};
use crate::{JobSpec, Problem};

/// They choose among a container's networks, and Bidwell always routes to the cell's address.
const NEEDLESS: [&str; 2] = ["docker.network", "swarm.network"];
/// Answers nothing, and is the usual service of a router that only redirects.
const NO_SERVICE: &str = "noop@internal";

/// Something in Traefik that a job defines or relies on, and that another could disturb.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Name(Name),
    Host(String),
    /// A router that is not confined to named hosts, with all that decides which requests it gets.
    AnyHost(Name, String),
    /// A service that Traefik has from elsewhere, such as `api@internal`.
    ForeignService(String),
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Host(host) => write!(f, "the host {host}"),
            Self::AnyHost(router, _) => router.fmt(f),
            Self::ForeignService(name) => write!(f, "the service `{name}`"),
        }
    }
}

/// How a service reaches the job's instances.
#[derive(Debug)]
pub(super) struct Backend {
    pub port: Key,
    pub is_only_port: bool,
    /// The rest of the tags' `server`: its scheme, or whether it speaks TLS.
    pub server: Value,
}

#[derive(Debug, Default)]
pub struct Routing {
    pub(super) definitions: BTreeMap<Name, Value>,
    pub(super) backends: BTreeMap<Name, Backend>,
    /// With the position of a tag that makes each.
    claims: BTreeMap<Claim, usize>,
}

/// A tag's position, and what is wrong with it.
type Fault = (usize, String);

impl Routing {
    /// `None` if the job is not for Traefik.
    pub fn of(spec: &JobSpec) -> Result<Option<Self>, Problem> {
        Self::read(spec).map_err(|(position, cause)| {
            let key = spec.tags[position].split('=').next().unwrap_or_default();
            Problem::invalid(format!("tags[{position}]"), format!("{key:.200}: {cause}"))
        })
    }

    /// Each with the position of its tag.
    pub fn claims(&self) -> impl Iterator<Item = (&Claim, usize)> {
        self.claims.iter().map(|(claim, position)| (claim, *position))
    }

    pub fn makes(&self, claim: &Claim) -> bool {
        self.claims.contains_key(claim)
    }

    /// `None` if the job only refers to it.
    pub fn definition(&self, name: &Name) -> Option<&Value> {
        self.definitions.get(name)
    }

    fn read(spec: &JobSpec) -> Result<Option<Self>, Fault> {
        let (mut drafts, mut first, mut is_enabled) = (BTreeMap::new(), None, true);
        for (position, tag) in spec.tags.iter().enumerate() {
            let Some(setting) = setting(tag) else { continue };
            let fault = |cause: String| (position, cause);
            let (key, value) =
                setting.split_once('=').ok_or_else(|| fault("lacks `=` and a value".into()))?;
            let (key, value) = (key.trim(), value.trim());
            if NEEDLESS.iter().any(|needless| needless.eq_ignore_ascii_case(key)) {
                continue;
            } else if key.eq_ignore_ascii_case("enable") {
                is_enabled &= flag(value).map_err(fault)?;
            } else {
                let Label { name, path, value } = Label::parse(key, value).map_err(fault)?;
                let draft = drafts.entry(name).or_insert_with(|| Draft::new(position));
                draft.set(&path, value, position).map_err(fault)?;
            }
            first.get_or_insert(position);
        }
        let Some(first) = first.filter(|_| is_enabled) else { return Ok(None) };
        let job = spec.name.as_ref().map_or("", |name| name.as_str());
        let own_name = job.replace(['.', '_'], "-");
        add_defaults(&mut drafts, &own_name, first)?;

        let services: Vec<_> =
            drafts.keys().filter(|name| name.part == Part::Service).cloned().collect();
        let mut routing = Self::default();
        for (name, mut draft) in drafts {
            draft.settle();
            match name.part {
                Part::Router => routing.add_router(&name, &mut draft, &services, &own_name)?,
                Part::Service => routing.add_service(&name, &mut draft, spec)?,
                Part::Middleware => routing.add_middleware(&name, &mut draft)?,
            }
            routing.claims.insert(Claim::Name(name.clone()), draft.first);
            routing.definitions.insert(name, draft.value);
        }
        Ok(Some(routing))
    }

    fn add_router(
        &mut self,
        name: &Name,
        draft: &mut Draft,
        services: &[Name],
        own_name: &str,
    ) -> Result<(), Fault> {
        let protocol = name.protocol;
        if draft.value.get("service").is_none() {
            let own: Vec<_> = services.iter().filter(|one| one.protocol == protocol).collect();
            let [only] = own[..] else {
                return Err((draft.first, format!("{name} must name one of the job's services")));
            };
            draft.value["service"] = only.text.clone().into();
        }
        self.refer(draft, "/service", protocol, Part::Service)?;
        self.refer(draft, "/middlewares", protocol, Part::Middleware)?;
        if protocol == Protocol::Http && draft.value.get("rule").is_none() {
            draft.value["rule"] = format!("Host(`{own_name}`)").into();
        }
        let (router, position) = (&draft.value, draft.position("/rule"));
        let Reach { hosts, is_confined } = match router["rule"].as_str() {
            Some(rule) => reach(rule, protocol, router["ruleSyntax"] == "v2"),
            None if protocol == Protocol::Udp => Ok(Reach::default()),
            None => Err(format!("{name} has no rule")),
        }
        .map_err(|cause| (position, cause))?;
        if !is_confined {
            let scope = ["rule", "entryPoints", "priority"].map(|key| router[key].to_string());
            self.claims.insert(Claim::AnyHost(name.clone(), scope.join(" ")), position);
        }
        self.claims.extend(hosts.into_iter().map(|host| (Claim::Host(host), position)));
        Ok(())
    }

    fn add_service(&mut self, name: &Name, draft: &mut Draft, spec: &JobSpec) -> Result<(), Fault> {
        let position = draft.position("/loadBalancer/server/port");
        let balancer = &mut draft.value["loadBalancer"];
        *balancer = Value::Object(balancer.as_object().cloned().unwrap_or_default());
        let server = balancer.as_object_mut().and_then(|table| table.remove("server"));
        let server = server.unwrap_or_default();
        let port = find_port(spec, server["port"].as_str()).map_err(|cause| (position, cause))?;
        if !matches!(server["scheme"].as_str(), None | Some("http" | "https" | "h2c")) {
            let position = draft.position("/loadBalancer/server/scheme");
            return Err((position, "must be http, https or h2c".into()));
        }
        self.backends.insert(
            name.clone(),
            Backend { port: port.clone(), is_only_port: spec.ports.len() == 1, server },
        );
        Ok(())
    }

    fn add_middleware(&mut self, name: &Name, draft: &mut Draft) -> Result<(), Fault> {
        if draft.value.as_object().map(Map::len) != Some(1) {
            return Err((draft.first, format!("{name} must be of exactly one type")));
        }
        self.refer(draft, "/chain/middlewares", name.protocol, Part::Middleware)?;
        self.refer(draft, "/errors/service", name.protocol, Part::Service)
    }

    /// Claims what the option names, and spells each name as its definition is spelt.
    fn refer(
        &mut self,
        draft: &mut Draft,
        pointer: &str,
        protocol: Protocol,
        part: Part,
    ) -> Result<(), Fault> {
        let position = draft.position(pointer);
        let references = match draft.value.pointer_mut(pointer) {
            Some(Value::Array(list)) => &mut list[..],
            Some(one) => std::slice::from_mut(one),
            None => return Ok(()),
        };
        for reference in references {
            let text = reference.as_str().unwrap_or_default();
            let (own, provider) = text.split_once('@').unwrap_or((text, "http"));
            if provider == "http" {
                let name = Name::new(protocol, part, own).map_err(|cause| (position, cause))?;
                *reference = name.text.clone().into();
                self.claims.entry(Claim::Name(name)).or_insert(position);
            } else if part == Part::Service && text != NO_SERVICE {
                self.claims.insert(Claim::ForeignService(text.into()), position);
            }
        }
        Ok(())
    }
}

/// A job with no router gets one, and a router that names no service gets the job's own.
fn add_defaults(drafts: &mut BTreeMap<Name, Draft>, own: &str, first: usize) -> Result<(), Fault> {
    let own = |protocol, part| Name::new(protocol, part, own).map_err(|cause| (first, cause));
    let is_routed = |name: &Name| name.part == Part::Router || name.protocol != Protocol::Http;
    if !drafts.keys().any(is_routed) {
        drafts.insert(own(Protocol::Http, Part::Router)?, Draft::new(first));
    }
    for protocol in Protocol::ALL {
        let service = own(protocol, Part::Service)?;
        let of =
            |part| drafts.iter().filter(move |(n, _)| (n.protocol, n.part) == (protocol, part));
        let wants_it = |(_, router): (_, &Draft)| {
            let named = router.value["service"].as_str();
            named.is_none_or(|named| named.eq_ignore_ascii_case(&service.text))
        };
        if of(Part::Service).next().is_none() && of(Part::Router).any(wants_it) {
            drafts.insert(service, Draft::new(first));
        }
    }
    Ok(())
}

/// By its name, or by its number on the cell or in the container.
fn find_port<'a>(spec: &'a JobSpec, wanted: Option<&str>) -> Result<&'a Key, String> {
    let names: Vec<_> = spec.ports.keys().map(Key::as_str).collect();
    if names.is_empty() {
        return Err("the job has no port to route to; add ports = { http = \"any\" }".into());
    }
    let names = names.join(", ");
    let Some(wanted) = wanted else {
        return spec.main_port().ok_or_else(|| {
            format!("set the service's loadbalancer.server.port to one of the job's ports: {names}")
        });
    };
    let numbered = wanted.parse::<u16>().ok().and_then(|number| {
        let inside = spec.ports.iter().find(|(_, port)| port.inside() == Some(number));
        inside.or_else(|| spec.ports.iter().find(|(_, port)| port.fixed() == Some(number)))
    });
    let port = spec.ports.get_key_value(wanted).or(numbered).map(|(name, _)| name);
    port.ok_or_else(|| format!("\"{wanted:.40}\" is none of the job's ports: {names}"))
}
