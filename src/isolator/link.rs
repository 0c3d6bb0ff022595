//! The runner's end of one isolator's stream.

use std::any::Any;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};

use super::wire::{Answer, Order, Terms, Wire};
use super::{START_LIMIT, TERM};
use crate::k8s::client::attach::{self, Attached};
use crate::k8s::client::{ApiError, Cluster, Collection, SHORT_RETRY, isolators, retry};
use crate::k8s::objects::{Event, Pod, Resource, isolator_name};
use crate::pods::startup::{self, StartDelay};
use crate::pods::template::CONTAINER;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// What opens a stream to a pod.
pub trait Attacher: Send + Sync {
    fn attach<'a>(&'a self, cluster: &'a Cluster, pod: &'a Pod) -> BoxFuture<'a, Result<Attached, ApiError>>;
}

pub struct ThroughApiServer;

impl Attacher for ThroughApiServer {
    fn attach<'a>(&'a self, cluster: &'a Cluster, pod: &'a Pod) -> BoxFuture<'a, Result<Attached, ApiError>> {
        Box::pin(attach::attach(cluster, &pod.metadata, CONTAINER))
    }
}

/// A hold on one node's isolator. Dropping it ends the isolation.
pub struct Link {
    pub node: String,
    /// The packets for the node's pods that its kernel had dropped at its last answer.
    pub dropped: u64,
    wire: Wire,
    _carrier: Box<dyn Any + Send>,
}

impl Link {
    /// How long an isolator has to answer. With the pause between renewals, it is within one [`TERM`].
    const PATIENCE: Duration = Duration::from_secs(TERM.as_secs() - 3);
    pub const RENEW_EVERY: Duration = Duration::from_secs(2);

    /// Waits until a node's isolator runs, or is known not to.
    pub async fn await_pod(cluster: &Cluster, namespace: &str, node: &str) -> Result<Pod> {
        let began = Instant::now();
        loop {
            let pod = retry(SHORT_RETRY, || isolators::pods(cluster, namespace, node)).await?.pop();
            match &pod {
                Some(pod) if pod.is_finished() => bail!(startup::early_exit(pod)),
                Some(pod) if pod.status.phase == "Running" => return Ok(pod.clone()),
                Some(_) | None => {}
            }
            let name = pod.as_ref().map_or_else(|| isolator_name(node), |pod| pod.metadata.name.clone());
            let events = Collection::new(Resource::Events).in_namespace(namespace);
            // They only explain, so none is as good as an error.
            let events: Vec<Event> =
                events.with_fields(format!("involvedObject.name={name}")).list(cluster).await.unwrap_or_default();
            let StartDelay { why, patience } = startup::start_delay(pod.as_ref(), &events);
            if began.elapsed() >= patience.min(START_LIMIT) {
                bail!(why);
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Has a running isolator set its rules up. Nothing is dropped yet.
    pub async fn open(Attached { stdin, stdout, carrier }: Attached, node: &str, terms: Terms) -> Result<Self> {
        let mut link = Self { node: node.to_owned(), dropped: 0, wire: Wire::new(stdout, stdin), _carrier: carrier };
        link.ask(&Order::Prepare(terms)).await?;
        Ok(link)
    }

    /// Cuts the node off for one more [`TERM`].
    pub async fn renew(&mut self) -> Result<()> {
        self.ask(&Order::Renew).await
    }

    /// Ends the isolation. It succeeds only if that had held until now.
    pub async fn release(&mut self) -> Result<()> {
        self.ask(&Order::Release).await
    }

    async fn ask(&mut self, order: &Order) -> Result<()> {
        let exchange = async {
            self.wire.send(order).await?;
            self.wire.receive().await
        };
        match timeout(Self::PATIENCE, exchange).await.ok().context("its pod did not answer")?? {
            Answer::Done { dropped } => self.dropped = dropped,
            Answer::Failed { why } => bail!(crate::text::clipped(&why, 500)),
        }
        Ok(())
    }
}
