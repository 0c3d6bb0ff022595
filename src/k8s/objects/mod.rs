//! The parts of Kubernetes objects that gameday reads.
//!
//! These mirror the API's JSON under the same names, but hold only the fields in use, so that a
//! cluster of 150,000 pods fits in memory.

/// Declares structs that read Kubernetes JSON, in which any field may be absent or null.
macro_rules! mirror {
    ($($(#[$doc:meta])* pub struct $name:ident { $($(#[$note:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, Hash, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase", expecting = "a Kubernetes object")]
        pub struct $name {
            $($(#[$note])* #[serde(deserialize_with = "crate::k8s::objects::null_as_default")] pub $field: $type,)*
        }
    )*};
}

mod endpoints;
mod event;
mod meta;
mod node;
mod own;
mod owners;
mod placement;
mod pod;
mod quantity;
mod references;
mod revision;
mod selector;
mod service;
mod shared;
mod snapshot;
mod storage;
mod webhook;
mod workload;

pub use endpoints::*;
pub use event::*;
pub use meta::*;
pub use node::*;
pub use own::*;
pub use owners::*;
pub use placement::*;
pub use pod::*;
pub use quantity::*;
pub use references::*;
pub use revision::*;
pub use selector::*;
pub use service::*;
pub use shared::*;
pub use snapshot::*;
pub use storage::*;
pub use webhook::*;
pub use workload::*;

fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    serde::Deserialize::deserialize(deserializer).map(Option::unwrap_or_default)
}
