use std::path::{Path, PathBuf};

use super::image_flags::{self, ImageFlags};
use crate::drill::Options;
use crate::k8s::client::Access;
use crate::local::{Order, Outputs};
use crate::pods::Image;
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
    #[command(flatten)]
    drawing: Drawing,
    /// Run the drill itself as a Job of --image, which then starts probes only if the playbook has `probes`
    #[arg(long)]
    in_cluster: bool,
    #[command(flatten)]
    image: ImageFlags,
}

/// The flags that say how often the steps run, and on which nodes.
#[derive(clap::Args)]
pub struct Drawing {
    /// Run the steps this many times, with nodes chosen afresh; it passes only if every round does
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// The seed for `random: true`, to draw the nodes of an earlier run or plan again
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let mut playbook = super::validate::load(&args.playbook)?;
    let runner = args.in_cluster.then(|| args.image.required("--in-cluster")).transpose()?;
    let image = if args.in_cluster { runner.clone() } else { args.image.for_pods(&mut playbook)? };
    let out = args.out.as_deref();
    runs::check(out)?;
    // A missing variable is told first, even where there is no cluster either.
    let variables = playbook.check_variables().map_err(Failure::usage);
    let cluster = match access.connect().await {
        Ok(cluster) => cluster,
        Err(error) => return Err(variables.err().unwrap_or(error.into())),
    };
    let options = args.drawing.options(&args.playbook, access.flags(&cluster), image, args.in_cluster);
    let order = Order { playbook: &playbook, cluster: &cluster, options: &options, yes: args.yes, out };
    order.with_refusal_known(async { variables }).await?;
    if let Some(image) = &runner {
        return remote::run(&order, image).await;
    }
    let running = async {
        let prepared = local::prepare(playbook.clone(), cluster.clone(), options.clone()).await?;
        local::confirm(&prepared, args.yes).await?;
        local::run(local::start_probes(prepared).await?, Outputs { folder: out, ..Outputs::default() }).await
    };
    order.with_refusal_known(running).await
}

impl Drawing {
    /// A drill's options. The command that repeats it asks first, and writes a new folder.
    pub fn options(&self, playbook: &Path, access: Vec<String>, image: Option<Image>, in_cluster: bool) -> Options {
        let mut words = vec!["gameday".to_owned(), "run".to_owned(), playbook.to_string_lossy().into_owned()];
        words.extend_from_slice(&access);
        words.extend(in_cluster.then(|| "--in-cluster".into()));
        words.extend(image_flags::repeated(image.as_ref()));
        let repeat = (self.repeat > 1).then(|| ["--repeat".into(), self.repeat.to_string()]);
        let seed = self.seed.map(|seed| ["--seed".into(), seed.to_string()]);
        words.extend(repeat.into_iter().chain(seed).flatten());
        Options {
            rounds: self.repeat,
            seed: self.seed,
            command: text::shell(&words),
            access,
            image,
            ..Options::default()
        }
    }
}
