//! A new connection for each request, from source ports used in turn.

use super::dialer::Dialer;
use super::greeting;
use super::protocol::{Answer, Protocol};
use crate::journal::requests::Class;

/// Sends one request over a connection of its own.
pub async fn send<P: Protocol>(protocol: &P, dialer: &Dialer) -> Answer {
    let (stream, port) = dialer.open().await?;
    let mut connection = protocol.open(stream).await?;
    let answer = protocol.exchange(&mut connection).await;
    if let Some(port) = port {
        port.answered();
    }
    answer.map_err(|error| match error.class() {
        Some(Class::Reset) if P::is_lost(&connection) => error.advising(greeting::CLOSED_AT_ONCE),
        _ => error,
    })
}
