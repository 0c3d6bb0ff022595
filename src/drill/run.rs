//! Sets a drill up, sees that it is undone however it ends, and writes its reports.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::Prepared;
use super::course::Drill;
use super::halt::Halt;
use super::ledger::{Ledger, State};
use super::lock::Lock;
use super::notify::Notifier;
use super::observer::Observer;
use super::recorder::Recorder;
use super::supervisor::{self, Signals};
use crate::analysis::result::RunResult;
use crate::clock::Clock;
use crate::journal::{FORMAT, Header, Pace, Record, Setting, TargetInfo, Writer};
use crate::model::{StopCause, Time};
use crate::playbook::{Selection, Step};
use crate::probe::{self, Generator, Load};
use crate::terminal::display::Display;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::{print, say};
use crate::{plan, report, runs, text};

/// Time for the load's thread to start, so that the first slots are not late.
const LEAD: Duration = Duration::from_millis(50);

/// Runs a plan that `confirm` has accepted. `out` is the run's folder.
pub async fn run(mut prepared: Prepared, out: Option<&Path>) -> Result<Exit, Failure> {
    prepared.refusal()?;
    let signals = Signals::listen().map_err(Failure::refused)?;
    let control = prepared.playbook.control.as_ref().map(|url| Generator::control(&url.reveal()?));
    let control = control.transpose().map_err(|error| Failure::usage(error.context("control")))?;
    let (folder, journal) = open_folder(&prepared, out)?;

    let (clock, started_at) = start_clock();
    let origin = Time::ZERO + LEAD;
    let (generators, targets): (Vec<_>, Vec<_>) = (std::mem::take(&mut prepared.targets).into_iter())
        .map(|armed| (armed.generator, TargetInfo { pace: Pace { origin, ..armed.info.pace }, ..armed.info }))
        .unzip();
    let header = header(&prepared, started_at, targets, control.as_ref().map(|control| control.pace(origin)));
    let notifier = Arc::new(Notifier::new(&prepared.playbook.notify, &header));
    let run = header.setting.run.clone();
    let recorder = Recorder::new(clock, journal, header, prepared.secrets.clone());
    let (load, pump) = start_load(generators.into_iter().chain(control).collect(), origin, &recorder)?;

    let Prepared { plan, playbook, cluster, options, facts, .. } = prepared;
    let halt = Halt::new(recorder.clone(), notifier.clone());
    let lock = Lock::new(cluster.clone(), run.clone(), halt.clone());
    let ledger = Ledger {
        cluster: cluster.clone(),
        run,
        recorder: recorder.clone(),
        halt: halt.clone(),
        lock: lock.clone(),
        restore_command: restore_command(None, &options.access),
        state: State::default(),
    };
    let display = Display::new();
    let showing = tokio::spawn(supervisor::show(display.clone(), recorder.clone()));
    let finish_by_hand = restore_command(Some(&folder), &options.access);
    tokio::spawn(signals.obey(halt.clone(), recorder.clone(), display.clone(), finish_by_hand));
    let keeping = tokio::spawn(lock.clone().keep());
    let observer = Observer::start(&cluster, &plan.aims, &recorder);
    notifier.started();

    let drill = Drill { playbook, cluster, facts, recorder, halt, lock, ledger, observer };
    if AssertUnwindSafe(drill.play(plan, options.rounds)).catch_unwind().await.is_err() {
        drill.halt.stop(StopCause::Step, "gameday met an internal error; please report it");
    }
    drill.ledger.undo(|_, _| true, true).await;
    drill.halt.disarm();
    load.end_at(clock.now());
    keeping.abort();
    let _ = keeping.await;
    let (released, (), _) = tokio::join!(drill.lock.release(), drill.ledger.finish_announcements(), load.stop());
    if let Err(error) = released {
        drill.recorder.note(format!("The Lease was left to lapse ({error})"));
    }
    let _ = pump.await;
    drill.observer.stop().await;
    showing.abort();

    let result = conclude(&drill.recorder, &display).await;
    let exit = hand_over(&result, &folder, &drill.recorder, !options.echo_journal).await;
    notifier.ended(&result).await.iter().for_each(|warning| say(&drill.recorder.secrets.scrub(warning)));
    Ok(exit)
}

fn open_folder(prepared: &Prepared, out: Option<&Path>) -> Result<(PathBuf, Writer), Failure> {
    let folder = runs::create(out, &prepared.playbook.name, Utc::now())?;
    let journal = std::fs::write(folder.join(runs::PLAYBOOK), &prepared.playbook.redacted)
        .and_then(|()| Writer::create(&folder.join(runs::JOURNAL), prepared.options.echo_journal))
        .map_err(|error| {
            Failure::refused(format!("cannot write in {}: {error}; free some room, or pass --out", folder.display()))
        })?;
    Ok((folder, journal))
}

/// `result.json` gives the start in whole milliseconds, so the clock starts on one.
fn start_clock() -> (Clock, DateTime<Utc>) {
    let now = Utc::now();
    let excess = Duration::from_nanos(u64::from(now.timestamp_subsec_nanos() % 1_000_000));
    (Clock::started_ago(excess), now - excess)
}

fn header(
    prepared: &Prepared,
    started_at: DateTime<Utc>,
    mut targets: Vec<TargetInfo>,
    control: Option<Pace>,
) -> Header {
    let Prepared { playbook, options, facts, .. } = prepared;
    let is_drawn = |step: &Step| matches!(plan::selection(step).0, Some(Selection::Matching(it)) if it.random && it.seed.is_none());
    let seed = playbook.steps.iter().any(is_drawn).then_some(facts.seed);
    let with_seed = seed.filter(|_| options.seed.is_none()).map(|seed| format!(" --seed {seed}"));
    for probe in targets.iter_mut().map(|target| &mut target.probe) {
        (probe.url, probe.expect) = (prepared.scrub(&probe.url), prepared.scrub(&probe.expect));
    }
    let fresh_id = || format!("{}-{:04x}", started_at.format("%Y%m%d-%H%M%S"), fastrand::u16(..));
    Header {
        format: FORMAT,
        playbook: playbook.name.clone(),
        hypothesis: playbook.hypothesis.as_ref().map(|text| prepared.scrub(text)),
        started_at,
        setting: Setting {
            run: options.id.clone().unwrap_or_else(fresh_id),
            operator: options.operator.clone(),
            context: facts.cluster.context.clone().or(options.checked_context.clone()).unwrap_or_default(),
            server: facts.cluster.server.clone(),
            cluster_uid: facts.cluster.uid.clone().unwrap_or_default(),
            kubernetes: facts.cluster.kubernetes.clone(),
            gameday: env!("CARGO_PKG_VERSION").to_owned(),
            in_cluster: facts.cluster.context.is_none(),
            seed,
            rounds: options.rounds,
            command: options.command.clone() + &with_seed.unwrap_or_default(),
        },
        recovery: playbook.recovery,
        targets,
        control,
    }
}

/// Batches go by way of a task, so that the load's thread never waits for the analysis.
fn start_load(
    generators: Vec<Generator>,
    origin: Time,
    recorder: &Recorder,
) -> Result<(Load, JoinHandle<()>), Failure> {
    let paced = generators.into_iter().map(|generator| {
        let pace = generator.pace(origin);
        (generator, pace)
    });
    let (sender, mut batches) = mpsc::unbounded_channel();
    let load = probe::start(paced.collect(), recorder.clock, move |batch| drop(sender.send(batch)));
    let recorder = recorder.clone();
    let pump = tokio::spawn(async move {
        while let Some(batch) = batches.recv().await {
            recorder.record(Record::Requests(batch));
        }
    });
    Ok((load.map_err(Failure::refused)?, pump))
}

fn restore_command(folder: Option<&Path>, access: &[String]) -> String {
    let folder = folder.map(|folder| folder.to_string_lossy().into_owned());
    let words =
        ["gameday", "restore"].map(String::from).into_iter().chain(folder).chain(["--wait".into(), "--yes".into()]);
    text::shell(&words.chain(access.iter().cloned()).collect::<Vec<_>>())
}

async fn conclude(recorder: &Recorder, display: &Display) -> RunResult {
    let verdict = recorder.ask(super::progress::final_verdict);
    recorder.record(Record::End { verdict });
    recorder.ask(|analysis| display.show(analysis, recorder.clock.now()));
    display.close().await;
    recorder.ask(super::progress::result)
}

/// Writes the reports and the summary. A pass that left no evidence is none.
async fn hand_over(result: &RunResult, folder: &Path, recorder: &Recorder, to_stdout: bool) -> Exit {
    let journal = recorder.journal.close().await.map_err(|error| format!("the journal is cut short: {error}"));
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
