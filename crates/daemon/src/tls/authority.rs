//! A certificate authority in a daemon's data folder.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use bidwell_api::client::{CRYPTO, Roots, certified_name};
use bidwell_api::joining::{CellCertificate, CertificateRequest};
use bidwell_api::{Pin, Problem};
use bidwell_core::{CellName, Span};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKeyData, SignatureAlgorithm,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::sign::CertifiedKey;

use crate::files::{read_text, write_durably};
use crate::seed;

const CERTIFICATE_FILE: &str = "ca.crt";
/// The certificate until its key is durable, so that no crash leaves a key without one.
const UNFINISHED_FILE: &str = "ca.crt.new";
const KEY_FILE: &str = "ca.key";
/// Certificates are dated back by this much, for a client whose clock is behind. It covers a clock
/// that is set to the wrong time zone.
const MAX_CLOCK_LAG: Duration = Duration::from_secs(24 * 3600);
const P256_POINT_BYTES: usize = 65;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
}

impl Authority {
    /// Whether the folder holds an authority, or a part of one.
    pub fn is_in(dir: &Path) -> bool {
        dir.join(KEY_FILE).exists() || dir.join(CERTIFICATE_FILE).exists()
    }

    /// Makes one on first use. The caller holds the folder's lock.
    pub fn open(dir: &Path) -> Result<Self> {
        let (certificate_file, key_file) = (dir.join(CERTIFICATE_FILE), dir.join(KEY_FILE));
        let unfinished = dir.join(UNFINISHED_FILE);
        if !Self::is_in(dir) {
            let key = new_key();
            write_durably(&unfinished, authority_params(&key).self_signed(&key)?.pem())?;
            write_durably(&key_file, key.serialize_pem())?;
        }
        let key = KeyPair::from_pem(&read_text(&key_file)?)
            .with_context(|| format!("{} does not hold a key", key_file.display()))?;
        let params = authority_params(&key);
        if !certificate_file.exists() {
            // One made again from the same key would have another pin.
            ensure!(
                unfinished.exists(),
                "{} is missing; put back a copy of it, or delete {KEY_FILE} too for a new \
                 authority, which nobody trusts yet",
                certificate_file.display()
            );
            fs::rename(unfinished, &certificate_file)
                .and_then(|()| File::open(dir)?.sync_all())
                .with_context(|| format!("cannot write {}", certificate_file.display()))?;
        }
        let certificate = CertificateDer::from_pem_slice(read_text(&certificate_file)?.as_bytes())
            .with_context(|| format!("{} holds no certificate", certificate_file.display()))?;
        let authority = Self { issuer: Issuer::new(params, key), certificate };
        ensure!(
            authority.is_whole(),
            "{} was not made by Bidwell from {KEY_FILE}; restore both from a backup, and give \
             certificates of your own with --tls-cert",
            certificate_file.display()
        );
        Ok(authority)
    }

    pub fn pin(&self) -> Pin {
        Pin::of(&self.certificate)
    }

    pub fn roots(&self) -> Result<Roots> {
        Ok(Roots::new(vec![self.certificate.clone()])?)
    }

    /// The certificate names no address, so no client takes the cell for any other server.
    pub fn certify_cell(
        &self,
        cell: &CellName,
        request: &CertificateRequest,
        life: Span,
    ) -> Result<CellCertificate, Problem> {
        if request.public_key.len() != P256_POINT_BYTES {
            return Err(Problem::invalid("public_key", "is not an uncompressed point of P-256"));
        }
        let names = vec![certified_name(cell, &request.token)];
        let der = self.sign(names, &P256(&request.public_key), SystemTime::now(), life.into());
        Ok(CellCertificate { der: der.map_err(Problem::unavailable)?.to_vec(), life })
    }

    /// A new key for the daemon itself. The chain holds the authority, for clients with only a pin.
    pub(super) fn certify_self(
        &self,
        names: Vec<String>,
        now: SystemTime,
        life: Duration,
    ) -> Result<CertifiedKey> {
        let key = new_key();
        let chain = vec![self.sign(names, &key, now, life)?, self.certificate.clone()];
        Ok(CertifiedKey::from_der(chain, key.into(), &CRYPTO)?)
    }

    fn sign(
        &self,
        names: Vec<String>,
        key: &impl PublicKeyData,
        now: SystemTime,
        life: Duration,
    ) -> Result<CertificateDer<'static>, rcgen::Error> {
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name = named("Bidwell daemon".into());
        // The default follows from the key, and would repeat when a certificate is renewed.
        params.serial_number = Some(seed().to_be_bytes().to_vec().into());
        (params.not_before, params.not_after) = ((now - MAX_CLOCK_LAG).into(), (now + life).into());
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.issuer)?.into())
    }

    /// Whether what the key signs is valid under the certificate.
    fn is_whole(&self) -> bool {
        let name = "check.invalid";
        let check = || -> Result<()> {
            let signed = self.certify_self(vec![name.into()], SystemTime::now(), MAX_CLOCK_LAG)?;
            Ok(self.roots()?.verify((signed.end_entity_cert()?, &[]), name, UnixTime::now())?)
        };
        check().is_ok()
    }
}

/// P-256 is the cheapest kind to check that every client takes, browsers included.
pub(super) fn new_key() -> KeyPair {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).expect("Linux supplies random bytes")
}

/// They follow from the key alone. The authority keeps rcgen's dates, 1975 to 4096: every token
/// pins it, so it must outlive them all, whatever the clock said when it was made.
fn authority_params(key: &KeyPair) -> CertificateParams {
    let mut params = CertificateParams::default();
    let id: String = params.key_identifier(key)[..8].iter().map(|b| format!("{b:02x}")).collect();
    params.distinguished_name = named(format!("Bidwell authority {id}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn named(common_name: String) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::CommonName, common_name);
    name
}

struct P256<'a>(&'a [u8]);

impl PublicKeyData for P256<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ECDSA_P256_SHA256
    }
}
