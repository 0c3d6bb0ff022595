//! Which certificates a target with `tls.ca` or `tls.insecure` accepts.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::errors::objection;

/// The judge of a server's certificate.
#[derive(Debug)]
pub enum Verifier {
    /// It reads no certificate, so even X.509 v1 will do. A signature by anyone's key would prove nothing more.
    Anyone(WebPkiSupportedAlgorithms),
    /// Those that these authorities signed, and the authorities' own.
    SignedBy { authorities: Vec<CertificateDer<'static>>, chains: Arc<WebPkiServerVerifier> },
}

impl Verifier {
    pub fn trusting(authorities: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in &authorities {
            roots.add(certificate.clone())?;
        }
        Ok(Self::SignedBy {
            authorities,
            chains: WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Self::SignedBy { authorities, chains } = self else { return Ok(ServerCertVerified::assertion()) };
        match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // As `openssl req -x509` makes it. Its dates have been checked by the time of this error.
            Err(error)
                if matches!(objection(&error), Some(webpki::Error::CaUsedAsEndEntity))
                    && authorities.contains(certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Anyone(_) => Ok(HandshakeSignatureValid::assertion()),
            Self::SignedBy { chains, .. } => chains.verify_tls12_signature(message, certificate, signature),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Anyone(_) => Ok(HandshakeSignatureValid::assertion()),
            Self::SignedBy { chains, .. } => chains.verify_tls13_signature(message, certificate, signature),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        match self {
            Self::Anyone(algorithms) => algorithms.supported_schemes(),
            Self::SignedBy { chains, .. } => chains.supported_verify_schemes(),
        }
    }
}
