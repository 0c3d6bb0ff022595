//! The tasks that stop a drill from outside its steps.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::progress;
use crate::command::{self, Commands};
use crate::model::{Redactor, StopCause, Time};
use crate::playbook::{Abort, Check, CheckProbe, Playbook};
use crate::recorder::{Recorder, StopSwitch};
use crate::{probe, text};

const TICK: Duration = Duration::from_millis(100);

/// Enforces the limits that hold from the run's start: its length, working hours, and a journal that works.
pub async fn keep_time(playbook: Playbook, recorder: Recorder, switch: StopSwitch) {
    let closes = playbook.safety.window.as_ref().and_then(|window| window.closes_at(Utc::now()));
    loop {
        if let Some(limit) = playbook.abort.max_duration.filter(|&limit| recorder.clock.now() - Time::ZERO >= limit) {
            let detail = format!("the run reached abort.max_duration, {}", text::seconds(limit.as_secs_f64()));
            switch.stop(StopCause::MaxDuration, detail);
        }
        // The run's clock stands still while a laptop sleeps, and the wall clock can be set back.
        let now = Utc::now().max(recorder.header.started_at + (recorder.clock.now() - Time::ZERO));
        if closes.is_some_and(|closes| now >= closes) {
            switch.stop(StopCause::WindowClosed, "safety.window closed");
        }
        if let Some(error) = recorder.journal.failure() {
            switch.stop(StopCause::JournalFailed, format!("the journal cannot be written: {error}"));
        }
        sleep(TICK).await;
    }
}

/// Enforces the limits on the requests, and on the nodes that may be out at once, from now on.
pub async fn enforce_limits(abort: Abort, max_nodes: usize, recorder: Recorder, switch: StopSwitch) {
    let since = recorder.clock.now();
    loop {
        let breach = recorder.ask(|analysis| {
            progress::nodes_lost(analysis, max_nodes)
                .or_else(|| progress::breach(analysis, &abort, since, recorder.clock.now()))
        });
        if let Some(stop) = breach {
            switch.stop(stop.cause, stop.detail);
            return;
        }
        sleep(TICK).await;
    }
}

/// Repeats `abort.check` until it fails.
pub async fn keep_checking(outside: Check, commands: Arc<dyn Commands>, recorder: Recorder, switch: StopSwitch) {
    loop {
        sleep(outside.every).await;
        if let Err(why) = check(&outside, &*commands, &recorder.redactor).await {
            switch.stop(StopCause::Check, format!("abort.check failed: {why}"));
            return;
        }
    }
}

/// Makes `abort.check` once. One that cannot be made counts as failed: a drill must not go on unwatched.
pub async fn check(check: &Check, commands: &dyn Commands, redactor: &Redactor) -> Result<(), String> {
    match &check.probe {
        CheckProbe::Url { url, headers, expect } => {
            let url = url.reveal().map_err(|error| error.to_string())?;
            probe::request_once(http::Method::GET, &url, headers, None, expect, check.timeout).await
        }
        CheckProbe::Command(words) => {
            let run = commands.start(words, check.timeout, CancellationToken::new()).finish(redactor).await;
            if run.ok { Ok(()) } else { Err(command::complaint(&run)) }
        }
    }
}
