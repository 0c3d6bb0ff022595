//! The domain's types. This is a leaf: it imports nothing else of gameday's, and no crate but serde.

mod change;
mod cluster;
mod connections;
mod coverage;
mod doubt;
mod finding;
mod interference;
mod objectives;
mod place;
mod protocol;
mod redactor;
mod refusal;
mod routing;
mod step;
mod time;
mod verdict;
mod workload;

pub use change::*;
pub use cluster::*;
pub use connections::*;
pub use coverage::*;
pub use doubt::*;
pub use finding::*;
pub use interference::*;
pub use objectives::*;
pub use place::*;
pub use protocol::*;
pub use redactor::*;
pub use refusal::*;
pub use routing::*;
pub use step::*;
pub use time::*;
pub use verdict::*;
pub use workload::*;
