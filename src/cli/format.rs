//! How `compare`, `history` and `prove` hand over what they found.

use std::path::Path;

use serde::Serialize;

use super::{print, print_json, say};
use crate::report::Document;
use crate::runs;
use crate::terminal::exit::Failure;

/// The flags that say what is printed.
#[derive(clap::Args)]
pub struct Printing {
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

/// The forms in which a page is printed.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    Text,
    /// For a pull request or a CI job's summary; charts need --out
    Markdown,
    /// One self-contained page, with charts
    Html,
    /// The figures, for scripts
    Json,
}

/// Writes a page and its charts under `--out`, if that was given.
pub fn write_page(out: Option<&Path>, file: &str, page: &Document) -> Result<(), Failure> {
    if let Some(folder) = out {
        runs::write_document(folder, file, page).map_err(Failure::usage)?;
        say(&format!("Wrote {}", folder.join(file).display()));
    }
    Ok(())
}

impl Printing {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }
}

impl Format {
    pub fn print(self, document: Document, figures: &impl Serialize, has_chart_files: bool) -> Result<(), Failure> {
        match self {
            Format::Text => print(&document.terminal()),
            Format::Markdown if has_chart_files => print(&document.markdown()),
            Format::Markdown => print(&document.without_charts().markdown()),
            Format::Html => print(&document.html()),
            Format::Json => print_json(figures),
        }
    }
}
