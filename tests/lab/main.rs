//! Tests on real Kubernetes. They need root; `tests/run` runs them.

mod evidence;
pub mod harness;

mod aborts;
mod death;
mod drain;
mod guards;
mod in_cluster;
mod install;
mod meddler;
mod observer;
mod playbooks;
mod restore;
mod audit;
pub mod harness;
mod hollow;
mod in_cluster;
mod predictions;
