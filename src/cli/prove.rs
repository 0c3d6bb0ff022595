//! `gameday prove`

use std::path::PathBuf;
use std::time::Duration;

use super::format::Printing;
use super::image_flags::ImageFlags;
use super::run::Drawing;
use crate::k8s::client::Access;
use crate::proof::{self, Fix, Request};
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::say;
use crate::{local, playbook, report, runs};

/// The arguments of `gameday prove`.
#[derive(clap::Args)]
#[command(after_help = "\
Exit codes:
  0  the fix is proved
  1  the drill still fails or is worse, or the fix did not roll out
  2  bad usage or input
  3  refused, and no fix was applied
  4  aborted
  5  nothing to prove, or the drills cannot prove it
  6  something was not undone")]
pub struct Args {
    /// The playbook file, which needs `safety.allow_fix`
    playbook: PathBuf,
    /// Manifests or patches of workloads, budgets, Services and ConfigMaps [default: the first drill's fixes.yaml]
    #[arg(long, value_name = "FILE")]
    fix: Option<PathBuf>,
    /// Leave the fix in place if it is proved
    #[arg(long)]
    keep: bool,
    /// Do not ask, before the drill or before the fix
    #[arg(short, long)]
    yes: bool,
    /// The folder for before/, after/ and comparison/, which must be new or empty [default: reports/<UTC time>-<name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How long the fix may take to roll out, and to roll back
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = playbook::positive_span)]
    rollout_timeout: Duration,
    #[command(flatten)]
    drawing: Drawing,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    image: ImageFlags,
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let mut playbook = super::validate::load(&args.playbook)?;
    let image = args.image.for_pods(&mut playbook)?;
    runs::check(args.out.as_deref())?;
    playbook.check_variables().map_err(Failure::usage)?;
    if !playbook.safety.allow_fix {
        return Err(Failure::refused("refused: `prove` changes workloads; set safety.allow_fix in the playbook"));
    }
    let cluster = access.connect().await?;
    let fix = args.fix.as_ref().map(|file| Fix::load(file, &cluster.namespace)).transpose().map_err(Failure::usage)?;
    let options = args.drawing.options(&args.playbook, access.flags(&cluster), image, false);
    let first = local::prepare(playbook, cluster, options).await?;
    // A fix that cannot be applied is found before anything is drained for it.
    if let (Some(fix), None) = (&fix, first.refusal()) {
        let previews =
            proof::preview(&first.cluster, fix).await.map_err(|why| Failure::refused(format!("refused: {why:#}")))?;
        if previews.is_empty() {
            return Err(Failure::refused(
                "refused: the cluster has all of the fix already, so there is nothing to compare",
            ));
        }
        say("The fix, which is applied only if the first drill fails:\n");
        local::show_fix(&previews, args.yes);
    }
    if proof::names_its_nodes(&first.playbook) {
        say(
            "Warning: a race takes several rounds to disprove, and a named node is empty after the first. If the harm \
             may be one, choose the nodes by `hosting`.\n",
        );
    }
    local::confirm(&first, args.yes).await?;

    let request = Request { fix, keep: args.keep, rollout_timeout: args.rollout_timeout };
    let (proof, folder) = local::prove(first, request, args.out.as_deref(), args.yes).await?;
    let (page, figures, folder) = (report::proof(&proof), report::proof_json(&proof), folder.join(runs::COMPARISON));
    let written = runs::write_proof(&folder, &page, &figures).map_err(|error| Failure::new(Exit::Aborted, error));
    say("");
    let printed = args.printing.format().print(page, &figures, false);
    if written.is_ok() {
        say(&format!("\nThe page for a pull request: {}", folder.join(runs::COMPARISON_PAGE).display()));
    }
    match (Exit::of_proof(&proof), written.and(printed)) {
        (exit, Ok(())) => Ok(exit),
        (Exit::Pass, Err(failure)) => Err(failure),
        (exit, Err(failure)) => Err(Failure { exit, ..failure }),
    }
}
