//! Sorts errors into the target's failures and this machine's own.

use std::error::Error;
use std::time::Duration;
use std::{fmt, io};

use rustix::io::Errno;

use super::resolver::Unresolved;
use crate::journal::requests::{Blindness, Class, Outcome};
use crate::text::{clipped, seconds};

/// Why a request did not succeed. The cause holds no URL or header.
#[derive(Debug, Clone, PartialEq)]
pub struct RequestError {
    pub outcome: Outcome,
    pub cause: String,
    /// The status of an answer that failed for it.
    pub status: Option<u16>,
    /// What to change, where the error points at the target's settings.
    pub way_out: Option<&'static str>,
}

impl RequestError {
    pub(super) fn failed(class: Class, cause: impl Into<String>) -> Self {
        Self { outcome: Outcome::Failed(class), cause: cause.into(), status: None, way_out: None }
    }

    pub(super) fn unmeasured(why: Blindness, cause: impl Into<String>) -> Self {
        Self { outcome: Outcome::Unmeasured(why), cause: cause.into(), status: None, way_out: None }
    }

    pub(super) fn timed_out(timeout: Duration) -> Self {
        Self::failed(Class::Timeout, format!("no complete answer within {}", seconds(timeout.as_secs_f64())))
    }

    pub(super) fn status(status: u16, cause: impl Into<String>) -> Self {
        Self { status: Some(status), ..Self::failed(Class::Status, cause) }
    }

    pub(super) fn advising(self, way_out: &'static str) -> Self {
        Self { way_out: Some(way_out), ..self }
    }

    /// The cause, and then the way out if one is known.
    pub fn with_way_out(&self) -> String {
        self.way_out.map_or_else(|| self.cause.clone(), |way_out| format!("{}; {way_out}", self.cause))
    }

    /// The class of the failure; `None` if the error was not the target's.
    pub fn class(&self) -> Option<Class> {
        match self.outcome {
            Outcome::Failed(class) => Some(class),
            _ => None,
        }
    }

    /// Sorts an error; `of_protocol` recognises a protocol's own. The innermost error that is recognised decides,
    /// since the outer ones only name the phase.
    pub(super) fn classify(
        error: &(dyn Error + 'static),
        of_protocol: fn(&(dyn Error + 'static)) -> Option<Class>,
    ) -> Self {
        let chain: Vec<_> = std::iter::successors(Some(error), |error| inner(*error)).collect();
        let outcome =
            chain.iter().rev().find_map(|error| of_protocol(*error).map(Outcome::Failed).or_else(|| recognise(*error)));
        let cause = chain.last().map(ToString::to_string).unwrap_or_default();
        let cause = cause.split(" (os error").next().unwrap_or_default();
        Self {
            outcome: outcome.unwrap_or(Outcome::Failed(Class::Reset)),
            cause: clipped(cause, 300),
            status: None,
            way_out: None,
        }
    }
}

/// The error that this one wraps, which `io::Error::source` would skip.
fn inner<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|wrapped| wrapped as _),
        None => error.source(),
    }
}

fn recognise(error: &(dyn Error + 'static)) -> Option<Outcome> {
    if error.is::<Unresolved>() {
        Some(Outcome::Failed(Class::Dns))
    } else if error.is::<rustls::Error>() {
        Some(Outcome::Failed(Class::Tls))
    } else {
        recognise_io(error.downcast_ref()?)
    }
}

fn recognise_io(error: &io::Error) -> Option<Outcome> {
    use io::ErrorKind as Kind;
    if matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM)) {
        return Some(Outcome::Unmeasured(Blindness::Descriptors));
    }
    let class = match error.kind() {
        Kind::AddrInUse | Kind::AddrNotAvailable => return Some(Outcome::Unmeasured(Blindness::Ports)),
        Kind::ConnectionRefused => Class::Refused,
        Kind::TimedOut => Class::Timeout,
        // Cilium and firewalls deny the connect call itself when a Service has no backend.
        Kind::HostUnreachable | Kind::NetworkUnreachable | Kind::NetworkDown | Kind::PermissionDenied => {
            Class::Unreachable
        }
        // How a protocol's decoder reports broken framing.
        Kind::InvalidData | Kind::InvalidInput => Class::Body,
        _ => return None,
    };
    Some(Outcome::Failed(class))
}

impl From<io::Error> for RequestError {
    fn from(error: io::Error) -> Self {
        Self::classify(&error, |_| None)
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.cause, self.class().map_or("unmeasured", Class::name))?;
        self.way_out.map_or(Ok(()), |way_out| write!(f, "; {way_out}"))
    }
}
