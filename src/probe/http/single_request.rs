//! Single requests that are no part of the load: the abort check, webhooks and Prometheus.

use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, Method};
use http_body_util::{BodyExt, Limited};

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
    let client = client_for(&request);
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

/// Reads answers from one server again and again, over a connection that it keeps. Otherwise it is as [`request_once`].
#[derive(Default)]
pub struct Fetcher(OnceLock<Result<reqwest::Client, RequestError>>);

impl Fetcher {
    pub async fn get(
        &self,
        url: &str,
        headers: &[(HeaderName, Secret)],
        timeout: Duration,
        most_bytes: usize,
    ) -> Result<Bytes, String> {
        let request =
            PreparedRequest::new(Method::GET, url, headers, Bytes::new()).map_err(|error| format!("{error:#}"))?;
        let client = self.0.get_or_init(|| Ok(client_for(&request)?)).as_ref().map_err(|error| error.cause.clone())?;
        let exchange = async {
            let response =
                client.execute(request.to_reqwest()).await.map_err(|error| RequestError::from(error).cause)?;
            if !response.status().is_success() {
                return Err(format!("the answer was {}", response.status()));
            }
            let body = Limited::new(reqwest::Body::from(response), most_bytes).collect().await;
            body.map(|body| body.to_bytes())
                .map_err(|_| format!("the answer broke off, or is over {} MiB", most_bytes >> 20))
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or_else(|_| Err(RequestError::timed_out(timeout).cause))
    }
}

fn client_for(request: &PreparedRequest) -> reqwest::Result<reqwest::Client> {
    crate::crypto::install();
    let builder = || {
        reqwest::Client::builder()
            .http1_max_headers(super::MOST_HEADERS)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
    };
    match builder().build() {
        Err(_) if !request.is_https() => builder().tls_backend_preconfigured(tls::unused()).build(),
        built => built,
    }
}
