use std::path::PathBuf;

use crate::drill::Options;
use crate::k8s::client::Access;
use crate::terminal::exit::{Exit, Failure};
use crate::{local, remote, runs, text};

#[derive(clap::Args)]
#[command(after_help = super::EXIT_CODES)]
pub struct Args {
    /// The playbook file
    playbook: PathBuf,
    /// Do not ask first; needed where there is no terminal
    #[arg(short, long)]
    yes: bool,
    /// The run's folder, which must be new or empty [default: reports/<UTC time>-<name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run the steps this many times, with nodes chosen afresh; it passes only if every round does
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// The seed for `random: true`, to draw the nodes of an earlier run or plan again
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    remote: remote::Flags,
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let playbook = super::validate::load(&args.playbook)?;
    let out = args.out.as_deref();
    runs::check(out)?;
    playbook.check_variables().map_err(Failure::usage)?;
    let cluster = access.connect().await?;
    let flags = access.flags(&cluster);
    let options = Options {
        rounds: args.repeat,
        seed: args.seed,
        command: args.repeated(&flags),
        access: flags,
        ..Options::default()
    };
    if args.remote.in_cluster {
        return remote::run(playbook, cluster, options, &args.remote, args.yes, out).await;
    }
    let prepared = local::prepare(playbook, cluster, options).await?;
    local::confirm(&prepared, args.yes).await?;
    local::run(prepared, local::Outputs { folder: out, ..local::Outputs::default() }).await
}

impl Args {
    /// The command that repeats this run: it asks first, and writes a new folder.
    fn repeated(&self, access: &[String]) -> String {
        let mut words = vec!["gameday".to_owned(), "run".to_owned(), self.playbook.to_string_lossy().into_owned()];
        words.extend_from_slice(access);
        let image = self.remote.image.iter().flat_map(|image| ["--in-cluster".into(), "--image".into(), image.clone()]);
        let pull = self.remote.image_pull_secret.iter().flat_map(|name| ["--image-pull-secret".into(), name.clone()]);
        let repeat = (self.repeat > 1).then(|| ["--repeat".into(), self.repeat.to_string()]);
        let seed = self.seed.map(|seed| ["--seed".into(), seed.to_string()]);
        words.extend(image.chain(pull).chain(repeat.into_iter().chain(seed).flatten()));
        text::shell(&words)
    }
}
