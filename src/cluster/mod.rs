//! The only code that talks to Kubernetes.

mod api;
mod connect;
pub mod snapshot;

pub use api::{ApiError, Cluster, Page, Query, path_with};
pub use connect::Access;
