//! Single requests that are no part of the load: the abort check and webhooks.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, Method};

use super::request::PreparedRequest;
use super::response::ResponseCheck;
use crate::playbook::{Expect, Secret};
use crate::probe::{RequestError, tls};

/// Sends one request. It honours the proxy variables, and follows no redirect.
/// The error holds no part of the URL.
pub async fn request_once(
    method: Method,
    url: &str,
    headers: &[(HeaderName, Secret)],
    body: Option<String>,
    expect: &Expect,
    timeout: Duration,
) -> Result<(), String> {
    let body = body.map(Bytes::from).unwrap_or_default();
    let request = PreparedRequest::new(method, url, headers, body).map_err(|error| format!("{error:#}"))?;
    crate::crypto::install();
    let builder = || {
        reqwest::Client::builder()
            .http1_max_headers(super::MOST_HEADERS)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
    };
    let client = match builder().build() {
        Err(_) if !request.is_https() => builder().tls_backend_preconfigured(tls::unused()).build(),
        built => built,
    };
    let check = ResponseCheck::expecting(expect, None);
    let exchange = async {
        let response = client?.execute(request.to_reqwest()).await?;
        check.read(http::Response::<reqwest::Body>::from(response)).await
    };
    match tokio::time::timeout(timeout, exchange).await {
        Ok(answer) => answer.map(drop).map_err(|error: RequestError| error.cause),
        Err(_) => Err(RequestError::timed_out(timeout).cause),
    }
}
