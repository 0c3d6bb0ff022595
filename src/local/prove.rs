//! Gives a proof its folder, its question and its drills.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::Utc;

use super::run::{Outputs, drill};
use super::signals::Interrupts;
use super::start_probes;
use crate::analysis::proof::FixProof;
use crate::analysis::result::RunResult;
use crate::command::{Commands, Processes};
use crate::drill::{DrillHandle, Prepared};
use crate::journal::{JournalFile, JournalStore};
use crate::proof::{self, Host, Preview, Request, Stage};
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::say;
use crate::terminal::prompt;
use crate::{report, runs};

/// This process, as the host of one proof.
struct ThisProcess {
    folder: PathBuf,
    yes: bool,
    interrupts: Interrupts,
    finish_by_hand: String,
}

/// Runs a proof whose plan `confirm` has accepted, and returns it with its folder.
pub async fn prove(
    first: Prepared,
    request: Request,
    out: Option<&Path>,
    yes: bool,
) -> Result<(FixProof, PathBuf), Failure> {
    let interrupts = Interrupts::listen()?;
    let folder = runs::create_for(
        out,
        &first.playbook.name,
        &first.redactor.scrub_written(&first.playbook.redacted),
        Utc::now(),
    )?;
    let finish_by_hand = first.options.restore_command(Some(&folder.to_string_lossy()));
    let host = ThisProcess { folder, yes, interrupts, finish_by_hand };
    Ok((Box::pin(proof::prove(&host, first, request)).await?, host.folder))
}

/// Shows a fix. Values that may be secret are shown only to someone who is about to be asked.
pub fn show_fix(previews: &[Preview], yes: bool) {
    for preview in previews {
        let change = &preview.change;
        let diff = if yes { change.diff.clone() } else { preview.full_diff() };
        say(&format!("{}{}\n{diff}", change.object, if change.creates { " (new)" } else { "" }));
    }
    previews
        .iter()
        .flat_map(|it| report::fix_warnings(&it.change))
        .for_each(|warning| say(&format!("Warning: {warning}")));
}

impl Host for ThisProcess {
    type Error = Failure;

    fn commands(&self) -> Arc<dyn Commands> {
        Arc::new(Processes)
    }

    async fn drill(
        &self,
        stage: Stage,
        prepared: Prepared,
        enclosing: Option<&DrillHandle>,
    ) -> Result<RunResult, Failure> {
        let folder = self.folder.join(if stage == Stage::After { runs::AFTER } else { runs::BEFORE });
        let ready = start_probes(prepared).await?;
        if stage == Stage::BeforeAgain {
            std::fs::rename(&folder, self.folder.join(runs::FIRST))
                .map_err(|error| Failure::refused(format!("cannot move {}: {error}", folder.display())))?;
        }
        say(if stage == Stage::After { "\nThe drill with the fix:" } else { "\nThe drill without the fix:" });
        let outputs = Outputs { folder: Some(&folder), enclosing, keeps_stdout_free: true, ..Outputs::default() };
        match drill(ready, outputs, &self.interrupts).await? {
            (result, exit) if exit == Exit::of(&result) => Ok(result),
            (_, exit) => Err(Failure::new(exit, format!("its record in {} could not be written", folder.display()))),
        }
    }

    async fn agree(&self, previews: &[Preview]) -> Result<(), Failure> {
        say("\nThe fix, by the API server's dry run:\n");
        show_fix(previews, self.yes);
        say("A new pod template replaces the pods, and so does its revert. No abort limit watches over that.");
        tokio::select! {
            biased;
            signal = self.interrupts.first() => Err(Failure::refused(signal)),
            answer = prompt::agree("Apply this fix, and drill again?", self.yes) => {
                answer.map_err(|_| Failure::refused("it was not confirmed"))
            }
        }
    }

    fn journal(&self) -> Result<Arc<dyn JournalStore>, Failure> {
        let path = self.folder.join(runs::FIX_JOURNAL);
        let journal = JournalFile::create(&path, None::<std::io::Stdout>);
        Ok(Arc::new(journal.map_err(|error| Failure::refused(format!("cannot write {}: {error}", path.display())))?))
    }

    fn follow(&self, session: &DrillHandle) {
        self.interrupts.add(session.clone(), self.finish_by_hand.clone());
    }

    fn tell(&self, line: &str) {
        say(line);
    }
}
