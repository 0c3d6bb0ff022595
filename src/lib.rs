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
pub mod cli;
pub mod cluster;
pub mod crypto;
pub mod drill;
pub mod exit;
pub mod finding;
pub mod journal;
pub mod load;
pub mod objects;
pub mod output;
pub mod plan;
pub mod playbook;
pub mod remote;
pub mod report;
pub mod runs;
pub mod text;
pub mod time;
