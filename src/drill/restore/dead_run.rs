//! What a dead run's folder adds to the marks in the cluster.

use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Kind, Leftover};
use crate::analysis::replay::analyse;
use crate::drill::command;
use crate::k8s::client::{Cluster, identity};
use crate::model::Change;
use crate::playbook::HIDDEN;
use crate::terminal::exit::Failure;
use crate::terminal::output::say;
use crate::{runs, text};

/// In a run's folder: the ids of the changes that `restore` has undone, so that no undo runs twice.
const RESTORED: &str = "restored.txt";

pub struct DeadRun {
    folder: PathBuf,
    pub run: String,
    cluster_uid: String,
    server: String,
    /// Its journal came out of the cluster.
    fetched: bool,
    /// The changes that the run did not undo, the last first.
    open: Vec<(usize, Change)>,
}

impl DeadRun {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = if path.is_dir() { path.join(runs::JOURNAL) } else { path.to_owned() };
        let reading = || analyse(BufReader::new(File::open(&file)?));
        let analysis =
            reading().with_context(|| format!("cannot open {}; `gameday restore` works without it", file.display()))?;
        let setting = analysis.header().setting.clone();
        Ok(Self {
            folder: file.parent().unwrap_or(Path::new("")).to_owned(),
            run: setting.run,
            cluster_uid: setting.cluster_uid,
            server: setting.server,
            fetched: setting.in_cluster,
            open: analysis.outstanding().rev().map(|(id, change)| (id, change.clone())).collect(),
        })
    }

    pub async fn belongs_to(&self, cluster: &Cluster) -> Result<(), Failure> {
        let is_same = match identity::identify(cluster).await?.uid {
            Some(uid) if !self.cluster_uid.is_empty() => uid == self.cluster_uid,
            _ => cluster.server == self.server,
        };
        is_same.then_some(()).ok_or_else(|| {
            let (theirs, ours) = (&self.server, &cluster.server);
            Failure::refused(format!(
                "refused: that run was on another cluster ({theirs}) than this ({ours}); pass --context"
            ))
        })
    }

    /// Puts the journal's fuller account in place of the cluster's.
    pub fn complete(&self, found: &mut Vec<Leftover>) {
        let undone = fs::read_to_string(self.folder.join(RESTORED)).unwrap_or_default();
        let is_undone = |id: usize| undone.lines().any(|line| line.parse() == Ok(id));
        for (id, change) in self.open.iter().filter(|(id, _)| !is_undone(*id) && !self.fetched) {
            // A Node that has vanished took its mark with it, and only the journal knows.
            if let Change::Cordon { node, .. } = change {
                found.retain(|leftover| leftover.cordoned() != Some(node));
                found.push(Leftover { run: self.run.clone(), id: Some(*id), kind: Kind::Undoable(change.clone()) });
            }
            let (Change::Kill { undo, .. } | Change::Exec { undo, .. }) = change else { continue };
            // A secret was taken out of it, or it names a path from another folder.
            let is_whole = !undo.iter().any(|word| word.contains(HIDDEN));
            let kind = if is_whole && undo.first().is_some_and(|program| command::exists(program)) {
                Kind::Undoable(change.clone())
            } else if let Change::Kill { node, .. } = change {
                say(&format!("This undo cannot be run from here as it stands: {}", text::shell(undo)));
                Kind::Killed(node.clone())
            } else {
                Kind::ByHand(format!("its undo cannot be run from here as it stands: {}", text::shell(undo)))
            };
            found.retain(|leftover| leftover.id != Some(*id));
            found.push(Leftover { run: self.run.clone(), id: Some(*id), kind });
        }
        found.sort_by_key(|leftover| leftover.id.map(std::cmp::Reverse));
    }

    pub fn note_undone(&self, id: usize) {
        let path = self.folder.join(RESTORED);
        let noted = File::options().create(true).append(true).open(&path).and_then(|mut file| writeln!(file, "{id}"));
        if let Err(error) = noted {
            say(&format!("Cannot write {} ({error}), so `restore RUN` would offer this undo again.", path.display()));
        }
    }
}
