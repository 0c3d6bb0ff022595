//! Watches: the history from a version on, as it grows.

use std::future::pending;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, timeout_at};

use crate::call::Call;
use crate::selector::selects;
use crate::server::ApiServer;
use crate::store::Revision;

const EXPIRED: &str = "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"code\":410,\"reason\":\"Expired\"}}\n";
const DEFAULT_TIMEOUT_S: u64 = 1800;

/// What befalls the watches that are open at one moment.
#[derive(Debug, Clone, Copy)]
pub enum Interruption {
    /// The connection breaks.
    Cut,
    /// The connection stays open, and nothing more comes.
    Silence,
}

struct Watch {
    server: ApiServer,
    call: Call,
    /// The last version that it has dealt with.
    version: usize,
    /// How many interruptions came before it opened.
    earlier_interruptions: usize,
    written: Receiver<()>,
    deadline: Instant,
    is_over: bool,
}

/// The body of a watch's answer.
pub fn open(server: &ApiServer, call: Call) -> impl Stream<Item = io::Result<Bytes>> + use<> {
    let mut state = server.state();
    let seconds = call.parameter("timeoutSeconds").parse().unwrap_or(DEFAULT_TIMEOUT_S);
    let watch = Watch {
        server: server.clone(),
        version: call.parameter("resourceVersion").parse().unwrap_or(state.store.version()),
        earlier_interruptions: state.interruptions.len(),
        written: state.store.subscribe(&call.key.resource),
        deadline: Instant::now() + Duration::from_secs(seconds),
        is_over: false,
        call,
    };
    stream::unfold(watch, |mut watch| async move { watch.next().await.map(|lines| (lines, watch)) })
}

impl Watch {
    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        while !self.is_over {
            let interruption = self.server.state().interruptions.get(self.earlier_interruptions).copied();
            match interruption {
                Some(Interruption::Cut) => return Some(Err(io::ErrorKind::ConnectionReset.into())),
                Some(Interruption::Silence) => pending().await,
                None => {}
            }
            let lines = self.catch_up();
            if !lines.is_empty() {
                return Some(Ok(lines.into()));
            }
            self.is_over = timeout_at(self.deadline, self.written.changed()).await.is_err();
        }
        None
    }

    /// The events that it has not yet sent.
    fn catch_up(&mut self) -> String {
        let state = self.server.state();
        if self.version < state.store.oldest_version {
            self.is_over = true;
            return EXPIRED.to_owned();
        }
        let lines = state.store.since(self.version).iter().filter_map(|revision| self.event(revision)).collect();
        self.version = state.store.version();
        lines
    }

    /// An object that enters or leaves the selection is added or deleted, as far as the watch can tell.
    fn event(&self, revision: &Revision) -> Option<String> {
        if revision.after.key.resource != self.call.key.resource {
            return None;
        }
        let was_selected = revision.before.as_ref().is_some_and(|before| selects(&self.call, before));
        let is_selected = !revision.is_deletion && selects(&self.call, &revision.after);
        let kind = match (was_selected, is_selected) {
            (false, false) => return None,
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
        };
        Some(format!("{{\"type\":\"{kind}\",\"object\":{}}}\n", revision.after.json))
    }
}
