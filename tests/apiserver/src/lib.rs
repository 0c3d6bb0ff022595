//! A scripted Kubernetes API server: a test double that stands behind gameday's real client.
//!
//! It stores objects as the real one does, runs a few simple controllers, and lets a script decide the fate of each
//! call. All of it follows tokio's clock and none of it polls, so it is cheap under `tokio::time::pause`.
//!
//! ```text
//! transport -> script -> rest, subresources, watch -> store <- controllers
//! ```

mod call;
mod controllers;
pub mod manifests;
mod patch;
mod rest;
mod script;
mod selector;
mod server;
mod store;
mod subresources;
mod transport;
mod watch;

#[cfg(test)]
mod tests;

pub use call::{Call, Logged};
pub use controllers::{Backend, Timers, Traffic};
pub use script::Fate;
pub use server::ApiServer;
pub use transport::Loopback;
