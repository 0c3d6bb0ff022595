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
use super::entry::Entry;

pub const BATCH_BYTES: usize = 1 << 20;
const MOST_THREADS: usize = 8;

#[derive(Default)]
struct Batch {
    text: String,
    /// How many of the file's lines come before it.
    skipped: usize,
}

pub fn read(mut input: impl BufRead, saved: &mut Saved) -> Result<()> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    let (mut parsers, mut batch, mut line, mut in_items) = (VecDeque::new(), Batch::default(), String::new(), false);
    for number in 0_usize.. {
        line.clear();
        if input.read_line(&mut line)? == 0 {
            break;
        }
        if in_items && line.starts_with("- ") && batch.text.len() > BATCH_BYTES {
            parsers.push_back(batch.start()?);
            batch = Batch { text: "items:\n".into(), skipped: number - 1 };
            // One more than there are cores, so that none idles while the next batch is read.
            if parsers.len() > threads
                && let Some(oldest) = parsers.pop_front()
            {
                saved.append(finish(oldest)?);
            }
        } else if line.starts_with(char::is_alphabetic) || line.starts_with("---") {
            in_items = line.trim_end() == "items:";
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

impl Batch {
    fn start(self) -> Result<JoinHandle<Result<Saved>>> {
        thread::Builder::new().spawn(move || self.parse()).context("cannot start a thread")
    }

    fn parse(&self) -> Result<Saved> {
        let mut saved = Saved::default();
        let mut documents = serde_yaml::Deserializer::from_str(&self.text);
        let read = documents.try_for_each(|document| Entry::of(&mut saved).deserialize(document));
        match self.skipped {
            0 => read?,
            skipped => read.with_context(|| format!("counting from line {}", skipped + 1))?,
        }
        Ok(saved)
    }
}
