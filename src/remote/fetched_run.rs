//! Turns a run that the cluster kept into a run folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::exit::RunnerExit;
use crate::analysis::result::RunResult;
use crate::journal::{Entry, Record};
use crate::model::Time;
use crate::runs;
use crate::terminal::exit::Exit;

/// A journal from the cluster, and its analysis.
pub struct FetchedRun {
    pub journal: Vec<u8>,
    pub result: RunResult,
}

impl FetchedRun {
    pub fn new(mut journal: Vec<u8>, runner: Option<&RunnerExit>) -> Result<Self> {
        if let Some(runner) = runner.filter(|runner| runner.by_successor) {
            add_successors_undos(&mut journal, runner);
        }
        let result = runs::replay(&journal[..])?;
        // This flag is what keeps `restore` from running a command that came from a cluster.
        ensure!(result.setting.in_cluster, "its journal was not written by a pod");
        Ok(Self { journal, result })
    }

    /// Writes the journal, the playbook and the reports into a folder that has been claimed.
    pub fn save(&self, folder: &Path, playbook: &str) -> Result<()> {
        for (name, content) in [(runs::JOURNAL, &self.journal[..]), (runs::PLAYBOOK, playbook.as_bytes())] {
            let path = folder.join(name);
            fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        }
        runs::write_reports(folder, &self.result)
    }
}

/// Adds what a successor did to a killed runner's journal, which ends with its changes still standing.
fn add_successors_undos(journal: &mut Vec<u8>, runner: &RunnerExit) {
    journal.truncate(memchr::memrchr(b'\n', journal).map_or(0, |end| end + 1));
    let mut last = Time::ZERO;
    let mut standing = Vec::new();
    for line in journal.split(|byte| *byte == b'\n') {
        let Ok(Entry { t, record }) = serde_json::from_slice(line) else { continue };
        last = t.max(last);
        match record {
            Record::End { .. } => return,
            Record::Changing { id, change, .. } if change.is_reversible() => standing.push(id),
            Record::Undone { id, ok: true, .. } => standing.retain(|other| *other != id),
            _ => {}
        }
    }
    let detail = Some("some time later, by the Job's second pod".to_owned());
    if runner.exit == Exit::NotRestored {
        standing.clear();
    }
    let undone = standing.into_iter().map(|id| Record::Undone { id, ok: true, detail: detail.clone(), by_hand: None });
    for record in [Record::Note { text: runner.message.clone() }].into_iter().chain(undone) {
        journal.extend(serde_json::to_vec(&Entry { t: last, record }).expect("records have only string keys"));
        journal.push(b'\n');
    }
}
