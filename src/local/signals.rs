//! What a signal does to the drills of this process.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::drill::DrillHandle;
use crate::model::StopCause;
use crate::terminal::display::Display;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::say;
use crate::terminal::signals::{CTRL_C, Signals};
use crate::text;

/// Stops every drill at any signal, until it is dropped. Only a second Ctrl-C leaves without the undo: a closing
/// terminal or a CI runner may well send two of the others.
pub struct Interrupts {
    state: Arc<Mutex<State>>,
    interrupted: CancellationToken,
    listening: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    drills: Vec<DrillHandle>,
    /// Set while a drill is being shown.
    display: Option<Display>,
    /// The command that undoes what is left.
    finish_by_hand: String,
    /// Set by the first signal.
    stop: Option<String>,
}

impl Interrupts {
    pub fn listen() -> Result<Self, Failure> {
        let signals = Signals::listen().map_err(Failure::refused)?;
        let (state, interrupted) = (Arc::<Mutex<State>>::default(), CancellationToken::new());
        let listening = tokio::spawn(obey(signals, state.clone(), interrupted.clone()));
        Ok(Self { state, interrupted, listening })
    }

    /// Adds a drill, and stops it at once if a signal has come already.
    pub fn add(&self, drill: DrillHandle, finish_by_hand: String) {
        let mut state = self.state.lock();
        if let Some(detail) = &state.stop {
            drill.switch.stop(StopCause::Signal, detail);
        }
        state.drills.push(drill);
        state.finish_by_hand = finish_by_hand;
    }

    pub fn set_display(&self, display: Option<Display>) {
        self.state.lock().display = display;
    }

    /// Waits for the first signal, and says what it was.
    pub async fn first(&self) -> String {
        self.interrupted.cancelled().await;
        self.state.lock().stop.clone().unwrap_or_default()
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

async fn obey(mut signals: Signals, state: Arc<Mutex<State>>, interrupted: CancellationToken) {
    let mut interrupts = 0;
    while interrupts < 2 {
        let name = signals.next().await;
        let mut state = state.lock();
        let detail = state.stop.get_or_insert(format!("interrupted by {name}")).clone();
        state.drills.iter().for_each(|drill| _ = drill.switch.stop(StopCause::Signal, &detail));
        interrupted.cancel();
        interrupts += u32::from(name == CTRL_C);
        if name == CTRL_C && interrupts == 1 {
            let line = "Putting the cluster back. A second Ctrl-C leaves at once.";
            state.display.as_ref().map_or_else(|| say(line), |display| display.tell(line));
        }
    }
    let state = std::mem::take(&mut *state.lock());
    leave(state).await
}

async fn leave(State { drills, display, finish_by_hand, .. }: State) {
    if let Some(display) = display {
        display.close().await;
    }
    let mut left = Vec::new();
    for DrillHandle { recorder, ledger, .. } in drills {
        let _ = timeout(Duration::from_millis(500), recorder.journal.sync()).await;
        recorder.ask(|analysis| left.extend(analysis.outstanding().map(|(_, change)| change.describe())));
        left.extend(ledger.has_running_command().then(|| "left a command running".to_owned()));
    }
    if left.is_empty() {
        say("Left at once. Nothing is still changed; `gameday report` can draw the run's report.");
        std::process::exit(Exit::Aborted as i32);
    }
    say(&format!("Left at once. NOT UNDONE: {}. To finish the job, run:\n  {finish_by_hand}", text::some_of(left, 10)));
    std::process::exit(Exit::NotRestored as i32);
}
