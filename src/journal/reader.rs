//! Reads a journal back, however its run ended.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail};

use super::{Entry, FORMAT, Header, Record};

const LONGEST_LINE: u64 = 64 << 20;

/// The lines of a journal after its header.
pub struct Reader<R> {
    source: R,
    line: Vec<u8>,
}

/// One whole line of a journal.
pub enum Line {
    Entry(Box<Entry>),
    Damaged,
}

impl<R: BufRead> Reader<R> {
    /// Reads the header, and refuses what is no journal or has a later format.
    pub fn open(source: R) -> Result<(Header, Self)> {
        let mut reader = Self { source, line: Vec::new() };
        if !reader.advance()? {
            bail!("the journal is empty: its run ended before anything was recorded or changed");
        }
        let first: serde_json::Value = serde_json::from_slice(&reader.line).unwrap_or_default();
        if let Some(format) = first["format"].as_u64().filter(|&format| format > FORMAT.into()) {
            bail!("the journal has format {format}, and this gameday reads up to {FORMAT}; upgrade gameday");
        }
        let Ok(Entry { record: Record::Header(header), .. }) = serde_json::from_slice(&reader.line) else {
            bail!("this is not a gameday journal: its first line is no header");
        };
        Ok((*header, reader))
    }

    /// The next line, or `None` at the end. A torn last line is what a killed run leaves, and is dropped.
    pub fn next_line(&mut self) -> Result<Option<Line>> {
        while self.advance()? {
            if let Ok(entry) = serde_json::from_slice(&self.line) {
                return Ok(Some(Line::Entry(entry)));
            }
            if self.line.ends_with(b"\n") && !self.line.trim_ascii().is_empty() {
                return Ok(Some(Line::Damaged));
            }
        }
        Ok(None)
    }

    /// Reads a line into the buffer, and returns whether there was one.
    fn advance(&mut self) -> Result<bool> {
        self.line.clear();
        let mut bounded = self.source.by_ref().take(LONGEST_LINE);
        Ok(bounded.read_until(b'\n', &mut self.line).context("cannot read the journal")? > 0)
    }
}
