//! Chaos game days for Kubernetes. The library's API is internal to the `gameday` binary.
//!
//! ```text
//! playbook -> plan -> drill -----------> journal -> analysis -> report
//!                     |- cluster (kube)
//!                     `- load (HTTP)
//! objects (a snapshot) -> audit -> findings
//! ```
//!
//! `objects`, `audit`, `plan`, `analysis` and `report` are pure: no network, no clock.

pub mod analysis;
pub mod audit;
pub mod changes;
pub mod cli;
pub mod clock;
pub mod command;
pub mod crypto;
pub mod discovery;
pub mod drill;
pub mod faults;
pub mod journal;
pub mod k8s;
pub mod local;
pub mod model;
pub mod plan;
pub mod playbook;
pub mod probe;
pub mod recorder;
pub mod remote;
pub mod report;
pub mod runs;
pub mod terminal;
pub mod text;

#[cfg(test)]
mod tests;
