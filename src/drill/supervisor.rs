//! Everything that can stop a drill from outside its steps.

use std::future::pending;
use std::time::Duration;

use chrono::Utc;
use futures_util::future::select_all;
use rustix::process::Signal as Raw;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::sleep;

use super::command;
use super::halt::Halt;
use super::recorder::Recorder;
use crate::model::{StopCause, Time};
use crate::playbook::{Abort, Check, CheckProbe, Playbook};
use crate::terminal::display::Display;
use crate::terminal::exit::Exit;
use crate::terminal::output::say;
use crate::{probe, text};

const TICK: Duration = Duration::from_millis(100);
const CTRL_C: &str = "SIGINT";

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

    async fn next(&mut self) -> &'static str {
        let (_, index, _) = select_all(self.0.iter_mut().map(|(_, signal)| Box::pin(signal.recv()))).await;
        self.0[index].0
    }

    /// Any signal stops the drill. Only a second Ctrl-C leaves without the undo: a closing terminal
    /// or a CI runner may well send two of the others.
    pub async fn obey(mut self, halt: Halt, recorder: Recorder, display: Display, finish_by_hand: String) {
        let mut interrupts = 0;
        while interrupts < 2 {
            let name = self.next().await;
            halt.stop(StopCause::Signal, format!("interrupted by {name}"));
            interrupts += u32::from(name == CTRL_C);
            if name == CTRL_C && interrupts == 1 {
                display.tell("Putting the cluster back. A second Ctrl-C leaves at once.");
            }
        }
        display.close().await;
        let _ = tokio::time::timeout(Duration::from_millis(500), recorder.journal.sync()).await;
        let left: Vec<_> =
            recorder.ask(|analysis| analysis.outstanding().map(|(_, change)| change.describe()).collect());
        if left.is_empty() {
            say("Left at once. Nothing is still changed; `gameday report` can draw the run's report.");
            std::process::exit(Exit::Aborted as i32);
        }
        say(&format!(
            "Left at once. NOT UNDONE: {}. To finish the job, run:\n  {finish_by_hand}",
            text::some_of(left, 10)
        ));
        std::process::exit(Exit::NotRestored as i32);
    }
}

pub async fn show(display: Display, recorder: Recorder) {
    loop {
        recorder.ask(|analysis| display.show(analysis, recorder.clock.now()));
        sleep(TICK).await;
    }
}

/// The limits that hold from the run's start: its length, working hours, and a journal that works.
pub async fn keep_time(playbook: Playbook, recorder: Recorder, halt: Halt) {
    let closes = playbook.safety.window.as_ref().and_then(|window| window.closes_at(Utc::now()));
    loop {
        if let Some(limit) = playbook.abort.max_duration.filter(|&limit| recorder.clock.now() - Time::ZERO >= limit) {
            let detail = format!("the run reached abort.max_duration, {}", text::seconds(limit.as_secs_f64()));
            halt.stop(StopCause::MaxDuration, detail);
        }
        if closes.is_some_and(|closes| Utc::now() >= closes) {
            halt.stop(StopCause::WindowClosed, "safety.window closed");
        }
        if let Some(error) = recorder.journal.failure() {
            halt.stop(StopCause::JournalFailed, format!("the journal cannot be written: {error}"));
        }
        sleep(TICK).await;
    }
}

/// `abort.gap` and `abort.error_rate`, from now on.
pub async fn enforce_limits(abort: Abort, recorder: Recorder, halt: Halt) {
    let since = recorder.clock.now();
    loop {
        let breach = recorder.ask(|analysis| {
            analysis.apply_control();
            super::progress::breach(analysis, &abort, since)
        });
        if let Some(stop) = breach {
            halt.stop(stop.cause, stop.detail);
            return;
        }
        sleep(TICK).await;
    }
}

pub async fn keep_checking(outside: Check, halt: Halt) {
    loop {
        sleep(outside.every).await;
        if let Err(why) = check(&outside).await {
            halt.stop(StopCause::Check, format!("abort.check failed: {why}"));
            return;
        }
    }
}

/// A check that cannot be made counts as failed: a drill must not go on unwatched.
pub async fn check(check: &Check) -> Result<(), String> {
    match &check.probe {
        CheckProbe::Url { url, headers, expect } => {
            let url = url.reveal().map_err(|error| error.to_string())?;
            probe::request_once(http::Method::GET, &url, headers, None, expect, check.timeout).await
        }
        CheckProbe::Command(words) => {
            let run = command::run(words, check.timeout, pending()).await;
            if run.ok { Ok(()) } else { Err(command::complaint(&run)) }
        }
    }
}
