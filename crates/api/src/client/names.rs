//! The names by which daemons know each other in TLS.
//!
//! An address does not say who is there: cells share hosts, and addresses are reused. So a daemon's
//! certificate names its role, under a domain that DNS never serves (RFC 6761). The auctioneer calls
//! a cell by an alias that holds both who must answer and where. Connections and TLS sessions are
//! kept by host name, so neither can pass from one cell to another.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use bidwell_core::CellName;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use ring::digest::{SHA256, digest};
use url::{Host, Url};

use crate::Token;

pub const AUCTIONEER_NAME: &str = "auctioneer.bidwell.invalid";
const CELL_DOMAIN: &str = ".cell.bidwell.invalid";
/// Marks an IPv6 address, whose colons no name may hold.
const IPV6_SUFFIX: &str = ".ip6";

/// The only name in a cell's certificate. It follows from the cell's token, so the certificate is
/// worth nothing once the auctioneer drops that token.
pub fn certified_name(cell: &CellName, token: &Token) -> String {
    format!("{}{CELL_DOMAIN}", enrolment(cell, token))
}

fn enrolment(cell: &CellName, token: &Token) -> String {
    let hash = digest(&SHA256, format!("bidwell cell {cell} {}", token.secret()).as_bytes());
    hex::encode(&hash.as_ref()[..20])
}

/// What an alias says.
#[derive(Debug, PartialEq)]
pub struct Alias {
    pub certified_name: String,
    pub host: String,
}

impl Alias {
    pub(super) fn write(cell: &CellName, token: &Token, host: &Host<&str>) -> String {
        let host = match host {
            Host::Ipv6(address) => format!("{:032x}{IPV6_SUFFIX}", address.to_bits()),
            other => other.to_string(),
        };
        format!("{}.{}{CELL_DOMAIN}", enrolment(cell, token), host.trim_end_matches('.'))
    }

    pub fn read(name: &str) -> Option<Self> {
        let (enrolment, host) = name.strip_suffix(CELL_DOMAIN)?.split_once('.')?;
        let host = match host.strip_suffix(IPV6_SUFFIX).map(|bits| u128::from_str_radix(bits, 16)) {
            Some(Ok(bits)) => Ipv6Addr::from_bits(bits).to_string(),
            _ => host.to_owned(),
        };
        Some(Self { certified_name: format!("{enrolment}{CELL_DOMAIN}"), host })
    }
}

/// Whether traffic to the URL stays on this host.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Finds the host behind an alias, and any other name as usual.
pub(super) struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let host = Alias::read(name.as_str()).map_or(name.as_str().into(), |alias| alias.host);
            // Plain HTTP is allowed to `localhost`, whatever a name server may say of it.
            let is_allowed = |ip: IpAddr| host != "localhost" || ip.is_loopback();
            let found = tokio::net::lookup_host((host.as_str(), 0)).await?;
            let found: Vec<SocketAddr> = found.filter(|found| is_allowed(found.ip())).collect();
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_keeps_any_host_and_one_enrolment() {
        let (cell, token) = ("Web_1.a".parse().unwrap(), Token::new("secret"));
        for (url, host) in [
            ("https://10.0.0.5", "10.0.0.5"),
            ("https://[fd00::1]:1", "fd00::1"),
            ("https://Node-1.example.", "node-1.example"),
        ] {
            let mut url = Url::parse(url).unwrap();
            url.set_host(Some(&Alias::write(&cell, &token, &url.host().unwrap()))).unwrap();
            let wanted = Alias { certified_name: certified_name(&cell, &token), host: host.into() };
            assert_eq!(Alias::read(url.host_str().unwrap()), Some(wanted));
        }
        assert_ne!(certified_name(&cell, &token), certified_name(&cell, &Token::new("later")));
        assert_ne!(certified_name(&cell, &token), certified_name(&"b".parse().unwrap(), &token));
    }
}
