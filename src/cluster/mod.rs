//! The only code that talks to Kubernetes.

mod api;
mod connect;

pub use api::{ApiError, Cluster, Page, Query, path_with};
pub use connect::Access;
