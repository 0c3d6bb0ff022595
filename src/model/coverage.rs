//! What kind of run it is, and why one that is to test every Service leaves some out. Journals store these.

use serde::{Deserialize, Serialize};

/// Who causes a run's faults, and what is asked of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Its faults are to test every target at its worst.
    Rehearsal,
    /// It changes nothing, and what others do are its faults.
    Watch,
    #[default]
    #[serde(other)]
    Drill,
}

/// Why no drain tests a Service at its worst.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Uncovered {
    NoPodOnNodes,
    /// Its pods belong to their nodes.
    PodsStay,
    /// The run itself has moved its pods, and where they are now says nothing of where they were.
    Moved,
    /// The node with most of its pods may not be drained.
    Barred {
        node: String,
        bar: Bar,
    },
    #[default]
    #[serde(other)]
    Unknown,
}

/// What keeps a node from being drained.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Bar {
    EmptyDir { pod: String },
    NoController { pod: String },
    OwnNode,
    Unavailable,
}

impl Uncovered {
    /// Whether a drain of every chosen node could harm the Service all the same.
    pub fn leaves_a_risk(&self) -> bool {
        !matches!(self, Self::NoPodOnNodes | Self::PodsStay)
    }

    /// As a clause.
    pub fn describe(&self) -> String {
        match self {
            Self::NoPodOnNodes => "it has no ready pod on the chosen nodes".into(),
            Self::PodsStay => "a drain leaves its pods where they are".into(),
            Self::Moved => "an earlier fault moved its pods before their turn".into(),
            Self::Barred { node, bar: Bar::EmptyDir { pod } } => format!(
                "taking {node} would lose the emptyDir data of {pod}; --delete-emptydir-data \
                 (`delete_emptydir_data: true`) allows that"
            ),
            Self::Barred { node, bar: Bar::NoController { pod } } => {
                format!("nothing would replace {pod} on {node}; `force: true` in a playbook evicts it")
            }
            Self::Barred { node, bar: Bar::OwnNode } => format!("gameday itself runs on {node}"),
            Self::Barred { node, bar: Bar::Unavailable } => format!("{node} is cordoned or down already"),
            Self::Unknown => "no fault came to it".into(),
        }
    }
}

/// A Service that was found, and is no target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    /// `namespace/name`.
    pub service: String,
    pub why: Omission,
}

/// Why a Service is no target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    OptedOut,
    NoReadyEndpoint,
    /// It is an ExternalName, or its endpoints are bare addresses.
    NoPods,
    #[serde(other)]
    Unknown,
}

impl Omission {
    /// As a clause.
    pub fn describe(self) -> &'static str {
        match self {
            Self::OptedOut => "it is annotated gameday.dev/skip",
            Self::NoReadyEndpoint => "it had no ready endpoint to begin with",
            Self::NoPods => "it leads to no pod of this cluster",
            Self::Unknown => "it was left out",
        }
    }
}
