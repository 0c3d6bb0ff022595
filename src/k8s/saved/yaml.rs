//! Cuts a long YAML list into batches, and parses several at once.
//!
//! The parser is slow, and holds a whole document at many times its size.

use std::collections::VecDeque;
use std::io::BufRead;
use std::num::NonZero;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use serde::de::DeserializeSeed;

use super::Saved;
use super::walker::ListWalker;

pub const BATCH_BYTES: usize = 1 << 20;
const MOST_THREADS: usize = 8;

/// Whole items of the list, which one thread parses.
#[derive(Default)]
struct YamlChunk {
    text: String,
    /// How many of the file's lines come before it.
    skipped: usize,
}

/// Where in a document the lines so far have got to.
#[derive(Default)]
struct Outline {
    /// The line that gives the list's kind, which the items of a typed list depend on.
    kind: String,
    in_items: bool,
    /// How far the items' dashes are indented, once one has been seen.
    indent: Option<usize>,
}

impl Outline {
    /// Takes the next line, and says whether it begins a document or an item.
    fn can_cut_before(&mut self, line: &str) -> bool {
        if line.strip_prefix("---").is_some_and(|rest| rest.starts_with(char::is_whitespace)) {
            *self = Self::default();
            return true;
        }
        if line.starts_with(char::is_alphabetic) {
            (self.in_items, self.indent) = (line.trim_end() == "items:", None);
            if line.starts_with("kind:") {
                line.clone_into(&mut self.kind);
            }
        }
        let text = line.trim_ascii_start();
        if !self.in_items || !text.starts_with("- ") {
            return false;
        }
        let indent = line.len() - text.len();
        let is_later_item = self.indent == Some(indent);
        self.indent.get_or_insert(indent);
        is_later_item
    }

    /// What a batch that begins here must start with.
    fn head(&self) -> String {
        if self.in_items { format!("{}items:\n", self.kind) } else { String::new() }
    }
}

pub fn read(mut input: impl BufRead, saved: &mut Saved) -> Result<()> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    let (mut parsers, mut batch, mut outline) = (VecDeque::new(), YamlChunk::default(), Outline::default());
    let mut line = String::new();
    for number in 0_usize.. {
        line.clear();
        if input.read_line(&mut line)? == 0 {
            break;
        }
        if outline.can_cut_before(&line) && batch.text.len() > BATCH_BYTES {
            parsers.push_back(batch.start()?);
            let text = outline.head();
            batch = YamlChunk { skipped: number.saturating_sub(text.lines().count()), text };
            // One more than there are cores, so that none idles while the next batch is read.
            if parsers.len() > threads
                && let Some(oldest) = parsers.pop_front()
            {
                saved.append(finish(oldest)?);
            }
        }
        batch.text.push_str(&line);
    }
    parsers.push_back(batch.start()?);
    for parser in parsers {
        saved.append(finish(parser)?);
    }
    Ok(())
}

fn finish(parser: JoinHandle<Result<Saved>>) -> Result<Saved> {
    parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl YamlChunk {
    fn start(self) -> Result<JoinHandle<Result<Saved>>> {
        thread::Builder::new().spawn(move || self.parse()).context("cannot start a thread")
    }

    fn parse(&self) -> Result<Saved> {
        let mut saved = Saved::default();
        let mut documents = serde_yaml::Deserializer::from_str(&self.text);
        let read = documents.try_for_each(|document| ListWalker::of(&mut saved).deserialize(document));
        match self.skipped {
            0 => read?,
            skipped => read.with_context(|| format!("counting from line {}", skipped + 1))?,
        }
        Ok(saved)
    }
}
