//! Tests on real Kubernetes. They need root; `tests/run` runs them.

pub mod harness;

mod aborts;
mod audit;
mod death;
mod drain;
mod evidence;
mod guards;
mod hollow;
mod in_cluster;
mod install;
mod load;
mod meddler;
mod observer;
mod playbooks;
mod predictions;
mod restore;
