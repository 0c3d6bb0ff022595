//! How a runner ended, and the exit code that `run --in-cluster` makes of all that it knows.

use crate::k8s::client::archive::{ArchivedRun, ExitRecord};
use crate::terminal::exit::{Exit, Failure};

/// How a runner ended, by its own word or by its successor's.
#[derive(Debug, Clone, PartialEq)]
pub struct RunnerExit {
    pub exit: Exit,
    /// Why. It is empty if the journal tells.
    pub message: String,
    /// The runner was killed, and this is from the pod that tidied up after it.
    pub by_successor: bool,
}

impl RunnerExit {
    /// That of an archived run, if it has one whose code is known.
    pub fn of(run: &ArchivedRun) -> Option<Self> {
        use Exit::{Aborted, Fail, Inconclusive, NotRestored, Pass, Refused, Usage};
        let ExitRecord { code, message, by_successor } = run.exit()?;
        let known = [Pass, Fail, Usage, Refused, Aborted, Inconclusive, NotRestored];
        Some(Self { exit: known.into_iter().find(|exit| *exit as u8 == code)?, message, by_successor })
    }

    pub fn to_record(&self) -> ExitRecord {
        ExitRecord { code: self.exit as u8, message: self.message.clone(), by_successor: self.by_successor }
    }
}

/// What was got from the archive once a Job was over.
pub enum Retrieved {
    /// The archive has nothing of the Job's.
    Nothing { log_showed_a_drill: bool },
    /// Its journal cannot be read, for this reason.
    Unreadable(String),
    /// A run. One that never began its drill has no journal.
    Run { runner: Option<RunnerExit>, journal: Option<Replayed> },
}

/// What a run's journal says, and whether it reached a run folder.
pub struct Replayed {
    /// The exit code that stands for its result.
    pub exit: Exit,
    /// It goes on to the drill's end.
    pub complete: bool,
    pub save_error: Option<String>,
}

impl Retrieved {
    /// Whether this machine now has all that the archive holds, which may therefore go.
    pub fn is_copied(&self) -> bool {
        match self {
            Self::Nothing { .. } | Self::Unreadable(_) => false,
            Self::Run { journal, .. } => journal.as_ref().is_none_or(|journal| journal.save_error.is_none()),
        }
    }

    /// How the command ends. `withdrawn` is why it removed the Job, if it did, and `fetch` gets the run later.
    pub fn conclude(self, withdrawn: Option<Failure>, fetch: &str) -> Result<Exit, Failure> {
        let not_copied =
            |exit, why| Failure::new(exit, format!("{why}; the run is still in the cluster, for `{fetch}`"));
        let (runner, journal) = match self {
            Self::Nothing { log_showed_a_drill: true } => {
                let why =
                    "the drill ran, but its run has been removed from the cluster, perhaps by `gameday fetch --delete`";
                return Err(Failure::new(Exit::Inconclusive, why));
            }
            Self::Nothing { log_showed_a_drill: false } => {
                let otherwise = || Failure::refused("the Job was removed, or failed, before its drill began");
                return Err(withdrawn.unwrap_or_else(otherwise));
            }
            Self::Unreadable(why) => return Err(not_copied(Exit::Inconclusive, why)),
            Self::Run { runner, journal } => (runner, journal),
        };
        let exit = known_exit(runner.as_ref(), journal.as_ref());
        let has_report = journal.is_some();
        if let Some(why) = journal.and_then(|journal| journal.save_error) {
            let exit = match exit {
                // A pass that left no evidence is none.
                Some(Exit::Pass) => Exit::Inconclusive,
                Some(exit) => exit,
                None => Exit::NotRestored,
            };
            return Err(not_copied(exit, why));
        }
        let message = runner.map(|runner| runner.message).unwrap_or_default();
        match exit {
            Some(exit) if !message.is_empty() => Err(Failure::new(exit, message)),
            Some(exit) if has_report => Ok(exit),
            Some(_) | None => {
                let why = withdrawn.map(|failure| format!(" ({failure})")).unwrap_or_default();
                let message = format!("the runner died and no pod took over{why}; run `gameday restore`");
                Err(Failure::new(Exit::NotRestored, message))
            }
        }
    }
}

/// The drill's exit code, if anything tells. The runner's own word stands. Without that the journal decides, as long
/// as it shows all that was changed: it is complete, or a successor has undone the rest.
fn known_exit(runner: Option<&RunnerExit>, journal: Option<&Replayed>) -> Option<Exit> {
    match (runner, journal) {
        (Some(runner), Some(journal)) if runner.by_successor => {
            let is_settled = journal.complete || runner.exit != Exit::NotRestored;
            Some(if is_settled { journal.exit } else { runner.exit })
        }
        (Some(runner), _) => Some(runner.exit),
        (None, Some(journal)) if journal.complete => Some(journal.exit),
        (None, _) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Exit::*;
    use super::*;

    fn runner(exit: Exit, message: &str) -> Option<RunnerExit> {
        Some(RunnerExit { exit, message: message.into(), by_successor: false })
    }

    fn successor(exit: Exit) -> Option<RunnerExit> {
        Some(RunnerExit { exit, message: "killed".into(), by_successor: true })
    }

    fn complete(exit: Exit) -> Option<Replayed> {
        Some(Replayed { exit, complete: true, save_error: None })
    }

    fn cut_short(exit: Exit) -> Option<Replayed> {
        Some(Replayed { exit, complete: false, save_error: None })
    }

    fn unsaved(journal: Option<Replayed>) -> Option<Replayed> {
        journal.map(|journal| Replayed { save_error: Some("disk full".into()), ..journal })
    }

    /// The exit code, and the message, which is empty if there is none.
    fn conclusion(retrieved: Retrieved, withdrawn: Option<Failure>) -> (Exit, String) {
        match retrieved.conclude(withdrawn, "fetch") {
            Ok(exit) => (exit, String::new()),
            Err(failure) => (failure.exit, failure.message),
        }
    }

    const DIED: &str = "the runner died and no pod took over; run `gameday restore`";
    const NOT_SAVED: &str = "disk full; the run is still in the cluster, for `fetch`";

    #[test]
    fn the_runner_decides_and_then_a_journal_that_shows_everything() {
        let cases = [
            (runner(Pass, ""), complete(Pass), Pass, ""),
            (runner(Fail, ""), complete(Fail), Fail, ""),
            (runner(NotRestored, ""), complete(Pass), NotRestored, ""),
            (runner(Aborted, "not filed"), cut_short(NotRestored), Aborted, "not filed"),
            (runner(Refused, "outside the window"), None, Refused, "outside the window"),
            (runner(Pass, ""), None, NotRestored, DIED),
            (successor(Aborted), cut_short(Aborted), Aborted, "killed"),
            (successor(Aborted), cut_short(NotRestored), NotRestored, "killed"),
            (successor(Aborted), complete(Fail), Fail, "killed"),
            (successor(Aborted), None, Aborted, "killed"),
            (successor(NotRestored), cut_short(Aborted), NotRestored, "killed"),
            (successor(NotRestored), complete(Fail), Fail, "killed"),
            (None, complete(Pass), Pass, ""),
            (None, cut_short(Aborted), NotRestored, DIED),
            (None, None, NotRestored, DIED),
            (runner(Pass, ""), unsaved(complete(Pass)), Inconclusive, NOT_SAVED),
            (runner(Fail, ""), unsaved(complete(Fail)), Fail, NOT_SAVED),
            (None, unsaved(cut_short(Aborted)), NotRestored, NOT_SAVED),
        ];
        for (row, (runner, journal, exit, message)) in cases.into_iter().enumerate() {
            let retrieved = Retrieved::Run { runner, journal };
            assert_eq!(retrieved.is_copied(), message != NOT_SAVED, "row {row}");
            assert_eq!(conclusion(retrieved, None), (exit, message.into()), "row {row}");
        }
    }

    #[test]
    fn a_run_that_is_missing_or_unreadable_never_passes() {
        let interrupted = || Some(Failure::new(Aborted, "interrupted"));
        let cases = [
            (Retrieved::Nothing { log_showed_a_drill: true }, interrupted(), Inconclusive, "has been removed"),
            (Retrieved::Nothing { log_showed_a_drill: false }, interrupted(), Aborted, "interrupted"),
            (Retrieved::Nothing { log_showed_a_drill: false }, None, Refused, "before its drill began"),
            (Retrieved::Unreadable("a hole".into()), None, Inconclusive, "a hole; the run is still in the cluster"),
        ];
        for (retrieved, withdrawn, exit, says) in cases {
            assert!(!retrieved.is_copied(), "{says}");
            let found = conclusion(retrieved, withdrawn);
            assert!(found.0 == exit && found.1.contains(says), "{says}: {found:?}");
        }
        let (exit, message) = conclusion(Retrieved::Run { runner: None, journal: None }, interrupted());
        assert!(exit == NotRestored && message.contains("took over (interrupted);"), "{message}");
    }
}
