//! Says why a handshake failed, and what to change.

use std::io;

use rustls::{AlertDescription, CertificateError, Error, InvalidMessage};

use crate::probe::RequestError;

const GIVE_CA: &str = "give its authority as `tls.ca` (--ca), or set `tls.insecure` (--insecure)";

pub fn of_handshake(error: io::Error) -> RequestError {
    let known = error.get_ref().and_then(|inner| inner.downcast_ref()).and_then(explain);
    let error = RequestError::from(error);
    match known {
        Some((cause, way_out)) => {
            RequestError { cause: cause.map_or(error.cause, str::to_owned), ..error }.advising(way_out)
        }
        None => error,
    }
}

/// What the certificate's reader objects to, where rustls has no word for it.
pub fn objection(error: &Error) -> Option<&webpki::Error> {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return None };
    other.0.downcast_ref()
}

/// Plainer words for the cause if it needs them, and the way out.
fn explain(error: &Error) -> Option<(Option<&'static str>, &'static str)> {
    use CertificateError::{NotValidForName, NotValidForNameContext, UnknownIssuer};
    Some(match (error, objection(error)) {
        (_, Some(webpki::Error::CaUsedAsEndEntity)) => (
            Some("the server's certificate is an authority's own, as a self-signed one often is"),
            "give that very certificate as `tls.ca` (--ca), or set `tls.insecure` (--insecure)",
        ),
        (_, Some(webpki::Error::UnsupportedCertVersion)) => (
            Some("the server's certificate is X.509 v1, which cannot be verified"),
            "issue it again with a subjectAltName, or set `tls.insecure` (--insecure)",
        ),
        (Error::InvalidCertificate(UnknownIssuer), _) => (None, GIVE_CA),
        (Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }), _) => (
            None,
            "set `tls.server_name` (--server-name) to a name in its subjectAltName, or with none there, `tls.insecure` \
             (--insecure)",
        ),
        (Error::InvalidMessage(InvalidMessage::InvalidContentType), _) => {
            (Some("the server does not speak TLS"), "use http:// or grpc://, with no `scheme` or `tls`")
        }
        (Error::AlertReceived(AlertDescription::NoApplicationProtocol), _) => (
            Some("the server does not offer this protocol over TLS"),
            "it may speak only HTTP/1.1 (`protocol: http`), or only HTTP/2 (`protocol: http2` or `grpc`)",
        ),
        _ => return None,
    })
}
