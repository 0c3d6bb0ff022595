//! The parts of a pod's spec that say where it may run.

use super::{Labels, Node, Requirement, Selector, Taint};

mirror! {
    pub struct Toleration {
        pub key: String,
        pub operator: String,
        pub value: String,
        pub effect: String,
        pub toleration_seconds: Option<i64>,
    }

    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<NodeSelector>,
    }

    pub struct NodeSelector {
        pub node_selector_terms: Vec<NodeSelectorTerm>,
    }

    pub struct NodeSelectorTerm {
        pub match_expressions: Vec<Requirement>,
        pub match_fields: Vec<Requirement>,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<AffinityTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<WeightedTerm>,
    }

    pub struct WeightedTerm {
        pub pod_affinity_term: AffinityTerm,
    }

    pub struct AffinityTerm {
        /// `None` matches no pod.
        pub label_selector: Option<Selector>,
        pub topology_key: String,
        pub namespaces: Vec<String>,
        pub namespace_selector: Option<Selector>,
    }

    pub struct SpreadConstraint {
        /// `None` matches no pod.
        pub label_selector: Option<Selector>,
        pub topology_key: String,
        pub max_skew: u32,
        pub min_domains: Option<u32>,
        pub when_unsatisfiable: String,
        pub node_affinity_policy: String,
        pub node_taints_policy: String,
        pub match_label_keys: Vec<String>,
    }
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

impl NodeSelector {
    pub fn matches(&self, node: &Node) -> bool {
        self.node_selector_terms.iter().any(|term| {
            let is_empty = term.match_expressions.is_empty() && term.match_fields.is_empty();
            !is_empty
                && term.match_expressions.iter().all(|wanted| wanted.accepts(node.metadata.label(&wanted.key)))
                // The name is the only field that can be selected on.
                && term.match_fields.iter().all(|wanted| wanted.accepts(Some(node.name())))
        })
    }
}

impl AffinityTerm {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}

impl SpreadConstraint {
    pub fn is_hard(&self) -> bool {
        self.when_unsatisfiable != "ScheduleAnyway"
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}
