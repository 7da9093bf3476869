//! What an operator tells either daemon about TLS.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bidwell_api::client::{Roots, exposure};
use bidwell_core::InvalidValue;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use url::Url;

use super::own::Source;
use super::{Authority, OwnCertificate};
use crate::files::read_text;
use crate::http::is_plain;

// A doc comment here would become the description of any command that has it.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "tls")]
pub struct Settings {
    /// A further name or address for the certificate that the daemon makes itself; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = host_name)]
    pub tls_name: Vec<String>,
    /// Serve this PEM certificate chain instead; it is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Also trust these authorities, for daemons that have a --tls-cert
    #[arg(long, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
}

impl Settings {
    /// The certificate for a listener, or `None` if it speaks plain HTTP. One that the daemon makes
    /// is for this host, `advertise` and `role`.
    pub fn certificate(
        &self,
        listen: SocketAddr,
        advertise: Option<&Url>,
        role: Option<&str>,
        authority: impl FnOnce() -> Result<Arc<Authority>>,
    ) -> Result<Option<OwnCertificate>> {
        if is_plain(listen) {
            ensure!(
                self.tls_cert.is_none(),
                "--tls-cert: {listen} is a loopback address, which is served in plain HTTP; \
                 choose another with --listen"
            );
            return Ok(None);
        }
        let source = match self.tls_cert.clone().zip(self.tls_key.clone()) {
            Some((certificate, key)) => Source::Files { certificate, key },
            None => {
                let host = advertise.and_then(Url::host_str).map(host_name).transpose()?;
                let names = self.tls_name.iter().cloned().chain(host).chain(role.map(Into::into));
                Source::Made { authority: authority()?, names: names.collect() }
            }
        };
        OwnCertificate::new(source).map(Some)
    }
}

/// Reads the file of `--tls-ca`.
pub fn operator_roots(file: Option<&Path>) -> Result<Option<Roots>> {
    let read = |file| Ok(Roots::new(certificates_in(&read_text(file)?)?)?);
    file.map(|file| Result::<_>::context(read(file), "--tls-ca")).transpose()
}

pub(super) fn certificates_in(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .context("the file is not valid PEM")?;
    ensure!(!certificates.is_empty(), "the file holds no certificate in PEM form");
    Ok(certificates)
}

/// Parses the URL of a daemon, to which tokens will be sent.
pub fn daemon_url(text: &str) -> Result<Url, InvalidValue> {
    let is_origin = |url: &Url| ["http", "https"].contains(&url.scheme()) && url.path() == "/";
    let url = text.trim().parse().ok().filter(is_origin);
    let url =
        url.ok_or_else(|| InvalidValue::new(text, "is not a URL such as http://127.0.0.1:7400"))?;
    exposure(&url).map_or(Ok(url), |cause| Err(InvalidValue::new(text, cause)))
}

fn host_name(text: &str) -> Result<String, InvalidValue> {
    let bare = text.trim().trim_matches(['[', ']']).trim_end_matches('.');
    let name = ServerName::try_from(bare).map(|name| name.to_str().into_owned());
    name.map_err(|_| InvalidValue::new(text, "is neither a host name nor an IP address"))
}
