//! Analyses a stored journal.

use std::io::BufRead;

use super::Analysis;
use crate::journal::{Line, Reader};

/// Feeds a journal to a new analysis.
pub fn analyse(journal: impl BufRead) -> anyhow::Result<Analysis> {
    let (header, mut reader) = Reader::open(journal)?;
    let mut analysis = Analysis::new(header);
    while let Some(line) = reader.next_line()? {
        match line {
            Line::Entry(entry) => analysis.add(&entry),
            Line::Damaged => analysis.note_damaged_line(),
        }
    }
    Ok(analysis)
}
