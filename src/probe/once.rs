//! Single requests that are no part of the load: the abort check and webhooks.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, Method};

use super::Trouble;
use super::answer::Judge;
use super::request::Template;
use crate::playbook::{Expect, Secret};
use crate::text::seconds;

/// Honours the proxy variables, and follows no redirect. The error holds no part of the URL.
pub async fn request_once(
    method: Method,
    url: &str,
    headers: &[(HeaderName, Secret)],
    body: Option<String>,
    expect: &Expect,
    timeout: Duration,
) -> Result<(), String> {
    let body = body.map(Bytes::from).unwrap_or_default();
    let template = Template::new(method, url, headers, body).map_err(|error| format!("{error:#}"))?;
    crate::crypto::install();
    let builder =
        || reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never());
    let client = match builder().build() {
        Err(_) if !template.is_https() => builder().tls_backend_preconfigured(super::tls::unused()).build(),
        built => built,
    };
    let judge = Judge::Expecting { expect: expect.clone(), backend_header: None };
    let request = async {
        let response = client?.execute(template.to_reqwest()).await?;
        judge.read(http::Response::<reqwest::Body>::from(response)).await
    };
    match tokio::time::timeout(timeout, request).await {
        Ok(answer) => answer.map(drop).map_err(|trouble: Trouble| trouble.cause),
        Err(_) => Err(format!("no complete answer within {}", seconds(timeout.as_secs_f64()))),
    }
}
