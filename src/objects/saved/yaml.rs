//! Cuts a long YAML list into batches, and parses several at once.
//!
//! The parser is slow, and holds a whole document at many times its size.

use std::io::BufRead;
use std::num::NonZero;
use std::thread;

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
    let (mut whole, mut batch, mut line, mut in_items) = (Vec::new(), Batch::default(), String::new(), false);
    for number in 0_usize.. {
        line.clear();
        if input.read_line(&mut line)? == 0 {
            break;
        }
        if in_items && line.starts_with("- ") && batch.text.len() > BATCH_BYTES {
            whole.push(std::mem::replace(&mut batch, Batch { text: "items:\n".into(), skipped: number - 1 }));
            if whole.len() == threads {
                parse_all(&std::mem::take(&mut whole), saved)?;
            }
        } else if line.starts_with(char::is_alphabetic) || line.starts_with("---") {
            in_items = line.trim_end() == "items:";
        }
        batch.text.push_str(&line);
    }
    whole.push(batch);
    parse_all(&whole, saved)
}

fn parse_all(batches: &[Batch], saved: &mut Saved) -> Result<()> {
    thread::scope(|scope| {
        let start = |batch| thread::Builder::new().spawn_scoped(scope, move || Batch::parse(batch));
        for parser in batches.iter().map(start).collect::<Vec<_>>() {
            saved.append(parser?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(())
    })
}

impl Batch {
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
