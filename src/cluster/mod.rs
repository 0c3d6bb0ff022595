//! The only code that talks to Kubernetes.

mod api;
mod connect;
pub mod eviction;
pub mod identity;
pub mod lease;
pub mod marks;
pub mod nodes;
pub mod snapshot;
pub mod watch;
pub mod workloads;

pub use api::{ApiError, Cluster, Page, Query, path_with, patiently};
pub use connect::Access;
