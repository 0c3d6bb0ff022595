//! Where probes stand, and whether that is everywhere that a Service's routing keeps clients apart.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The node of one probe. Journals store these, so a field is never renamed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    pub node: String,
    pub zone: Option<String>,
}

/// What a run's probes can see of one fault.
#[derive(Debug, Default)]
pub struct Vantage<'a> {
    /// The probes that outlive the fault.
    pub probes: Vec<&'a Place>,
    /// The zones in which some node outlives it.
    pub zones: BTreeSet<&'a str>,
    /// The nodes that outlive it, and lose pods to it; `None` where those are not known.
    pub emptied: Option<Vec<&'a str>>,
    /// Some probe's requests had been answered by the pods that it takes.
    pub were_answered: bool,
}

impl Vantage<'_> {
    pub fn covers_zones(&self) -> bool {
        let is_probed = |zone: &&str| self.probes.iter().any(|probe| probe.zone.as_deref() == Some(zone));
        !self.probes.is_empty() && self.zones.iter().all(is_probed)
    }

    pub fn covers_emptied_nodes(&self) -> bool {
        let is_probed = |node: &&str| self.probes.iter().any(|probe| probe.node == *node);
        !self.probes.is_empty() && self.emptied.as_ref().is_some_and(|nodes| nodes.iter().all(is_probed))
    }
}
