//! Changes the probes' places during a run: for a pod that needs the room, and after a node that has gone.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use super::RecordSink;
use super::deployment::State;
use crate::journal::{ProbeNews, Record};
use crate::k8s::client::watch::{Seen, Start, watch};
use crate::k8s::client::{ApiError, Collection, nodes};
use crate::k8s::objects::{Pod, Resource};
use crate::model::Mode;
use crate::plan::places;

const ROOM_CHECKS_APART: Duration = Duration::from_secs(2);
const NODE_CHECKS_APART: Duration = Duration::from_secs(5);

/// It never returns.
pub async fn tend(state: &State, sink: RecordSink) {
    let crowded = Notify::new();
    let notice = async {
        let pending = Collection::new(Resource::Pods).with_fields("status.phase=Pending");
        let see = |seen: Seen<Pod>| match seen {
            Seen::Changed(pod) if lacks_a_slot(&pod) => crowded.notify_one(),
            Seen::Listed(pods) if pods.iter().any(lacks_a_slot) => crowded.notify_one(),
            _ => {}
        };
        watch(&state.cluster, &pending, Start::WithListing, see).await.log("giving up on the pending pods");
    };
    let make_room = async {
        loop {
            crowded.notified().await;
            if let Err(error) = leave_full_nodes(state, &sink).await {
                error.log("looking for full nodes again");
                crowded.notify_one();
            }
            sleep(ROOM_CHECKS_APART).await;
        }
    };
    // A drill's places are those of its plan. A watch may outlast every node that it began with.
    let follow_nodes = async {
        if state.mode != Mode::Watch {
            return;
        }
        loop {
            sleep(NODE_CHECKS_APART).await;
            replace_gone_nodes(state, &sink).await.unwrap_or_else(|error| error.log("looking for gone nodes again"));
        }
    };
    let ((), (), ()) = tokio::join!(notice, make_room, follow_nodes);
}

/// A probe asks for no CPU or memory, so all that it can take from a pod is its place in a node's count.
fn lacks_a_slot(pod: &Pod) -> bool {
    !pod.metadata.is_probes() && pod.unschedulable().is_some_and(|why| why.message.contains("Too many pods"))
}

async fn leave_full_nodes(state: &State, sink: &RecordSink) -> Result<(), ApiError> {
    let known = state.places.lock().clone();
    for (index, place) in known.into_iter().enumerate().filter_map(|(index, place)| Some((index, place?))) {
        let Some(node) = nodes::find(&state.cluster, &place.node).await? else { continue };
        let pods: Vec<Pod> = nodes::pods_on(&place.node).list(&state.cluster).await?;
        let count = pods.iter().filter(|pod| !pod.is_finished()).count();
        if !node.spec.unschedulable && places::free_slots(&node, count) == 0 {
            state.places.lock()[index] = None;
            sink(Record::Probe { place: index, news: ProbeNews::GaveWay });
        }
    }
    state.place().await
}

async fn replace_gone_nodes(state: &State, sink: &RecordSink) -> Result<(), ApiError> {
    let unreachable = std::mem::take(&mut *state.unreachable.lock());
    for index in unreachable {
        let Some(old) = state.places.lock()[index].clone() else { continue };
        if nodes::find(&state.cluster, &old.node).await?.is_some() {
            continue;
        }
        let all = nodes::list(&state.cluster).await?;
        let taken: BTreeSet<_> = state.places.lock().iter().flatten().map(|place| place.node.clone()).collect();
        let Some(new) = places::successor(&state.wanted, &all, &taken, &old) else { continue };
        state.places.lock()[index] = Some(new.clone());
        if let Err(error) = state.place().await {
            state.places.lock()[index] = Some(old);
            return Err(error);
        }
        sink(Record::Probe { place: index, news: ProbeNews::Moved { to: new } });
    }
    Ok(())
}
