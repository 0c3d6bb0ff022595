//! How `compare`, `history` and `prove` hand over what they found.

use std::path::PathBuf;

use serde::Serialize;

use super::{print, print_json, say};
use crate::report::Document;
use crate::runs;
use crate::terminal::exit::Failure;

/// The flags that say how and where the output goes.
#[derive(clap::Args)]
pub struct Output {
    #[command(flatten)]
    printing: Printing,
    /// Also write the Markdown and its charts into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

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

/// The forms in which a comparison or a history is printed.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For a terminal
    Text,
    /// For a pull request or a CI job's summary; charts need --out
    Markdown,
    /// One self-contained page, with charts
    Html,
    /// The figures, for scripts
    Json,
}

impl Output {
    /// `file` is the Markdown's name under `--out`.
    pub fn deliver(&self, file: &str, document: Document, figures: &impl Serialize) -> Result<(), Failure> {
        if let Some(folder) = &self.out {
            runs::write_document(folder, file, &document).map_err(Failure::usage)?;
            say(&format!("Wrote {}", folder.join(file).display()));
        }
        self.printing.print(document, figures, self.out.is_some())
    }
}

impl Printing {
    pub fn print(&self, document: Document, figures: &impl Serialize, has_chart_files: bool) -> Result<(), Failure> {
        match if self.json { Format::Json } else { self.format } {
            Format::Text => print(&document.terminal()),
            Format::Markdown if has_chart_files => print(&document.markdown()),
            Format::Markdown => print(&document.without_charts().markdown()),
            Format::Html => print(&document.html()),
            Format::Json => print_json(figures),
        }
    }
}
