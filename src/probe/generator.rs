//! All that is needed to send one target's request and judge the answer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http_body_util::Full;

use super::answer::{Answer, Judge};
use super::fresh::Fresh;
use super::request::Template;
use super::resolver::Resolver;
use super::reused::Reused;
use super::tls::Secure;
use super::{Relay, Trouble};
use crate::journal::requests::{Blindness, Class};
use crate::journal::{Pace, ProbeSettings, Route, SourcePorts};
use crate::model::{Connections, Time};
use crate::playbook::{Target, Tls};
use crate::text::seconds;

pub(super) const CONTROL_RATE: f64 = 10.0;
/// No longer than the wait for a lost SYN to be sent again, which would hide a short break.
pub(super) const CONTROL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Generator {
    transport: Transport,
    judge: Judge,
    resolver: Resolver,
    rate: f64,
    gap_merge: Duration,
    pub(super) timeout: Duration,
}

enum Transport {
    Fresh(Fresh),
    Reused(Reused),
    Relayed(Template, Arc<dyn Relay>),
}

impl Generator {
    /// Reads the target's secrets and TLS files. The errors hold no secret.
    pub fn new(target: &Target, url: &str, relay: Option<Arc<dyn Relay>>) -> anyhow::Result<Self> {
        let body = target.body.as_ref().map(|body| body.reveal()).transpose().context("body")?;
        let template = Template::new(target.method.clone(), url, &target.headers, body.unwrap_or_default().into())?;
        let resolver = Resolver::new(template.host(), template.port());
        let transport = match (relay, target.connections) {
            (Some(relay), _) => Transport::Relayed(template, relay),
            (None, Connections::Fresh) => {
                let tls = Secure::new(&target.tls, &template)?;
                Transport::Fresh(Fresh::new(template, resolver.clone(), tls)?)
            }
            (None, Connections::Reused) => {
                let tls = Secure::new(&target.tls, &template)?;
                Transport::Reused(Reused::new(template, resolver.clone(), tls, target.pool)?)
            }
        };
        let judge = Judge::Expecting { expect: target.expect.clone(), backend_header: target.backend_header.clone() };
        Ok(Self { transport, judge, resolver, rate: target.rate, gap_merge: target.gap_merge, timeout: target.timeout })
    }

    /// For the control URL, where any HTTP answer shows that this machine's network is up.
    pub fn control(url: &str) -> anyhow::Result<Self> {
        let template = Template::new(http::Method::HEAD, url, &[], Bytes::new())?;
        let resolver = Resolver::new(template.host(), template.port());
        let tls = Secure::new(&Tls::default(), &template)?;
        Ok(Self {
            transport: Transport::Fresh(Fresh::new(template, resolver.clone(), tls)?),
            judge: Judge::AnyAnswer,
            resolver,
            rate: CONTROL_RATE,
            gap_merge: Duration::from_secs(1),
            timeout: CONTROL_TIMEOUT,
        })
    }

    /// This generator's schedule, with its first slot at `origin`.
    pub fn pace(&self, origin: Time) -> Pace {
        Pace { origin, rate: self.rate, gap_merge: self.gap_merge }
    }

    /// How `target` is reached, for the record. `url` must have had its credentials removed.
    pub fn describe(&self, target: &Target, url: String, route: Route) -> ProbeSettings {
        ProbeSettings {
            url,
            method: target.method.to_string(),
            route,
            connections: target.connections,
            source_ports: self.source_ports(),
            timeout_s: self.timeout.as_secs_f64(),
            gap_merge_s: self.gap_merge.as_secs_f64(),
            expect: super::answer::in_words(&target.expect),
        }
    }

    pub fn source_ports(&self) -> SourcePorts {
        match self.transport {
            Transport::Fresh(_) => SourcePorts::InTurn,
            Transport::Reused(_) | Transport::Relayed(..) => SourcePorts::Kernel,
        }
    }

    /// Sends one request, to learn whether the target can be reached at all.
    pub async fn try_once(&self) -> Result<(), Trouble> {
        let request = async {
            match &self.transport {
                // A connection kept from here would be registered with the caller's runtime, not the load's.
                Transport::Reused(reused) => reused.send_and_close(&self.judge).await,
                _ => self.send().await,
            }
        };
        match tokio::time::timeout(self.timeout, request).await {
            Ok(answer) => answer.map(drop),
            Err(_) => Err(self.silence().await),
        }
    }

    /// Has no deadline of its own.
    pub(super) async fn send(&self) -> Answer {
        // Boxed, so that each request takes only the room that its own transport needs.
        match &self.transport {
            Transport::Fresh(fresh) => Box::pin(fresh.send(&self.judge)).await,
            Transport::Reused(reused) => reused.send(&self.judge).await,
            Transport::Relayed(template, relay) => Box::pin(self.send_through(&**relay, template)).await,
        }
    }

    async fn send_through(&self, relay: &dyn Relay, template: &Template) -> Answer {
        match relay.send(template.to_http()).await {
            Ok(response) => self.judge.read(response.map(Full::new)).await,
            Err(failed) => Err(Trouble::unmeasured(Blindness::Relay, failed.0)),
        }
    }

    /// Says whose fault it is that a request ran out of time.
    pub(super) async fn silence(&self) -> Trouble {
        let limit = seconds(self.timeout.as_secs_f64());
        if let Transport::Relayed(_, relay) = &self.transport {
            if tokio::time::timeout(self.timeout, relay.answers()).await != Ok(true) {
                return Trouble::unmeasured(Blindness::Relay, format!("the API server did not answer within {limit}"));
            }
        } else if self.resolver.is_waiting() {
            return Trouble::failed(Class::Dns, format!("the name did not resolve within {limit}"));
        }
        Trouble::failed(Class::Timeout, format!("no complete answer within {limit}"))
    }
}
