//! The certificates that a daemon makes, reads and serves.

mod authority;
mod cell;
mod own;
mod settings;

use std::sync::{Arc, LazyLock};

use bidwell_api::client::CRYPTO;
use rustls::ServerConfig;
use rustls::server::{NoServerSessionStorage, ProducesTickets, ResolvesServerCert};

pub use self::authority::Authority;
pub use self::cell::{CellKey, CellServer};
pub use self::own::{OwnCertificate, host_addresses};
pub use self::settings::{Settings, daemon_url, operator_roots};

/// Chooses a listener's certificate for each handshake.
pub trait Certificates: ResolvesServerCert {
    /// A client said that the certificate is out of date by its clock.
    fn on_expired(&self) {}
}

/// Clients keep the sessions, so a server spends no memory on them.
static TICKETS: LazyLock<Arc<dyn ProducesTickets>> =
    LazyLock::new(|| rustls::crypto::ring::Ticketer::new().expect("Linux supplies random bytes"));

pub(crate) fn server_config(certificates: Arc<dyn Certificates>) -> ServerConfig {
    let mut config = ServerConfig::builder_with_provider(CRYPTO.clone())
        .with_safe_default_protocol_versions()
        .expect("ring has cipher suites for each version")
        .with_no_client_auth()
        .with_cert_resolver(certificates);
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.ticketer = TICKETS.clone();
    // Each connection spends one ticket and earns the next.
    config.send_tls13_tickets = 1;
    config
}
