//! What a runner and an isolator say to each other: one JSON value on a line, and one answer to each order.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{FramedRead, LinesCodec};

const LONGEST_LINE: usize = 16 << 10;

/// From the runner.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Sets the rules up, with nothing dropped yet.
    Prepare(Terms),
    Renew,
    Release,
}

/// What an isolator must know of its node and its step. One that is not understood is refused, since it may be a guard.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    /// The node's own, whose interface leads off the machine whatever its kind.
    pub address: Option<IpAddr>,
    /// The port by which the runner's stream comes in.
    pub kubelet_port: u16,
    /// No renewal reaches further than this from the first.
    pub limit: Duration,
}

/// From an isolator.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// `dropped` counts the packets so far that were on their way to the node's pods.
    Done { dropped: u64 },
    /// It ends after this.
    Failed { why: String },
}

/// One end of the stream.
pub struct Wire {
    lines: FramedRead<Box<dyn AsyncRead + Send + Unpin>, LinesCodec>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
}

impl Wire {
    pub fn new(reader: Box<dyn AsyncRead + Send + Unpin>, writer: Box<dyn AsyncWrite + Send + Unpin>) -> Self {
        Self { lines: FramedRead::new(reader, LinesCodec::new_with_max_length(LONGEST_LINE)), writer }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.writer.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await.context("its stream ended")?;
        self.writer.flush().await.context("its stream ended")
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.lines.next().await.context("its stream ended")??;
        serde_json::from_str(&line).context("the image has another version of gameday; push this one")
    }
}
