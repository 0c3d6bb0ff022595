//! Whether a target's requests share connections.

use serde::{Deserialize, Serialize};

/// How a target's requests get their connections.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Connections {
    /// A new connection for every request, which tests routing.
    #[default]
    Fresh,
    /// A fixed set of kept-alive connections, as long-lived clients hold.
    Reused,
}
