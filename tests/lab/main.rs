//! Tests on real Kubernetes. They need root; `tests/run` runs them.

pub mod harness;
mod in_cluster;
