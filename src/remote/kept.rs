//! Turns a run that the cluster kept into a run folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::analysis::replay::replay;
use crate::analysis::result::RunResult;
use crate::journal::{Entry, Record};
use crate::k8s::client::archive::Ending;
use crate::model::Change;
use crate::runs;
use crate::terminal::exit::Exit;

pub struct Run {
    pub journal: Vec<u8>,
    pub result: RunResult,
}

impl Run {
    pub fn new(mut journal: Vec<u8>, ending: Option<&Ending>) -> Result<Self> {
        if let Some(ending) = ending.filter(|ending| ending.by_successor) {
            add_epilogue(&mut journal, ending);
        }
        let result = replay(&journal[..])?;
        // This flag is what keeps `restore` from running a command that came from a cluster.
        ensure!(result.setting.in_cluster, "its journal was not written by a pod");
        Ok(Self { journal, result })
    }

    /// Into a folder that has been claimed.
    pub fn save(&self, folder: &Path, playbook: &str) -> Result<()> {
        for (name, content) in [(runs::JOURNAL, &self.journal[..]), (runs::PLAYBOOK, playbook.as_bytes())] {
            let path = folder.join(name);
            fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        }
        runs::write_reports(folder, &self.result)
    }
}

/// A killed runner's journal ends with its changes still standing, which its successor has undone since.
fn add_epilogue(journal: &mut Vec<u8>, ending: &Ending) {
    journal.truncate(memchr::memrchr(b'\n', journal).map_or(0, |end| end + 1));
    let (mut last, mut standing) = (Default::default(), Vec::new());
    for line in journal.split(|byte| *byte == b'\n') {
        let Ok(Entry { t, record }) = serde_json::from_slice(line) else { continue };
        last = t.max(last);
        match record {
            Record::End { .. } => return,
            Record::Changing { change: Change::DeleteNode { .. }, .. } => {}
            Record::Changing { id, .. } => standing.push(id),
            Record::Undone { id, ok: true, .. } => standing.retain(|other| *other != id),
            _ => {}
        }
    }
    let detail = Some("some time later, by the Job's second pod".to_owned());
    let undone = standing.into_iter().filter(|_| ending.exit != Exit::NotRestored);
    let undone = undone.map(|id| Record::Undone { id, ok: true, detail: detail.clone(), by_hand: None });
    for record in [Record::Note { text: ending.message.clone() }].into_iter().chain(undone) {
        journal.extend(serde_json::to_vec(&Entry { t: last, record }).expect("records have only string keys"));
        journal.push(b'\n');
    }
}
