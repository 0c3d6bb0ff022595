//! Reads a journal back, however its run ended.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail};

use super::Analysis;
use super::result::RunResult;
use crate::journal::{Entry, FORMAT, Record};

const LONGEST_LINE: u64 = 64 << 20;

/// Rebuilds a run's figures.
pub fn replay(journal: impl BufRead) -> Result<RunResult> {
    Ok(analyse(journal)?.into_result())
}

/// Feeds a journal to a new analysis. A torn last line is what a killed run leaves, and is dropped.
pub fn analyse(mut journal: impl BufRead) -> Result<Analysis> {
    let mut line = Vec::new();
    let mut next = |line: &mut Vec<u8>| -> Result<bool> {
        line.clear();
        let length = journal.by_ref().take(LONGEST_LINE).read_until(b'\n', line).context("cannot read the journal")?;
        Ok(length > 0)
    };

    if !next(&mut line)? {
        bail!("the journal is empty: its run ended before anything was recorded or changed");
    }
    let first: serde_json::Value = serde_json::from_slice(&line).unwrap_or_default();
    if let Some(format) = first["format"].as_u64().filter(|&format| format > FORMAT.into()) {
        bail!("the journal has format {format}, and this gameday reads up to {FORMAT}; upgrade gameday");
    }
    let Ok(Entry { record: Record::Header(header), .. }) = serde_json::from_slice(&line) else {
        bail!("this is not a gameday journal: its first line is no header");
    };

    let mut analysis = Analysis::new(*header);
    while next(&mut line)? {
        match serde_json::from_slice(&line) {
            Ok(entry) => analysis.add(&entry),
            Err(_) if line.ends_with(b"\n") && !line.trim_ascii().is_empty() => analysis.note_damaged_line(),
            Err(_) => {}
        }
    }
    Ok(analysis)
}
