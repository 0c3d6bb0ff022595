//! The labels of gameday's own objects.

use super::{Labels, Meta};

const NAME_LABEL: &str = "app.kubernetes.io/name";
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
pub const OWN_LABELS: [&str; 3] = [NAME_LABEL, INSTANCE_LABEL, COMPONENT_LABEL];

/// Those that all the objects of one drill have.
pub fn drill_labels(instance: &str) -> Labels {
    Labels::from([(NAME_LABEL.into(), "gameday".into()), (INSTANCE_LABEL.into(), instance.into())])
}

/// Those of one run's probes, and of the objects that make them.
pub fn probe_labels(instance: &str) -> Labels {
    let mut labels = drill_labels(instance);
    labels.insert(COMPONENT_LABEL.into(), "probe".into());
    labels
}

/// The name of the Job that isolates a node. It follows from the node's, so a note on the Lease can name no other Job.
pub fn isolator_name(node: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, node.as_bytes());
    digest.as_ref()[..5].iter().fold("gameday-isolate-".to_owned(), |name, byte| format!("{name}{byte:02x}"))
}

/// Those of that Job and its pod.
pub fn isolator_labels(node: &str) -> Labels {
    let mut labels = drill_labels(&isolator_name(node));
    labels.insert(COMPONENT_LABEL.into(), "isolator".into());
    labels
}

impl Meta {
    pub fn is_gamedays(&self) -> bool {
        self.label(NAME_LABEL) == Some("gameday")
    }

    /// Whether it is a probe of any run's, or makes them.
    pub fn is_probes(&self) -> bool {
        self.is_gamedays() && self.label(COMPONENT_LABEL) == Some("probe")
    }

    /// Whether it is a probe or an isolator, or makes them. These are no part of the cluster under test.
    pub fn is_instrument(&self) -> bool {
        self.is_gamedays() && matches!(self.label(COMPONENT_LABEL), Some("probe" | "isolator"))
    }
}
