use std::path::PathBuf;

use super::image_flags::ImageFlags;
use super::print;
use crate::drill::Options;
use crate::k8s::client::Access;
use crate::terminal::exit::{Exit, Failure};
use crate::{local, report};

#[derive(clap::Args)]
#[command(after_help = "Exits 3 if `run` would be refused, and otherwise 0.")]
pub struct Args {
    /// The playbook file
    playbook: PathBuf,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    /// The seed for `random: true`
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    image: ImageFlags,
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let mut playbook = super::validate::load(&args.playbook)?;
    args.image.add_probes(&mut playbook);
    let image = if playbook.isolates() { args.image.image()? } else { None };
    let options = Options { seed: args.seed, image, ..Options::default() };
    let prepared = local::prepare(playbook, access.connect().await?, options).await?;
    if args.json {
        super::print_json(&report::plan_json(&prepared.plan))?;
    } else {
        print(&report::plan(&prepared.plan))?;
    }
    local::refusal(&prepared).map(|()| Exit::Pass)
}
