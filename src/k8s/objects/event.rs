//! Events, and the ConfigMap in which the autoscaler reports.

use super::{Labels, Meta, ObjectRef, Timestamp};

/// The ConfigMap in `kube-system` in which Cluster Autoscaler reports.
pub const AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";

/// The reasons of the events by which Cluster Autoscaler says that it added no node.
pub const SCALE_UP_FAILURES: [&str; 7] = [
    "FailedToScaleUpGroup",
    "ScaleUpFailed",
    "ScaleUpTimedOut",
    "MaxNodesTotalReached",
    "ClusterUnhealthy",
    "FailedScaleUp",
    "NotTriggerScaleUp",
];

mirror! {
    /// A core `v1` Event.
    pub struct Event {
        pub metadata: Meta,
        pub involved_object: ObjectRef,
        pub reason: String,
        pub message: String,
        pub r#type: String,
        pub count: u32,
        pub last_timestamp: Option<Timestamp>,
        pub event_time: Option<Timestamp>,
        pub series: EventSeries,
    }

    pub struct EventSeries {
        pub last_observed_time: Option<Timestamp>,
    }

    pub struct ConfigMap {
        pub metadata: Meta,
        pub data: Labels,
    }
}

impl Event {
    pub fn is_warning(&self) -> bool {
        self.r#type == "Warning"
    }

    /// Whether a snapshot keeps it.
    pub fn is_evidence(&self) -> bool {
        self.reason == "Unhealthy" || SCALE_UP_FAILURES.contains(&self.reason.as_str())
    }

    pub fn last_seen(&self) -> Option<Timestamp> {
        self.series.last_observed_time.or(self.last_timestamp).or(self.event_time).or(self.metadata.creation_timestamp)
    }
}
