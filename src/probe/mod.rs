//! Sends HTTP requests to the targets on a fixed schedule, and records how each one ended.
//!
//! ```text
//! engine (a thread) -> pacer (one for each target) -> generator -> fresh | reused | relay
//!        `- recorder -> journal batches                     `- dialer -> connection
//! ```

mod answer;
mod connection;
mod descriptors;
mod dialer;
mod engine;
mod fresh;
mod generator;
mod once;
mod pacer;
mod ports;
mod pulse;
mod recorder;
mod relay;
mod request;
mod resolver;
mod reused;
pub mod source;
#[cfg(test)]
mod tests;
mod timer;
mod tls;
mod trouble;

pub use answer::MOST_BODY_BYTES;
pub use descriptors::reserve_descriptors;
pub use engine::{Load, start};
pub use generator::Generator;
pub use once::request_once;
pub use relay::{Relay, RelayFailed};
pub use trouble::Trouble;
