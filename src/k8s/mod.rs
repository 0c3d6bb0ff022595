//! Kubernetes: its objects, a client for its API, saved lists, and a model of its behaviour.

pub mod client;
pub mod objects;
pub mod permissions;
pub mod saved;
pub mod sim;
