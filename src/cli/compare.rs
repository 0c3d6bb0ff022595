//! `gameday compare`

use std::path::PathBuf;

use serde::Serialize;

use super::format::Output;
use crate::analysis::compare::{Comparison, compare};
use crate::journal::FORMAT;
use crate::terminal::exit::{Exit, Failure};
use crate::{report, runs};

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 better or no real difference, 1 worse, 5 not comparable, 2 bad input.")]
pub struct Args {
    /// The run before the change: its folder, or its journal
    before: PathBuf,
    /// The run after it
    after: PathBuf,
    /// A change that gameday cannot see, such as the control plane's timers
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    changed: Vec<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Json<'a> {
    format: u32,
    headline: String,
    #[serde(flatten)]
    comparison: &'a Comparison,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let (before, after) = (runs::open(&args.before)?, runs::open(&args.after)?);
    let comparison = &compare(&before, &after, &args.changed);
    let json = Json { format: FORMAT, headline: report::comparison_headline(&before, &after, comparison), comparison };
    args.output.deliver("comparison.md", report::comparison(&before, &after, comparison), &json)?;
    Ok(comparison.verdict.exit())
}
