//! Opens saved runs.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::{AFTER, BEFORE, FIX_JOURNAL, JOURNAL, PathError, RESULT};
use crate::analysis::replay::analyse;
use crate::analysis::result::RunResult;
use crate::journal::FORMAT;
use crate::report;

/// How far below a folder runs are looked for.
const DEPTH: usize = 3;

/// Opens a run's folder or its journal. A `result.json` kept alone opens too, with no data for charts.
pub fn open(path: &Path) -> Result<RunResult, PathError> {
    let file = match record_in(path) {
        Some(file) => file,
        None if path.is_dir() => {
            let inside = find(path).ok().and_then(|mut runs| runs.pop());
            let hint = inside.map(|run| format!(", such as {}", run.display())).unwrap_or_default();
            return Err(PathError(format!("{} holds no {JOURNAL}; name one run's folder{hint}", path.display())));
        }
        None => path.to_owned(),
    };
    let hint = "a run is a folder that `gameday run` wrote, or the journal in it";
    let result =
        read(&file).map_err(|error| PathError(format!("cannot open the run {}: {error:#}; {hint}", file.display())))?;
    Ok(if result.complete { result } else { outlived_journal(&file, &result).unwrap_or(result) })
}

/// The journal of a run's folder, or of the last part of a proof's that began.
pub fn last_journal(folder: &Path) -> PathBuf {
    let parts = [folder.join(AFTER).join(JOURNAL), folder.join(FIX_JOURNAL), folder.join(BEFORE).join(JOURNAL)];
    let own = folder.join(JOURNAL);
    parts.into_iter().find(|part| !own.exists() && part.is_file()).unwrap_or(own)
}

/// Rebuilds a run's result from its journal.
pub fn replay(journal: impl BufRead) -> anyhow::Result<RunResult> {
    Ok(report::result(analyse(journal)?.conclusion()))
}

/// The result of a run that outlived its journal, as on a disk that filled for a time. The verdict that it gave stands.
fn outlived_journal(journal: &Path, replayed: &RunResult) -> Option<RunResult> {
    let recorded = read(&journal.with_file_name(RESULT)).ok()?;
    (recorded.complete && recorded.setting.run == replayed.setting.run).then_some(recorded)
}

/// Whether a folder's reports were drawn while its run was unfinished, so that the journal may have grown since.
pub(super) fn has_interim_reports(folder: &Path) -> bool {
    read(&folder.join(RESULT)).is_ok_and(|result| !result.complete)
}

/// The folders of the runs at or below a folder, in order of name.
pub fn find(folder: &Path) -> Result<Vec<PathBuf>, PathError> {
    if !folder.exists() {
        return Err(PathError(format!("there is no folder {}; name the one that holds the runs", folder.display())));
    }
    let mut runs = Vec::new();
    collect(folder, DEPTH, &mut runs).map_err(|error| PathError(format!("{error:#}")))?;
    runs.sort();
    Ok(runs)
}

fn collect(folder: &Path, depth: usize, runs: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    if record_in(folder).is_some() {
        runs.push(folder.to_owned());
    } else if depth > 0 {
        let unreadable = || format!("cannot list the runs in {}", folder.display());
        for entry in fs::read_dir(folder).with_context(unreadable)? {
            let entry = entry.with_context(unreadable)?;
            // A link such as `latest` would count a run twice.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                collect(&entry.path(), depth - 1, runs)?;
            }
        }
    }
    Ok(())
}

fn record_in(folder: &Path) -> Option<PathBuf> {
    [JOURNAL, RESULT].into_iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

fn read(path: &Path) -> anyhow::Result<RunResult> {
    let file = BufReader::new(File::open(path)?);
    if path.extension().is_none_or(|extension| extension != "json") {
        return replay(file);
    }
    let result: serde_json::Value = serde_json::from_reader(file)?;
    if result["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
        bail!("it has format {}, and this gameday reads up to {FORMAT}; upgrade gameday", result["format"]);
    }
    Ok(serde_json::from_value(result)?)
}
