//! Sends requests to the targets on a fixed schedule, and records how each one ended.
//!
//! ```text
//! engine (a thread) -> pacer (one for each target) -> generator -> direct: fresh | reused -> dialer -> a stream
//!        `- batch buffer -> journal batches               |           `- Protocol (http) speaks over the stream
//!                                                         `- http::Relayed -> Relay
//! ```
//!
//! A protocol is a folder that implements `Protocol`, and a variant of the generator's `Transport`.

mod backends;
mod batch_buffer;
mod descriptors;
mod dialer;
mod direct;
mod engine;
mod error;
mod fresh;
mod generator;
mod http;
mod idle_close;
mod pacer;
mod pauses;
mod ports;
mod protocol;
mod resolver;
mod reused;
pub mod source;
#[cfg(test)]
mod tests;
mod timer;
mod tls;

pub use descriptors::reserve_descriptors;
pub use engine::{Load, start};
pub use error::RequestError;
pub use generator::Generator;

pub use self::http::{MOST_BODY_BYTES, Relay, RelayFailed, request_once};
