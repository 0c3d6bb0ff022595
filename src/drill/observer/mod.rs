//! Watches the targets' endpoints and pods, the nodes and events, and records them as they arrive.

mod picture;
mod states;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::picture::Picture;
use super::recorder::Recorder;
use crate::journal::Record;
use crate::k8s::client::nodes::{self, Heartbeat};
use crate::k8s::client::watch::{Seen, Start, watch};
use crate::k8s::client::{Cluster, workloads};
use crate::k8s::objects::{AUTOSCALER_STATUS, SERVICE_NAME_LABEL};
use crate::plan;
use crate::plan::aim::Aim;

const TICK: Duration = Duration::from_millis(200);
/// After a longer pause of this process, events were stamped late.
const STALL: Duration = Duration::from_secs(1);

pub struct Observer {
    cluster: Cluster,
    recorder: Recorder,
    picture: Arc<Mutex<Picture>>,
    watches: Mutex<JoinSet<()>>,
    heartbeats: Mutex<BTreeSet<String>>,
}

impl Observer {
    pub fn start(cluster: &Cluster, aims: &[Option<Aim>], recorder: &Recorder) -> Self {
        let picture = Arc::new(Mutex::new(Picture::new(aims, recorder.clone())));
        let (watches, heartbeats) = Default::default();
        let observer = Self { cluster: cluster.clone(), recorder: recorder.clone(), picture, watches, heartbeats };
        observer.follow("/api/v1/nodes".into(), ("", String::new()), Start::WithListing, Picture::see_nodes);

        let mut namespaces = BTreeSet::new();
        for (place, (_, aim)) in plan::watched(aims).enumerate() {
            observer.follow_service(place, aim);
            namespaces.insert(&aim.service.metadata.namespace);
        }
        let events = |namespace: &str| format!("/api/v1/namespaces/{namespace}/events");
        for namespace in &namespaces {
            observer.follow(events(namespace), ("", String::new()), Start::FromNow, Picture::hear);
        }
        if namespaces.iter().all(|&namespace| namespace != "kube-system") {
            let autoscaler = ("fieldSelector", format!("involvedObject.name={AUTOSCALER_STATUS}"));
            observer.follow(events("kube-system"), autoscaler, Start::FromNow, Picture::hear);
        }
        observer.watches.lock().spawn(tick(observer.picture.clone(), recorder.clone()));
        observer
    }

    fn follow_service(&self, place: usize, aim: &Aim) {
        let (namespace, name) = (&aim.service.metadata.namespace, &aim.service.metadata.name);
        let named = |name: &str| ("fieldSelector", format!("metadata.name={name}"));
        let slices = format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices");
        let owned = ("labelSelector", format!("{SERVICE_NAME_LABEL}={name}"));
        self.follow(slices, owned, Start::WithListing, move |picture, seen| picture.see_slices(place, seen));
        let Some(selector) = aim.service.selector() else { return };

        let core = |resource| format!("/api/v1/namespaces/{namespace}/{resource}");
        let selected = ("labelSelector", selector.to_string());
        self.follow(core("pods"), selected, Start::WithListing, move |picture, seen| picture.see_pods(place, seen));
        self.follow(core("endpoints"), named(name), Start::WithListing, move |picture, seen| {
            picture.see_legacy(place, seen)
        });
        for (which, workload) in aim.workloads.iter().enumerate().filter(|_| aim.accounted_for) {
            let path = workloads::collection(workloads::resource_of(workload), namespace);
            let see = move |picture: &mut Picture, seen| picture.see_workload(place, which, seen);
            self.follow(path, named(&workload.metadata.name), Start::WithListing, see);
        }
    }

    /// Records a node's heartbeats from now on.
    pub fn follow_heartbeat(&self, node: &str) {
        if !self.heartbeats.lock().insert(node.to_owned()) {
            return;
        }
        let (recorder, name) = (self.recorder.clone(), node.to_owned());
        let beat = move |heartbeat: &Heartbeat, age| {
            recorder.record(Record::Heartbeat {
                node: name.clone(),
                lease_s: heartbeat.spec.lease_duration_seconds,
                age,
            });
        };
        let see = move |_: &mut Picture, seen: Seen<Heartbeat>| match seen {
            // Only here is the node's clock set against ours.
            Seen::Listed(listed) => {
                for (heartbeat, renewed) in listed.iter().filter_map(|it| Some((it, it.spec.renew_time?))) {
                    beat(heartbeat, (Utc::now() - renewed).to_std().unwrap_or_default());
                }
            }
            Seen::Changed(heartbeat) => beat(&heartbeat, Duration::ZERO),
            _ => {}
        };
        self.follow(nodes::LEASES.into(), ("fieldSelector", format!("metadata.name={node}")), Start::WithListing, see);
    }

    fn follow<T: DeserializeOwned + Send>(
        &self,
        path: String,
        (key, value): (&'static str, String),
        start: Start,
        see: impl Fn(&mut Picture, Seen<T>) + Send + Sync + 'static,
    ) {
        let (cluster, picture, recorder) = (self.cluster.clone(), self.picture.clone(), self.recorder.clone());
        self.watches.lock().spawn(async move {
            let error = watch(&cluster, &path, &[(key, &value)], start, |seen| see(&mut picture.lock(), seen)).await;
            // The plan has named any permission that is missing.
            if error.code != Some(403) {
                recorder.note(format!("No longer watching: {error}"));
            }
        });
    }

    /// Nothing more is recorded after this.
    pub async fn stop(&self) {
        let mut watches = std::mem::take(&mut *self.watches.lock());
        watches.shutdown().await;
        self.picture.lock().record_drift();
    }
}

async fn tick(picture: Arc<Mutex<Picture>>, recorder: Recorder) {
    for tick in 1u64.. {
        let before = recorder.clock.now();
        sleep(TICK).await;
        let stalled = recorder.clock.now() - before > TICK + STALL;
        let mut picture = picture.lock();
        picture.set_stalled(stalled.then_some(before));
        if tick.is_multiple_of(5) {
            picture.compare();
        }
        if tick.is_multiple_of(50) {
            picture.record_drift();
        }
    }
}
