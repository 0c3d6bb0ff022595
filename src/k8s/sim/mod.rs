//! A model of what Kubernetes would do with a snapshot: budgets, evictions and scheduling. It is pure.

pub mod budget;
pub mod catalog;
pub mod cover;
mod demands;
pub mod eviction;
pub mod forecast;
pub mod index;
pub mod mentions;
pub mod roles;
pub mod routing;
pub mod scheduler;
pub mod speech;
pub mod target_service;

/// A Service, and the name of the port whose endpoints count; `None` counts them all.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WatchedService {
    pub namespace: String,
    pub name: String,
    pub port: Option<String>,
}
