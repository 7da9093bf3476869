//! Joining a cluster, and keeping the cell's certificate fresh.

use std::io;
use std::net::{IpAddr, SocketAddr};

use bidwell_api::client::{Client, Error};
use bidwell_api::joining::CertificateRequest;
use bidwell_api::reports::{Allegiance, Introduction, Join};
use bidwell_core::CellName;
use bidwell_daemon::tls::CellKey;
use tokio::net::{UdpSocket, lookup_host};
use url::{Host, Url};

use crate::cell::Cell;

pub async fn join(
    cell: &Cell,
    mut about: Introduction,
    auctioneer: Client,
) -> Result<Allegiance, Error> {
    fill_in_address(&mut about.url, auctioneer.url()).await.map_err(|error| Error::NoAnswer {
        origin: auctioneer.url().origin().ascii_serialization(),
        cause: error.to_string(),
    })?;
    // The certificate comes first, since the auctioneer calls back before it answers the join.
    certify(cell, &about.profile.name, &auctioneer).await?;
    auctioneer.join(&Join { cell: about, token: cell.token.clone() }).await
}

/// Gets the cell a new key and certificate, if it serves one of the cluster's.
pub async fn certify(cell: &Cell, name: &CellName, auctioneer: &Client) -> Result<(), Error> {
    let Some(server) = &cell.server else { return Ok(()) };
    let key = CellKey::generate();
    let request = CertificateRequest { token: cell.token.clone(), public_key: key.public() };
    let certificate = auctioneer.certify(name, &request).await?;
    tracing::debug!(life = %certificate.life, "got a certificate");
    server.install(key, certificate).map_err(|error| Error::Garbled {
        origin: auctioneer.url().origin().ascii_serialization(),
        cause: format!("the certificate that it gave is unusable: {error}"),
    })
}

/// Replaces `0.0.0.0` or `[::]` with the address from which this host reaches the auctioneer.
async fn fill_in_address(own: &mut Url, auctioneer: &Url) -> io::Result<()> {
    let any: IpAddr = match own.host() {
        Some(Host::Ipv4(address)) if address.is_unspecified() => address.into(),
        Some(Host::Ipv6(address)) if address.is_unspecified() => address.into(),
        _ => return Ok(()),
    };
    let host = auctioneer.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let port = auctioneer.port_or_known_default().unwrap_or_default();
    let mut outcome = Err(io::Error::other(
        "it has no IPv4 address, and the rep listens on no other; use --listen [::]:PORT",
    ));
    for peer in lookup_host((host, port)).await?.filter(|peer| any.is_ipv6() || peer.is_ipv4()) {
        outcome = source_address(any, peer).await;
        if outcome.is_ok() {
            break;
        }
    }
    own.set_ip_host(outcome?).expect("an http URL takes a host");
    Ok(())
}

/// Connecting a UDP socket looks up the route and sends nothing.
async fn source_address(any: IpAddr, peer: SocketAddr) -> io::Result<IpAddr> {
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(peer).await?;
    Ok(socket.local_addr()?.ip().to_canonical())
}
