//! A target's TLS settings, read from its files.

mod errors;
mod stream;
mod verifiers;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytes;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Host;

use self::stream::Secured;
use self::verifiers::Verifier;
use super::RequestError;
use crate::playbook::Tls;

/// What a protocol asks of a TLS handshake.
#[derive(Clone)]
pub struct Handshake {
    /// The protocol's name, to negotiate.
    pub alpn: Option<&'static [u8]>,
    /// The name that the request is addressed to, for when the host is a bare address.
    pub addressed_to: Option<String>,
}

/// Secures one target's streams.
pub struct TlsClient {
    connector: TlsConnector,
    name: ServerName<'static>,
}

impl TlsClient {
    pub fn new(tls: &Tls, host: &Host, handshake: Handshake) -> anyhow::Result<Self> {
        let connector = Arc::new(config(tls, handshake.alpn)?).into();
        Ok(Self { connector, name: server_name(tls, host, handshake.addressed_to)? })
    }

    pub async fn secure(&self, stream: TcpStream) -> Result<Secured, RequestError> {
        self.connector.connect(self.name.clone(), stream).await.map(Secured).map_err(errors::of_handshake)
    }
}

fn config(tls: &Tls, alpn: Option<&[u8]>) -> anyhow::Result<ClientConfig> {
    let builder = builder();
    let algorithms = builder.crypto_provider().signature_verification_algorithms;
    let builder = if tls.insecure {
        builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier::Anyone(algorithms)))
    } else if let Some(path) = &tls.ca {
        let verifier = Verifier::trusting(certificates(path)?, builder.crypto_provider().clone())
            .with_context(|| format!("{} holds a broken certificate", path.display()))?;
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    } else {
        builder.with_platform_verifier().context("cannot load this machine's CA certificates; name a CA file")?
    };
    let mut config = match &tls.identity {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => builder
            .with_client_auth_cert(certificates(certificate)?, private_key(key)?)
            .with_context(|| format!("cannot use the key {} with {}", key.display(), certificate.display()))?,
    };
    config.alpn_protocols = Vec::from_iter(alpn.map(<[u8]>::to_vec));
    Ok(config)
}

#[allow(deprecated, reason = "the provider is the one that `crypto` chooses for the whole process")]
fn builder() -> rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier> {
    crate::crypto::install();
    ClientConfig::builder()
}

/// A configuration that trusts nobody, for a client without TLS, which must work on a machine with no CA certificates.
pub fn unused() -> ClientConfig {
    builder().with_root_certificates(RootCertStore::empty()).with_no_client_auth()
}

/// The name that the server is asked for and must prove.
fn server_name(tls: &Tls, host: &Host, addressed_to: Option<String>) -> anyhow::Result<ServerName<'static>> {
    let dns_name = |name: String| ServerName::try_from(name).ok().filter(|name| matches!(name, ServerName::DnsName(_)));
    if let Some(name) = &tls.server_name {
        return dns_name(name.clone()).with_context(|| format!("the TLS server name {name:?} is not a DNS name"));
    }
    let overridden = addressed_to.and_then(dns_name);
    match host.clone() {
        Host::Domain(name) => dns_name(name).context("the URL's host cannot be a TLS server name; set one"),
        Host::Ipv4(address) => Ok(overridden.unwrap_or(address.into())),
        Host::Ipv6(address) => Ok(overridden.unwrap_or(address.into())),
    }
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    parsed.ok().filter(|all| !all.is_empty()).with_context(|| format!("{} holds no PEM certificate", path.display()))
}

fn private_key(path: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    // The parser's own errors quote the file.
    PrivateKeyDer::from_pem_slice(&read(path)?)
        .map_err(|_| anyhow!("{} holds no unencrypted PEM private key", path.display()))
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    const MOST_BYTES: u64 = 4 << 20;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| DecodeReaderBytes::new(file).take(MOST_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "{} is over {} MiB", path.display(), MOST_BYTES >> 20);
    // Joined files keep a byte order mark before each part, whose certificate the parser would skip.
    Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', "").into_bytes())
}
