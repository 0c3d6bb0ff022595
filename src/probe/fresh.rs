//! A new connection for each request, from source ports used in turn.

use super::dialer::Dialer;
use super::protocol::{Answer, Protocol};

/// Sends one request over a connection of its own.
pub async fn send(protocol: &impl Protocol, dialer: &Dialer) -> Answer {
    let (stream, port) = dialer.open().await?;
    let mut connection = protocol.open(stream).await?;
    let answer = protocol.exchange(&mut connection).await;
    if let Some(port) = port {
        port.answered();
    }
    answer
}
