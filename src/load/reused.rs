//! A fixed set of kept-alive connections, used in turn.
//!
//! One shared pool would put a low rate on a single connection, and so on a single pod. Each
//! connection therefore has a client to itself, which carries one request at a time.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;

use super::answer::{Answer, Judge};
use super::request::Template;
use super::resolver::Resolver;
use super::tls::Secure;

const SPARE_IDLE: Duration = Duration::from_secs(1);

pub struct Reused {
    template: Template,
    lanes: Vec<Client>,
    /// Indexes into `lanes`, the longest idle first.
    idle: Mutex<VecDeque<usize>>,
    /// For when every lane is busy: waiting for one would close the loop.
    spare: Client,
    /// Keeps no connection.
    forgetful: Client,
}

/// Hands a lane back, also when its request is dropped at the deadline.
struct Borrowed<'a> {
    idle: &'a Mutex<VecDeque<usize>>,
    lane: usize,
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.idle.lock().push_back(self.lane);
    }
}

impl Reused {
    pub fn new(
        template: Template,
        resolver: &Resolver,
        tls: Option<Secure>,
        connections: usize,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let mut template = template.with_host_header()?;
        // reqwest takes the server name from the URL. The resolver still gives the real host's address.
        if let Some(Secure { name: ServerName::DnsName(name), .. }) = &tls {
            template.url.set_host(Some(name.as_ref()))?;
            anyhow::ensure!(template.url.domain().is_some(), "the TLS server name is not a DNS name");
        }
        let config = tls.map_or_else(super::tls::unused, |tls| tls.config);
        // The timeout here only bounds a connect that outlives its request.
        let builder = || client(config.clone()).dns_resolver(resolver.clone()).connect_timeout(timeout * 4);
        let lane = |_| builder().pool_max_idle_per_host(1).pool_idle_timeout(None).build();
        Ok(Self {
            template,
            lanes: (0..connections).map(lane).collect::<Result<_, _>>()?,
            idle: Mutex::new((0..connections).collect()),
            spare: builder().pool_idle_timeout(SPARE_IDLE).build()?,
            forgetful: builder().pool_max_idle_per_host(0).build()?,
        })
    }

    pub async fn send(&self, judge: &Judge) -> Answer {
        let lane = self.idle.lock().pop_front();
        let borrowed = lane.map(|lane| Borrowed { idle: &self.idle, lane });
        let client = borrowed.as_ref().map_or(&self.spare, |borrowed| &self.lanes[borrowed.lane]);
        self.send_by(client, judge).await
    }

    pub async fn send_and_close(&self, judge: &Judge) -> Answer {
        self.send_by(&self.forgetful, judge).await
    }

    async fn send_by(&self, client: &Client, judge: &Judge) -> Answer {
        let response = client.execute(self.template.to_reqwest()).await?;
        judge.read(http::Response::<reqwest::Body>::from(response)).await
    }
}

/// A client that does nothing behind our back: no retry, redirect, proxy or kernel timer.
pub fn client(tls: ClientConfig) -> ClientBuilder {
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .http1_only()
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .tcp_keepalive(None);
    #[cfg(target_os = "linux")]
    let builder = builder.tcp_user_timeout(None);
    builder
}
