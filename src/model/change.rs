//! The changes that a run makes to a cluster.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    Cordon {
        node: String,
        uid: String,
    },
    Kill {
        node: String,
        undo: Vec<String>,
        timeout: Duration,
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
    /// Cannot be undone.
    DeleteNode {
        node: String,
    },
}

impl Change {
    pub fn describe(&self) -> String {
        match self {
            Self::Cordon { node, .. } => format!("cordoned {node}"),
            Self::Kill { node, .. } => format!("killed {node}"),
            Self::Scale { resource, namespace, name, from, to } => {
                format!("scaled {} {namespace}/{name} from {from} to {to}", resource.trim_end_matches('s'))
            }
            Self::Exec { .. } => "ran a command that has an undo".to_owned(),
            Self::DeleteNode { node } => format!("deleted Node {node}"),
        }
    }
}
