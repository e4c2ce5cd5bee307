//! Files of trusted certificates: reading the caller's, and writing the command's.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use provebox_core::Roots;
use provebox_core::text::word;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use yasna::models::ObjectIdentifier;
use yasna::{DERWriter, Tag};

use crate::address::{AUTHORITY, BUNDLE, JAVA_STORE};

/// Where Debian and Alpine, Fedora, SUSE and macOS keep all their roots in one file.
const SYSTEM_FILES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

type Certificates = Vec<CertificateDer<'static>>;

/// The certificates in the caller's files. Nothing else of a file is taken: it may hold a key too.
pub(crate) fn read_files(roots: &Roots) -> Result<Certificates, String> {
    let system = || SYSTEM_FILES.iter().map(Path::new).find(|file| file.is_file());
    let mut files = Vec::from_iter(roots.file.as_deref().or_else(system));
    for (_, file) in &roots.more {
        files.extend((!files.contains(&&**file)).then_some(&**file));
    }
    let mut all = Vec::new();
    for file in files {
        let failed = |error: &dyn std::fmt::Display| {
            format!("cannot read the certificates in {}: {error}; correct that file", word(file))
        };
        let bytes = fs::read(file).map_err(|error| failed(&error))?;
        let (text, earlier) = (encoding_rs::UTF_8.decode(&bytes).0, all.len());
        for certificate in CertificateDer::pem_slice_iter(text.as_bytes()) {
            all.push(certificate.map_err(|_| failed(&"it is not PEM"))?);
        }
        if all.len() == earlier && !text.trim().is_empty() {
            return Err(failed(&"it has no BEGIN CERTIFICATE line, as `openssl x509` writes one"));
        }
    }
    Ok(all)
}

/// Those in the caller's directories, or else in the system's store. One that cannot be read vouches
/// for no host, which a request then reports.
pub(crate) fn read_directories(roots: &Roots) -> Certificates {
    if roots.file.is_none() && roots.directories.is_empty() {
        return rustls_native_certs::load_native_certs().certs;
    }
    let mut all = Vec::new();
    for dir in roots.directories.iter().filter_map(|dir| dir.canonicalize().ok()) {
        // The directory is guarded, but not what a link in it leads to.
        let is_safe = |file: &PathBuf| {
            file.starts_with(&dir) || !roots.writable.iter().any(|grant| file.starts_with(grant))
        };
        let files = fs::read_dir(&dir).into_iter().flatten().flatten();
        let files = BTreeSet::from_iter(files.filter_map(|it| it.path().canonicalize().ok()));
        for file in files.into_iter().filter(|file| file.is_file() && is_safe(file)) {
            all.extend(rustls_native_certs::load_certs_from_paths(Some(&file), None).certs);
        }
    }
    all
}

/// Writes the command's files in `dir`. Most clients take one in the place of their own roots, so those
/// have the caller's too.
pub(crate) fn write(
    dir: &Path,
    authority: &CertificateDer<'static>,
    roots: &Certificates,
) -> Result<(), String> {
    let all = || [authority].into_iter().chain(roots);
    let files = [(AUTHORITY, pem([authority])), (BUNDLE, pem(all())), (JAVA_STORE, pkcs12(all()))];
    files.into_iter().try_for_each(|(name, content)| {
        fs::write(dir.join(name), content)
            .map_err(|error| format!("cannot write {}: {error}", word(dir.join(name))))
    })
}

fn pem<'a>(certificates: impl IntoIterator<Item = &'a CertificateDer<'static>>) -> Vec<u8> {
    let mut text = Vec::new();
    for certificate in certificates {
        text.extend(b"-----BEGIN CERTIFICATE-----\n");
        for line in STANDARD.encode(certificate).as_bytes().chunks(64) {
            text.extend(line);
            text.push(b'\n');
        }
        text.extend(b"-----END CERTIFICATE-----\n");
    }
    text
}

/// A PKCS #12 store (RFC 7292) with no password, whose certificates the JVM takes for trusted ones.
fn pkcs12<'a>(certificates: impl Iterator<Item = &'a CertificateDer<'static>>) -> Vec<u8> {
    const DATA: &[u64] = &[1, 2, 840, 113549, 1, 7, 1];
    const CERTIFICATE_BAG: &[u64] = &[1, 2, 840, 113549, 1, 12, 10, 1, 3];
    const X509: &[u64] = &[1, 2, 840, 113549, 1, 9, 22, 1];
    const JAVA_TRUSTS: &[u64] = &[2, 16, 840, 1, 113894, 746875, 1, 1];
    const FOR_ANYTHING: &[u64] = &[2, 5, 29, 37, 0];
    let oid = |to: DERWriter<'_>, id| to.write_oid(&ObjectIdentifier::from_slice(id));
    let typed = |to: DERWriter<'_>, kind, content: &[u8]| {
        to.write_sequence(|to| {
            oid(to.next(), kind);
            to.next().write_tagged(Tag::context(0), |to| to.write_bytes(content));
        });
    };
    let attributes = yasna::construct_der(|to| {
        to.write_set(|to| {
            to.next().write_sequence(|to| {
                oid(to.next(), JAVA_TRUSTS);
                to.next().write_set(|to| oid(to.next(), FOR_ANYTHING));
            });
        });
    });
    let bag = |to: DERWriter<'_>, certificate: &[u8]| {
        to.write_sequence(|to| {
            oid(to.next(), CERTIFICATE_BAG);
            to.next().write_tagged(Tag::context(0), |to| typed(to, X509, certificate));
            to.next().write_der(&attributes);
        });
    };
    let bags = yasna::construct_der(|to| {
        to.write_sequence(|to| certificates.for_each(|it| bag(to.next(), it)))
    });
    let safe = yasna::construct_der(|to| to.write_sequence(|to| typed(to.next(), DATA, &bags)));
    yasna::construct_der(|to| {
        to.write_sequence(|to| {
            to.next().write_u8(3);
            typed(to.next(), DATA, &safe);
        });
    })
}
