//! The signals that ask a drill to stop.

use futures_util::future::select_all;
use rustix::process::Signal as Raw;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub const CTRL_C: &str = "SIGINT";

/// Catches every signal that would end the process, from when it is made.
pub struct Signals(Vec<(&'static str, Signal)>);

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        // Caught and ignored: a limit on file size must be a failed write, as a full disk is, and no death.
        let _ = signal(SignalKind::from_raw(Raw::XFSZ.as_raw()))?;
        let kinds = [
            (CTRL_C, SignalKind::interrupt()),
            ("SIGTERM", SignalKind::terminate()),
            ("SIGHUP", SignalKind::hangup()),
            ("SIGQUIT", SignalKind::quit()),
        ];
        kinds.into_iter().map(|(name, kind)| Ok((name, signal(kind)?))).collect::<Result<_, _>>().map(Self)
    }

    /// Waits for a signal, and returns its name.
    pub async fn next(&mut self) -> &'static str {
        let (_, index, _) = select_all(self.0.iter_mut().map(|(_, signal)| Box::pin(signal.recv()))).await;
        self.0[index].0
    }
}
