//! The only code that talks to Kubernetes.

mod api;
pub mod archive;
mod connect;
mod credentials;
pub mod eviction;
pub mod identity;
pub mod jobs;
pub mod lease;
pub mod marks;
pub mod nodes;
pub mod proxy;
pub mod routes;
pub mod snapshot;
pub mod watch;
pub mod workloads;

pub use api::{ApiError, Cluster, Page, Query, SHORT_RETRY, path_with, retry};
pub use connect::Access;
