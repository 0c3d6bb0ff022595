//! Writes reports and their charts.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::open::has_interim_reports;
use super::{COMPARISON_PAGE, JUNIT, REPORT, RESULT};
use crate::analysis::result::RunResult;
use crate::report::{self, Document};

/// A file's name and content.
type File = (String, String);

/// Writes `result.json`, `junit.xml`, `fixes.yaml`, and `report.md` with its charts.
pub fn write_reports(folder: &Path, result: &RunResult) -> anyhow::Result<()> {
    run_files(result)?.iter().try_for_each(|file| write(folder, file))
}

/// Writes the files that are not there, and returns their paths. What a finished run wrote is never replaced.
pub fn write_missing(folder: &Path, result: &RunResult) -> anyhow::Result<Vec<PathBuf>> {
    let interim = has_interim_reports(folder);
    let is_missing = |(name, content): &File| match fs::read(folder.join(name)) {
        Ok(present) => interim && present != content.as_bytes(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    let missing = run_files(result)?.into_iter().filter(is_missing);
    missing.map(|file| write(folder, &file).map(|()| folder.join(file.0))).collect()
}

/// Writes a document as Markdown, with its charts beside it.
pub fn write_document(folder: &Path, name: &str, document: &Document) -> anyhow::Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    document_files(name, document).iter().try_for_each(|file| write(folder, file))
}

/// Writes a proof's page, and its figures as `comparison.json`.
pub fn write_proof(folder: &Path, page: &Document, figures: &impl serde::Serialize) -> anyhow::Result<()> {
    write_document(folder, COMPARISON_PAGE, page)?;
    write(folder, &("comparison.json".into(), serde_json::to_string_pretty(figures)? + "\n"))
}

/// The figures come first, in case the disk fills.
fn run_files(result: &RunResult) -> anyhow::Result<Vec<File>> {
    let mut files =
        vec![(RESULT.into(), serde_json::to_string_pretty(result)? + "\n"), (JUNIT.into(), report::junit(result))];
    // A run that did not follow workloads has no evidence to make it from.
    if result.impact_is_whole || !result.fixes.is_empty() {
        files.push((report::FIXES.into(), report::fixes(result)));
    }
    files.extend(document_files(REPORT, &report::run(result)));
    Ok(files)
}

fn document_files(name: &str, document: &Document) -> Vec<File> {
    let charts = document.charts().map(|chart| (chart.file.clone(), chart.svg.clone()));
    std::iter::once((name.to_owned(), document.markdown())).chain(charts).collect()
}

/// A file is whole or absent, so that `report` can supply what a dying run could not.
fn write(folder: &Path, (name, content): &File) -> anyhow::Result<()> {
    let path = folder.join(name);
    let draft = folder.join(format!(".{name}.{}", std::process::id()));
    let written = fs::write(&draft, content).and_then(|()| fs::rename(&draft, &path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}
