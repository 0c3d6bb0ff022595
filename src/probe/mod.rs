//! Sends requests to the targets on a fixed schedule, and records how each one ended.
//!
//! ```text
//! engine (a thread) -> pacer (one for each target) -> generator -> a Transport
//!        `- batch buffer -> journal batches             |- direct (fresh | reused): http, tcp, dns over TCP
//!                                                       |- multiplexed: http2, grpc
//!                                                       |- dns over UDP
//!                                                       `- http::Relayed -> Relay
//! ```
//!
//! A protocol is one module, and one arm in `generator`. Streams come from the `dialer`.

mod backends;
mod batch_buffer;
mod descriptors;
mod dialer;
mod direct;
mod dns;
mod engine;
mod error;
mod fresh;
mod generator;
mod greeting;
mod grpc;
mod http;
mod http2;
mod idle_close;
mod multiplexed;
mod pacer;
mod pauses;
mod ports;
mod protocol;
mod resolver;
mod reused;
pub mod source;
mod tcp;
#[cfg(test)]
mod tests;
mod timer;
mod tls;
mod transport;

pub use descriptors::reserve_descriptors;
pub use engine::{Batching, Load, start};
pub use error::RequestError;
pub use generator::{Generator, time_to_reach};

pub use self::http::{Fetcher, MOST_BODY_BYTES, Relay, RelayFailed, request_once};
