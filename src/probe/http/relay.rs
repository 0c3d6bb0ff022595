//! Requests that reach the target through something else, such as a proxy.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::Full;
use url::Url;

use super::Http;
use crate::journal::requests::Blindness;
use crate::playbook;
use crate::probe::RequestError;
use crate::probe::protocol::Answer;
use crate::probe::transport::{Prepared, Transport};
use crate::text::seconds;

/// The relay itself failed, for this reason, so the request says nothing about the target.
#[derive(Debug, Clone)]
pub struct RelayFailed(pub String);

/// Something that passes requests on to a target.
pub trait Relay: Send + Sync {
    /// What it is, as the subject of a sentence: `the proxy`.
    fn name(&self) -> &str;

    /// Passes on a request, whose URI is the target's full URL, and reads no more of the answer's
    /// body than just past `MOST_BODY_BYTES`. The caller sets the deadline.
    fn send(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Bytes>, RelayFailed>>;

    /// Whether the relay itself answers. It is asked after a timeout, to tell whose silence that was.
    fn answers(&self) -> BoxFuture<'_, bool>;
}

/// One target's request, sent through a relay.
pub struct Relayed {
    http: Http,
    relay: Arc<dyn Relay>,
}

impl Relayed {
    pub fn transport(settings: &playbook::Http, url: &Url, relay: Arc<dyn Relay>) -> anyhow::Result<Prepared> {
        let http = Http::new(settings, url.as_str())?;
        Ok((http.describe(), Box::new(Self { http, relay })))
    }
}

impl Transport for Relayed {
    fn send(&self) -> BoxFuture<'_, Answer> {
        Box::pin(async {
            match self.relay.send(self.http.request.to_http()).await {
                Ok(response) => self.http.check.read(response.map(Full::new)).await,
                Err(failed) => Err(RequestError::unmeasured(Blindness::Relay, failed.0)),
            }
        })
    }

    fn send_and_close(&self) -> BoxFuture<'_, Answer> {
        self.send()
    }

    /// The silence is the target's only if the relay itself answers.
    fn explain_timeout(&self, timeout: Duration) -> BoxFuture<'_, RequestError> {
        Box::pin(async move {
            if tokio::time::timeout(timeout, self.relay.answers()).await == Ok(true) {
                return RequestError::timed_out(timeout);
            }
            let cause = format!("{} did not answer within {}", self.relay.name(), seconds(timeout.as_secs_f64()));
            RequestError::unmeasured(Blindness::Relay, cause)
        })
    }
}
