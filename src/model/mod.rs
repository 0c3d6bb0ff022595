//! The domain's types. This is a leaf: it imports nothing else of gameday's, and no crate but serde.

mod change;
mod cluster;
mod connections;
mod finding;
mod objectives;
mod redactor;
mod refusal;
mod step;
mod time;
mod verdict;

pub use change::*;
pub use cluster::*;
pub use connections::*;
pub use finding::*;
pub use objectives::*;
pub use redactor::*;
pub use refusal::*;
pub use step::*;
pub use time::*;
pub use verdict::*;
