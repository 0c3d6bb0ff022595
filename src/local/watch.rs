//! Runs a watch with a folder, a display, signals and webhooks around it, and gives the exit code.

use std::future::pending;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Ready;
use super::confirm::refused;
use super::notify::Notifier;
use super::run::{Outputs, hand_over, keep_showing, not_started, open_folder, ports};
use crate::drill::Watch;
use crate::probe::Batching;
use crate::terminal::display::Display;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::say;
use crate::terminal::signals::{CTRL_C, Signals};
use crate::text::{self, count};

/// Watches until any signal, or for `duration`.
pub async fn watch(
    Ready { prepared, fleet }: Ready,
    duration: Option<Duration>,
    out: Option<&Path>,
) -> Result<Exit, Failure> {
    prepared.reach_targets().await.map_err(refused)?;
    prepared.reach_prometheus().await.map_err(refused)?;
    let signals = Signals::listen().map_err(Failure::refused)?;
    let (folder, journal) = open_folder(&prepared, &Outputs { folder: out, ..Outputs::default() })?;
    let report = text::shell(&["gameday", "report", &folder.to_string_lossy()]);
    let targets = count(prepared.playbook.targets.len(), "target");
    let notifier = Arc::new(Notifier::new(&prepared.playbook));
    let but = if fleet.is_some() { " else" } else { "" };
    let ports = ports(&prepared.playbook, &journal, Batching::EverySecond, fleet, vec![notifier.clone()]);
    let watch = Watch::start(prepared, ports).map_err(not_started)?;
    say(&format!("Watching {targets}, and changing nothing{but}. Ctrl-C ends it; `{report}` works meanwhile."));

    let (recorder, display) = (watch.recorder(), Display::new());
    let showing = tokio::spawn(keep_showing(display.clone(), recorder.clone()));
    let (signalled, signal) = oneshot::channel();
    let listening = tokio::spawn(obey(signals, signalled, report));
    let end = async {
        let elapsed = async {
            match duration {
                Some(duration) => sleep(duration).await,
                None => pending().await,
            }
        };
        tokio::select! {
            _ = signal => {}
            () = elapsed => {}
        }
        showing.abort();
        display.close().await;
    };
    let result = watch.run(end).await;
    showing.abort();
    display.close().await;
    let result = result.map_err(|error| {
        Failure::new(Exit::Aborted, error.context(format!("cannot read back {}", folder.display())))
    })?;

    let exit = hand_over(&result, &folder, &journal, true).await;
    for warning in notifier.ended(&result).await {
        say(&recorder.redactor.scrub(&warning));
    }
    listening.abort();
    Ok(exit)
}

/// Ends the watch at any signal. A Ctrl-C after that does not wait for the report.
async fn obey(mut signals: Signals, signalled: oneshot::Sender<()>, report: String) {
    signals.next().await;
    let _ = signalled.send(());
    while signals.next().await != CTRL_C {}
    say(&format!("Left at once. `{report}` draws the report."));
    std::process::exit(Exit::Aborted as i32);
}
