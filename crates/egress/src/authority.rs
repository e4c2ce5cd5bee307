//! The run's own certificate authority, and the caller's, which vouch for the real hosts.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use provebox_core::Inspection;
use provebox_core::hosts::Name;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
    SanType,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::sync::OnceCell;

use crate::trust;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Under a wildcard a command can ask for names without end.
const KEPT_CERTIFICATES: usize = 256;

/// Both ends of the TLS that one run's proxy opens. No key ever leaves it.
pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    servers: Mutex<BTreeMap<Name, ServerConfig>>,
    /// The caller's certificates that were read at the start.
    roots: Vec<CertificateDer<'static>>,
    client: OnceCell<ClientConfig>,
}

impl Authority {
    /// Makes one that is good only for the hosts of `inspection`, and writes the files by which the
    /// command trusts it.
    pub(crate) fn new(inspection: &Inspection) -> Result<Self, String> {
        let failed = |error: rcgen::Error| format!("cannot make a certificate: {error}");
        let mut params = params("provebox, for one run");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.name_constraints = Some(constraints(inspection));
        let key = key().map_err(failed)?;
        let issuer = CertifiedIssuer::self_signed(params, key).map_err(failed)?;
        let roots = trust::read_files(&inspection.roots)?;
        trust::write(&inspection.directory, issuer.der(), &roots)?;
        Ok(Authority { issuer, servers: Mutex::default(), roots, client: OnceCell::new() })
    }

    /// For answering the command as the host `name`.
    pub(crate) fn server(&self, name: &Name) -> io::Result<ServerConfig> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(config) = servers.get(name) {
            return Ok(config.clone());
        }
        let mut params = params("provebox, for one host");
        params.subject_alt_names = vec![match name {
            Name::Domain(domain) => SanType::DnsName(domain.as_str().try_into().map_err(other)?),
            Name::Address(address) => SanType::IpAddress(*address),
        }];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python refuses a certificate without it, since 3.13.
        params.use_authority_key_identifier_extension = true;
        let key = key().map_err(other)?;
        let chain = vec![params.signed_by(&key, &self.issuer).map_err(other)?.into()];
        let config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .map_err(other)?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .map_err(other)?;
        if servers.len() >= KEPT_CERTIFICATES {
            servers.clear();
        }
        Ok(servers.entry(name.clone()).or_insert(config).clone())
    }

    /// For connecting to the real hosts. The caller's directories are read only now, since that is slow.
    pub(crate) async fn client(&self, inspection: &Inspection) -> io::Result<ClientConfig> {
        let make = async || {
            let places = inspection.roots.clone();
            let more =
                tokio::task::spawn_blocking(move || trust::read_directories(&places)).await?;
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(self.roots.iter().cloned().chain(more));
            let builder = ClientConfig::builder_with_provider(cryptography());
            let builder = builder.with_safe_default_protocol_versions().map_err(other)?;
            Ok(builder.with_root_certificates(store).with_no_client_auth())
        };
        self.client.get_or_try_init(make).await.cloned()
    }
}

/// The algorithms of all TLS here. They are passed each time, since rustls's default is the process's.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is small and quick to build"
)]
pub fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// On P-256, since rcgen's own choice of curve takes as long as half of a start.
fn key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn params(subject: &str) -> CertificateParams {
    let (mut params, now) = (CertificateParams::default(), SystemTime::now());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    // A container's clock may be behind, and Apple refuses much more than a year.
    (params.not_before, params.not_after) = ((now - DAY).into(), (now + 365 * DAY).into());
    params
}

/// A kind of name that a constraint does not mention is not constrained, so both always are.
fn constraints(inspection: &Inspection) -> NameConstraints {
    let names = inspection.names();
    let range =
        |address, bits| GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, bits));
    let subtree = |name: &&Name| match name {
        Name::Domain(domain) => GeneralSubtree::DnsName(domain.clone()),
        Name::Address(address) => range(*address, if address.is_ipv4() { 32 } else { 128 }),
    };
    let (mut permitted_subtrees, mut excluded_subtrees) =
        (Vec::from_iter(names.iter().map(subtree)), vec![]);
    if names.iter().all(|name| matches!(name, Name::Address(_))) {
        permitted_subtrees.push(GeneralSubtree::DnsName("invalid".into()));
    }
    if names.iter().all(|name| matches!(name, Name::Domain(_))) {
        excluded_subtrees =
            vec![range(Ipv4Addr::UNSPECIFIED.into(), 0), range(Ipv6Addr::UNSPECIFIED.into(), 0)];
    }
    NameConstraints { permitted_subtrees, excluded_subtrees }
}

fn other(error: impl fmt::Display) -> io::Error {
    io::Error::other(error.to_string())
}
