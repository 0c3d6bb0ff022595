//! Runs a drill with a folder, a display, signals and webhooks around it, and gives the exit code.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::time::sleep;

use super::Ready;
use super::notify::Notifier;
use super::signals::Interrupts;
use crate::analysis::result::RunResult;
use crate::command::Processes;
use crate::drill::{Drill, DrillHandle, Ports, Prepared, StartError};
use crate::fleet::Fleet;
use crate::isolator::ThroughApiServer;
use crate::journal::JournalFile;
use crate::playbook::Playbook;
use crate::probe::Batching;
use crate::probe::source::ThisProcess;
use crate::prometheus::OverHttp;
use crate::recorder::{Recorder, Sink};
use crate::terminal::display::Display;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::{print, say};
use crate::{report, runs, text};

const REDRAW: Duration = Duration::from_millis(100);

/// Where a run goes.
#[derive(Default)]
pub struct Outputs<'a> {
    /// The run's folder, if not a new one under `reports`.
    pub folder: Option<&'a Path>,
    /// Copies the journal to stdout, in place of the summary.
    pub echo_journal: bool,
    /// Prints the summary on stderr.
    pub keeps_stdout_free: bool,
    pub sinks: Vec<Arc<dyn Sink>>,
    /// The run whose stop is this one's too.
    pub enclosing: Option<&'a DrillHandle>,
}

/// Runs a plan that `confirm` has accepted.
pub async fn run(ready: Ready, outputs: Outputs<'_>) -> Result<Exit, Failure> {
    drill(ready, outputs, &Interrupts::listen()?).await.map(|(_, exit)| exit)
}

pub(super) async fn drill(
    Ready { prepared, fleet }: Ready,
    outputs: Outputs<'_>,
    interrupts: &Interrupts,
) -> Result<(RunResult, Exit), Failure> {
    let (folder, journal) = open_folder(&prepared, &outputs)?;
    let finish_by_hand = prepared.options.restore_command(Some(&folder.to_string_lossy()));
    let notifier = Arc::new(Notifier::new(&prepared.playbook));
    let mut sinks = outputs.sinks;
    sinks.push(notifier.clone());
    let ports = ports(&prepared.playbook, &journal, Batching::EverySlice, fleet, sinks);
    let drill = Drill::start(prepared, ports).map_err(not_started)?;

    let handle = drill.handle();
    let recorder = handle.recorder.clone();
    let display = Display::new();
    let showing = tokio::spawn(keep_showing(display.clone(), recorder.clone()));
    interrupts.set_display(Some(display.clone()));
    interrupts.add(handle, finish_by_hand);
    let result = drill.run_within(outputs.enclosing).await;
    showing.abort();
    let _ = showing.await;
    show(&display, &recorder);
    display.close().await;
    interrupts.set_display(None);

    let exit = hand_over(&result, &folder, &journal, !outputs.echo_journal && !outputs.keeps_stdout_free).await;
    for warning in notifier.ended(&result).await {
        say(&recorder.redactor.scrub(&warning));
    }
    Ok((result, exit))
}

pub(super) fn ports(
    playbook: &Playbook,
    journal: &Arc<JournalFile>,
    batching: Batching,
    fleet: Option<Fleet>,
    sinks: Vec<Arc<dyn Sink>>,
) -> Ports {
    Ports {
        journal: journal.clone(),
        source: Arc::new(ThisProcess(batching)),
        fleet,
        commands: Arc::new(Processes),
        attacher: Arc::new(ThroughApiServer),
        alerts: playbook.prometheus.as_ref().map(|settings| Arc::new(OverHttp::new(settings)) as _),
        sinks,
    }
}

pub(super) fn not_started(error: StartError) -> Failure {
    match error {
        StartError::BadControl(_) => Failure::usage(error),
        StartError::Refused(_) | StartError::NoLoad(_) => Failure::refused(error),
    }
}

pub(super) fn open_folder(prepared: &Prepared, outputs: &Outputs<'_>) -> Result<(PathBuf, Arc<JournalFile>), Failure> {
    let folder = runs::create(outputs.folder, &prepared.playbook.name, Utc::now())?;
    let playbook = prepared.redactor.scrub_written(&prepared.playbook.redacted);
    let journal = std::fs::write(folder.join(runs::PLAYBOOK), playbook)
        .and_then(|()| JournalFile::create(&folder.join(runs::JOURNAL), outputs.echo_journal.then(std::io::stdout)))
        .map_err(|error| {
            Failure::refused(format!("cannot write in {}: {error}; free some room, or pass --out", folder.display()))
        })?;
    Ok((folder, Arc::new(journal)))
}

fn show(display: &Display, recorder: &Recorder) {
    recorder.ask(|analysis| display.show(analysis, recorder.clock.now()));
}

pub(super) async fn keep_showing(display: Display, recorder: Recorder) {
    loop {
        show(&display, &recorder);
        sleep(REDRAW).await;
    }
}

/// Writes the reports and the summary. A pass that left no evidence is none.
pub(super) async fn hand_over(result: &RunResult, folder: &Path, journal: &JournalFile, to_stdout: bool) -> Exit {
    let journal = journal.close().await.map_err(|error| format!("the journal is cut short: {error}"));
    let reports = runs::write_reports(folder, result).map_err(|error| format!("{error:#}"));
    let mut summary = format!("\n{}", report::terminal(result));
    if reports.is_ok() {
        summary += &text::printable(&format!("\nReport: {}\n", folder.join(runs::REPORT).display()));
    }
    if !to_stdout || print(&summary).is_err() {
        say(summary.trim_end());
    }
    let troubles: Vec<_> = [journal, reports].into_iter().filter_map(Result::err).collect();
    troubles.iter().for_each(|trouble| say(&format!("gameday: {trouble}")));
    match Exit::of(result) {
        Exit::Pass if !troubles.is_empty() => Exit::Aborted,
        exit => exit,
    }
}
