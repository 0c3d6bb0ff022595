//! Finds the weaknesses that a drill would expose, from a snapshot alone.

mod budget;
pub mod drift;
pub mod eviction;
pub mod forecast;
mod index;
mod rules;
mod scheduler;

use crate::finding::Finding;
use crate::objects::Snapshot;

/// A Service, and the name of the port whose endpoints count; `None` counts them all.
#[derive(Debug, Clone, PartialEq)]
pub struct ServicePort {
    pub namespace: String,
    pub name: String,
    pub port: Option<String>,
}

/// The findings that bear on a drill of these nodes and Services, and the rules that were not checked.
pub fn concerning(snapshot: &Snapshot, _nodes: &[String], _services: &[ServicePort]) -> (Vec<Finding>, Vec<String>) {
    let mut findings = rules::Findings::default();
    drift::check(&index::Index::new(snapshot), None, &mut findings);
    (findings.open, vec!["placement, budget and capacity rules: not built yet".into()])
}
