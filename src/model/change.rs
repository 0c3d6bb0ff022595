//! The changes that a run makes to a cluster. Journals store these, so a field is never renamed.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// One change, with all that its undo needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    Cordon {
        node: String,
        uid: String,
        /// The mark on the Node holds this too; this copy is for when the mark has been lost.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        before: Option<BeforeCordon>,
    },
    Kill {
        node: String,
        undo: Vec<String>,
        timeout: Duration,
        ready_timeout: Duration,
    },
    /// The Job in `namespace` that cuts a node off while the run renews that.
    Isolate {
        node: String,
        namespace: String,
        ready_timeout: Duration,
    },
    Scale {
        resource: String,
        namespace: String,
        name: String,
        from: u32,
        to: u32,
    },
    Exec {
        undo: Vec<String>,
        timeout: Duration,
    },
    DeleteNode {
        node: String,
    },
    /// One object's part of the fix that `prove` tries. The object itself has the old values.
    Fix {
        object: FixedObject,
    },
    /// A note that outlived its change, and would refuse the next drill.
    LeaseNote {
        key: String,
    },
}

/// What a Node had before it was cordoned.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BeforeCordon {
    pub unschedulable: bool,
    pub scale_down_disabled: Option<String>,
    pub do_not_disrupt: Option<String>,
}

/// The Deployment or StatefulSet of a [`Change::Scale`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScaledWorkload {
    /// `deployments` or `statefulsets`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ScaledWorkload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.resource.trim_end_matches('s'), self.namespace, self.name)
    }
}

/// The object of a [`Change::Fix`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixedObject {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl FixedObject {
    pub fn is_workload(&self) -> bool {
        matches!(self.kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet")
    }
}

impl fmt::Display for FixedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl Change {
    /// Whether there is any undo for it.
    pub fn is_reversible(&self) -> bool {
        match self {
            Self::Cordon { .. }
            | Self::Kill { .. }
            | Self::Isolate { .. }
            | Self::Scale { .. }
            | Self::Exec { .. }
            | Self::Fix { .. }
            | Self::LeaseNote { .. } => true,
            Self::DeleteNode { .. } => false,
        }
    }

    /// The user's command that undoes it, if that is how it is undone.
    pub fn undo_command(&self) -> Option<&[String]> {
        match self {
            Self::Kill { undo, .. } | Self::Exec { undo, .. } => Some(undo),
            Self::Cordon { .. }
            | Self::Isolate { .. }
            | Self::Scale { .. }
            | Self::DeleteNode { .. }
            | Self::Fix { .. }
            | Self::LeaseNote { .. } => None,
        }
    }

    /// Whether `gameday restore` is the way to finish its undo by hand.
    pub fn is_undone_by_restore(&self) -> bool {
        matches!(self, Self::Cordon { .. } | Self::Isolate { .. } | Self::Fix { .. })
    }

    /// What the run did: `cordoned n1`.
    pub fn describe(&self) -> String {
        match self {
            Self::Cordon { node, .. } => format!("cordoned {node}"),
            Self::Kill { node, .. } => format!("killed {node}"),
            Self::Isolate { node, .. } => format!("isolated {node}"),
            Self::Scale { resource, namespace, name, from, to } => {
                format!("scaled {} {namespace}/{name} from {from} to {to}", resource.trim_end_matches('s'))
            }
            Self::Exec { .. } => "ran a command that has an undo".to_owned(),
            Self::DeleteNode { node } => format!("deleted Node {node}"),
            Self::Fix { object } => format!("applied a fix to {object}"),
            Self::LeaseNote { key } => format!("left the note {key} on the Lease"),
        }
    }
}
