//! The log of `-v`, on stderr.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// How many lines may wait for a stuck stderr before more are dropped.
const BACKLOG: usize = 4096;

/// Starts logging gameday's own events. Those of its libraries stay out, since they can hold credentials.
pub fn start() {
    let (lines, backlog) = std::sync::mpsc::sync_channel::<Vec<u8>>(BACKLOG);
    // A thread of its own does the writing, so that a stuck terminal cannot hold up an undo.
    let write = move || {
        for line in backlog {
            super::output::say(String::from_utf8_lossy(&line).trim_end());
        }
    };
    if std::thread::Builder::new().name("log".into()).spawn(write).is_ok() {
        let layer = tracing_subscriber::fmt::layer().with_target(false).with_writer(move || LogLine(lines.clone()));
        let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::DEBUG);
        let _ = tracing_subscriber::registry().with(layer).with(own).try_init();
    }
}

/// Logs nothing. With no subscriber at all, each of h2's spans would be offered to the `log` crate, at a cost in CPU.
pub fn silence() {
    let _ = tracing::subscriber::set_global_default(tracing::subscriber::NoSubscriber::new());
}

/// The writer of one event, which the subscriber hands over whole.
struct LogLine(std::sync::mpsc::SyncSender<Vec<u8>>);

impl Write for LogLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.try_send(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
