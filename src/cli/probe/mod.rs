//! `gameday probe`: the load generator alone.

mod args;
mod measure;

use std::fs::File;
use std::path::PathBuf;

pub use args::Args;
use measure::measure;

use super::{print, print_json};
use crate::analysis::result::TargetResult;
use crate::journal::Route;
use crate::probe::{self, Generator};
use crate::report;
use crate::terminal::exit::{Exit, Failure};
use crate::text::printable;

pub async fn run(args: Args) -> Result<Exit, Failure> {
    let target = args.target()?;
    let generator = Generator::new(&target, &args.url, None).map_err(Failure::usage)?;
    probe::reserve_descriptors(std::slice::from_ref(&target)).map_err(Failure::refused)?;
    let probe = generator.describe(&target, target.name.clone(), Route::Url);
    let create = |path: &PathBuf| {
        File::create_new(path).map_err(|error| Failure::usage(format!("cannot create {}: {error}", path.display())))
    };
    let record = args.record.as_ref().map(create).transpose()?;

    let mut result = measure(generator, args.duration, record).await?;
    result.target.name = target.name;
    result.target.probe = Some(probe);
    if args.json {
        print_json(&result)?;
    } else {
        print(&printable(&report::probe::summary(&result)))?;
    }
    Ok(exit(&result.target))
}

fn exit(&TargetResult { sent, failed, unmeasured, .. }: &TargetResult) -> Exit {
    if failed > 0 {
        Exit::Fail
    } else if sent == 0 || unmeasured * 100 > sent + unmeasured {
        Exit::Inconclusive
    } else {
        Exit::Pass
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failure_fails_and_over_one_percent_unmeasured_is_inconclusive() {
        let cases = [
            (100, 0, 0, Exit::Pass),
            (99, 0, 1, Exit::Pass),
            (98, 0, 1, Exit::Inconclusive),
            (0, 0, 0, Exit::Inconclusive),
            (100, 1, 0, Exit::Fail),
            (1, 1, 99, Exit::Fail),
        ];
        for (sent, failed, unmeasured, expected) in cases {
            let result = TargetResult { sent, failed, unmeasured, ..TargetResult::default() };
            assert_eq!(exit(&result), expected, "{sent} sent, {failed} failed, {unmeasured} unmeasured");
        }
    }
}
