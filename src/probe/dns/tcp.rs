//! DNS over TCP, where each message comes after its length.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::query::{Query, id_of, no_answer};
use crate::journal::requests::Class;
use crate::probe::dialer::{Destination, Stream};
use crate::probe::idle_close::Hangup;
use crate::probe::protocol::{Answer, Protocol};
use crate::probe::{RequestError, greeting};

const LENGTH_BYTES: usize = 2;

/// A query, and its server.
pub struct OverTcp {
    pub query: Query,
    pub destination: Destination,
}

/// A stream, and how its last query stands.
pub struct Connection {
    stream: Box<dyn Stream>,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Answered,
    Unanswered,
    PartlyAnswered,
}

impl Protocol for OverTcp {
    type Connection = Connection;

    fn destination(&self) -> Destination {
        self.destination.clone()
    }

    async fn open(&self, stream: Box<dyn Stream>) -> Result<Connection, RequestError> {
        Ok(Connection { stream, progress: Progress::Answered })
    }

    async fn exchange(&self, connection: &mut Connection) -> Answer {
        let id = fastrand::u16(..);
        let query = self.query.with_id(id);
        connection.progress = Progress::Unanswered;
        connection.stream.write_all(&[&(query.len() as u16).to_be_bytes(), &query[..]].concat()).await?;
        let mut bytes = Vec::with_capacity(512);
        loop {
            if connection.stream.read_buf(&mut bytes).await? == 0 {
                return Err(RequestError::failed(Class::Reset, "it was closed before the whole answer"));
            }
            connection.progress = Progress::PartlyAnswered;
            let Some((length, message)) = bytes.split_first_chunk::<LENGTH_BYTES>() else { continue };
            if id_of(message).is_some_and(|theirs| theirs != id) {
                return Err(greeting::recognise(&bytes).unwrap_or_else(no_answer));
            }
            if let Some(message) = message.get(..u16::from_be_bytes(*length).into()) {
                connection.progress = Progress::Answered;
                return self.query.check(&self.query.parse(message)?);
            }
        }
    }

    fn is_reusable(connection: &mut Connection, _: Duration) -> bool {
        connection.progress == Progress::Answered && connection.stream.read(&mut [0]).now_or_never().is_none()
    }

    fn is_lost(connection: &Connection) -> bool {
        connection.progress != Progress::Answered
    }

    /// Servers close a connection after some queries or some seconds, and resolvers then ask again on a new one.
    fn hangup(&self, connection: Connection) -> Option<Hangup> {
        (connection.progress == Progress::Unanswered).then_some(Hangup::Unsent)
    }
}
