//! A job's `traefik.*` tags, which mean what they do to Traefik's Nomad and Swarm providers.

mod document;
mod draft;
mod label;
mod options;
mod routing;
mod rule;

use std::fmt;

pub use self::document::Document;
pub use self::options::{Type, options};
pub use self::routing::{Claim, Routing};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Http,
    Tcp,
    Udp,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Http, Self::Tcp, Self::Udp];

    pub fn word(self) -> &'static str {
        ["http", "tcp", "udp"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Router,
    Service,
    Middleware,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Router, Self::Service, Self::Middleware];

    pub fn word(self) -> &'static str {
        ["routers", "services", "middlewares"][self as usize]
    }
}

/// A router, service or middleware. All jobs' names lie in one space.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub protocol: Protocol,
    pub part: Part,
    /// In lower case, since tags know no other.
    text: String,
}

impl Name {
    fn new(protocol: Protocol, part: Part, text: &str) -> Result<Self, String> {
        if !label::is_key(text) {
            return Err(format!("\"{text:.40}\" is not a name of letters, digits, `-` and `_`"));
        }
        Ok(Self { protocol, part, text: text.to_ascii_lowercase() })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let part = self.part.word().trim_end_matches('s');
        write!(f, "the {} {part} `{}`", self.protocol.word(), self.text)
    }
}

/// What follows `traefik.`, if the tag is Traefik's.
pub(crate) fn setting(tag: &str) -> Option<&str> {
    let (prefix, rest) = tag.trim_start().split_once('.')?;
    prefix.eq_ignore_ascii_case("traefik").then_some(rest)
}

/// The tag with `mask` for its value if it sets up a middleware, which may hold credentials.
pub(crate) fn masked(tag: &str, mask: &str) -> String {
    let part = setting(tag).and_then(|setting| setting.split('.').nth(1));
    let is_open = part.is_none_or(|part| !part.eq_ignore_ascii_case(Part::Middleware.word()));
    match tag.split_once('=') {
        Some((key, _)) if !is_open => format!("{key}={mask}"),
        _ => tag.to_owned(),
    }
}
