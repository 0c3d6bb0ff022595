//! `gameday compare`

use std::path::PathBuf;

use super::format::{Printing, write_page};
use crate::analysis::compare::{ComparisonVerdict, compare};
use crate::terminal::exit::{Exit, Failure};
use crate::{report, runs};

/// The arguments of `gameday compare`.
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
    printing: Printing,
    /// Also write the Markdown and its charts into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let (before, after) = (runs::open(&args.before)?, runs::open(&args.after)?);
    let comparison = &compare(&before, &after, &args.changed);
    let json = report::comparison_json(&before, &after, comparison);
    let page = report::comparison(&before, &after, comparison);
    write_page(args.out.as_deref(), runs::COMPARISON_PAGE, &page)?;
    args.printing.format().print(page, &json, args.out.is_some())?;
    Ok(match comparison.verdict {
        ComparisonVerdict::Better | ComparisonVerdict::NoRealDifference => Exit::Pass,
        ComparisonVerdict::Worse => Exit::Fail,
        ComparisonVerdict::NotComparable => Exit::Inconclusive,
    })
}
