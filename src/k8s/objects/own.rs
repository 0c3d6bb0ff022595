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

impl Meta {
    pub fn is_gamedays(&self) -> bool {
        self.label(NAME_LABEL) == Some("gameday")
    }

    /// Whether it is a probe of any run's, or makes them.
    pub fn is_probes(&self) -> bool {
        self.is_gamedays() && self.label(COMPONENT_LABEL) == Some("probe")
    }
}
