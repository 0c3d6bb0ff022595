//! All that is needed to send one target's request and check the answer. It is where a protocol is chosen.

use std::sync::Arc;
use std::time::Duration;

use super::direct::Direct;
use super::http::{Http, Relayed};
use super::protocol::{Answer, Description, Protocol};
use super::{Relay, RequestError};
use crate::journal::{Pace, ProbeSettings, Route, SourcePorts};
use crate::model::Time;
use crate::playbook::{self, Target, Tls};

pub(super) const CONTROL_RATE: f64 = 10.0;
/// No longer than the wait for a lost SYN to be sent again, which would hide a short break.
pub(super) const CONTROL_TIMEOUT: Duration = Duration::from_secs(1);

/// Sends one target's requests.
pub struct Generator {
    transport: Transport,
    description: Description,
    rate: f64,
    gap_merge: Duration,
    pub(super) timeout: Duration,
}

/// How the requests travel. It is an enum, since a trait object would allocate for every request.
enum Transport {
    Http(Box<Direct<Http>>),
    Relayed(Box<Relayed>),
}

impl Generator {
    /// Reads the target's secrets and TLS files. The errors hold no secret.
    pub fn new(target: &Target, url: &str, relay: Option<Arc<dyn Relay>>) -> anyhow::Result<Self> {
        let (description, transport) = match (&target.protocol, relay) {
            (playbook::Protocol::Http(settings), None) => {
                let http = Http::new(settings, url)?.over(target.connections)?;
                (http.describe(), Transport::Http(Box::new(Direct::new(http, target)?)))
            }
            (playbook::Protocol::Http(settings), Some(relay)) => {
                let http = Http::new(settings, url)?;
                (http.describe(), Transport::Relayed(Box::new(Relayed { http, relay })))
            }
        };
        Ok(Self { transport, description, rate: target.rate, gap_merge: target.gap_merge, timeout: target.timeout })
    }

    /// The generator for the control URL, where any HTTP answer shows that this machine's network is up.
    pub fn control(url: &str) -> anyhow::Result<Self> {
        let http = Http::any_answer(url)?;
        Ok(Self {
            description: http.describe(),
            transport: Transport::Http(Box::new(Direct::fresh(http, &Tls::default())?)),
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
            url_digest: None,
            url,
            method: self.description.method.clone(),
            route,
            connections: target.connections,
            sampling: Some(target.sampling()),
            source_ports: match &self.transport {
                Transport::Http(direct) => direct.source_ports(),
                Transport::Relayed(_) => SourcePorts::Kernel,
            },
            timeout_s: self.timeout.as_secs_f64(),
            gap_merge_s: self.gap_merge.as_secs_f64(),
            expect: self.description.expect.clone(),
            expectation: self.description.expectation.clone(),
        }
    }

    /// Sends one request, to learn whether the target can be reached at all.
    pub async fn try_once(&self) -> Result<(), RequestError> {
        let request = async {
            match &self.transport {
                // A connection kept from here would be registered with the caller's runtime, not the load's.
                Transport::Http(direct) => direct.send_and_close().await,
                Transport::Relayed(relayed) => relayed.send().await,
            }
        };
        match tokio::time::timeout(self.timeout, request).await {
            Ok(answer) => answer.map(drop),
            Err(_) => Err(self.explain_timeout().await),
        }
    }

    /// Sends one request of the load, with no deadline of its own.
    pub(super) async fn send(&self) -> Answer {
        match &self.transport {
            Transport::Http(direct) => direct.send().await,
            // Boxed, so that each request takes only the room that its own transport needs.
            Transport::Relayed(relayed) => Box::pin(relayed.send()).await,
        }
    }

    /// How many requests were sent again since this was last asked.
    pub(super) fn take_resent(&self) -> u64 {
        match &self.transport {
            Transport::Http(direct) => direct.take_resent(),
            Transport::Relayed(_) => 0,
        }
    }

    /// Says whose fault it is that a request ran out of time.
    pub(super) async fn explain_timeout(&self) -> RequestError {
        match &self.transport {
            Transport::Http(direct) => direct.explain_timeout(self.timeout),
            Transport::Relayed(relayed) => relayed.explain_timeout(self.timeout).await,
        }
    }
}
