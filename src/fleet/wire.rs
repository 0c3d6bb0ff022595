//! What a runner and a probe say to each other: one JSON value on a line, over a stream that can break anywhere.

use std::any::Any;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::journal::Pace;
use crate::journal::requests::{Batch, Class};
use crate::model::Time;
use crate::probe::Batching;

/// Changes with any message but `Hello`, which every version must be able to read.
pub const DIALECT: u32 = 1;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const LONGEST_LINE: usize = 8 << 20;
const WRITE_DEADLINE: Duration = Duration::from_secs(3);

/// From the runner. Any of them can come twice.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Hello,
    /// Shows that the runner lives, and has the first `received` frames. `offset` is the run's clock less the probe's,
    /// in microseconds.
    Ping {
        id: u64,
        received: u64,
        offset: Option<i64>,
    },
    Try(Vec<Aim>),
    Start {
        offset: i64,
        batching: Batching,
        series: Vec<Series>,
    },
    /// Asks for the frames that have not been acknowledged.
    Resend,
    End(Time),
}

/// From a probe.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// `process` tells a probe that was restarted from one that was only cut off.
    Hello {
        version: String,
        dialect: u32,
        process: u64,
    },
    /// `at` is on the probe's own clock, and `frames` have been written before this.
    Pong {
        id: u64,
        at: Time,
        frames: u64,
        is_idle: bool,
    },
    Tried(Vec<Unreached>),
    /// Outcomes, numbered from 0.
    Frame {
        number: u64,
        batches: Vec<Batch>,
    },
}

/// One of the playbook's targets, with what only the runner can know of it. It holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Aim {
    pub target: usize,
    /// The host and port of its Service, if it has no `url`.
    pub address: Option<String>,
    pub is_headless: bool,
}

/// One probe's share of a target's requests.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Series {
    pub aim: Aim,
    pub pace: Pace,
}

/// A target that failed a few requests in a row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unreached {
    pub target: usize,
    pub class: Option<Class>,
    pub cause: String,
}

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// The runner's end of a stream.
pub struct Wire {
    lines: FramedRead<Reader, LinesCodec>,
    writer: Writer,
    _carrier: Box<dyn Any + Send>,
}

impl Wire {
    /// `carrier` is whatever must live for as long as the stream.
    pub fn new(reader: Reader, writer: Writer, carrier: Box<dyn Any + Send>) -> Self {
        Self { lines: lines(reader), writer, _carrier: carrier }
    }

    pub(super) async fn send(&mut self, order: &Order) -> Result<()> {
        // An earlier stream may have broken in the middle of a line.
        let opening = if matches!(order, Order::Hello) { "\n" } else { "" };
        let line = format!("{opening}{}", line(order));
        Ok(timeout(WRITE_DEADLINE, self.writer.write_all(line.as_bytes())).await.context("it takes no input")??)
    }

    /// The next report. What is left of a line from before this stream is passed over.
    pub(super) async fn next(&mut self) -> Result<Report> {
        loop {
            if let Ok(report) = serde_json::from_str(&self.lines.next().await.context("its stream ended")??) {
                return Ok(report);
            }
        }
    }
}

pub(super) fn lines(reader: Reader) -> FramedRead<Reader, LinesCodec> {
    FramedRead::new(reader, LinesCodec::new_with_max_length(LONGEST_LINE))
}

pub(super) fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("it has only string keys") + "\n"
}
