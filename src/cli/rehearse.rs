//! `gameday rehearse`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::image_flags::{self, ImageFlags};
use super::{print, say, survey};
use crate::discovery::survey::Scope;
use crate::drill::Options;
use crate::k8s::client::Access;
use crate::k8s::objects::Selector;
use crate::playbook::surveyed::{self, Rehearsal, SurveyedTarget};
use crate::playbook::{self, Purpose};
use crate::terminal::exit::{Exit, Failure};
use crate::{local, report, runs, text};

const DEFAULT_ABORT_GAP: Duration = Duration::from_secs(60);
/// Long enough for the control plane to miss a node, and for the requests to show that they get round it.
const DEFAULT_HOLD: Duration = Duration::from_secs(90);

const AFTER_HELP: &str = "\
On a Service:
  kubectl annotate service NAME gameday.dev/path=/ping   sets the path to GET
  kubectl annotate service NAME gameday.dev/skip=true    leaves it out; its pods can still be drained

The exit codes are those of `gameday run`.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Test the Services of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Drain only nodes with these labels, such as one pool's [default: any but the control plane's]
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    nodes: Option<String>,
    /// How each node is lost. `isolate` stands in for its death, and needs --image
    #[arg(long, value_enum, default_value_t = Fault::Drain)]
    fault: Fault,
    /// With `--fault isolate`: how long each node is cut off [default: 90s]
    #[arg(long, value_name = "DURATION", value_parser = hold)]
    hold: Option<Duration>,
    /// Also drain nodes whose pods have an emptyDir, and lose its data
    #[arg(long)]
    delete_emptydir_data: bool,
    /// Stop, and uncordon, once a gap has lasted this long [default: 60s, after any hold]
    #[arg(long, value_name = "DURATION", value_parser = playbook::positive_span)]
    abort_gap: Option<Duration>,
    /// Nodes that may be unavailable at once, counting those already down or cordoned (safety.max_nodes)
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    max_nodes: u32,
    /// Print the playbook, to keep, edit or schedule, and drain nothing
    #[arg(long, conflicts_with = "out")]
    print: bool,
    /// Do not ask first; needed where there is no terminal
    #[arg(short, long)]
    yes: bool,
    /// The run's folder, which must be new or empty [default: reports/<UTC time>-rehearsal]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    image: ImageFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Fault {
    Drain,
    Isolate,
}

fn hold(text: &str) -> Result<Duration, String> {
    Ok(playbook::checked_hold(playbook::positive_span(text)?)?)
}

fn selector(text: &str) -> Result<String, String> {
    if text.parse::<Selector>()?.is_empty() {
        return Err("is empty; give labels, as in pool=web, or leave the flag out".into());
    }
    Ok(text.to_owned())
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    runs::check(args.out.as_deref())?;
    let hold = args.hold()?;
    let needs_image = hold.is_some() && !args.print;
    let image = if needs_image { Some(args.image.required("--fault isolate")?) } else { args.image.image()? };
    let cluster = access.connect().await?;
    let namespace = (!args.all_namespaces).then(|| cluster.namespace.clone());
    let namespace = namespace.as_deref();
    let scope = namespace.map_or(Scope::Cluster, Scope::Namespace);
    let found = survey::find(&cluster, scope, Purpose::Drill, image.is_some()).await?;
    let nodes = image.as_ref().map(|_| survey::nodes_for_probes(&found));
    let asked = Rehearsal {
        namespace,
        nodes: args.nodes.as_deref(),
        delete_emptydir_data: args.delete_emptydir_data,
        max_nodes: args.max_nodes,
        hold,
        abort_gap: args.abort_gap.unwrap_or(DEFAULT_ABORT_GAP + hold.unwrap_or_default()),
        guard: found.guard,
    };
    let write = |targets: &[SurveyedTarget]| surveyed::rehearsal(targets, &found.left_out, nodes, &asked);
    let text = write(&found.targets);
    let playbook = playbook::parse(&text, Path::new("the rehearsal's playbook"))?;
    if args.print {
        print(&text)?;
        return Ok(Exit::Pass);
    }
    let flags = access.flags(&cluster);
    let command = args.repeated(&[flags.clone(), image_flags::repeated(image.as_ref())].concat());
    let options = Options { command, access: flags, left_out: found.left_out.clone(), image, ..Options::default() };
    let prepared = local::prepare_from(Some(found.snapshot), playbook, cluster, options).await?;
    if let Err(refusal) = local::refusal(&prepared) {
        say(&report::plan(&prepared.plan));
        let keys = "A key that has no flag can be set in the playbook that `gameday rehearse --print` gives.";
        return Err(Failure::refused(format!("{refusal}\n{keys}")));
    }
    local::confirm(&prepared, args.yes).await?;
    let ready = survey::start_probes(prepared, found.targets, Purpose::Drill, write).await?;
    local::run(ready, local::Outputs { folder: args.out.as_deref(), ..local::Outputs::default() }).await
}

impl Args {
    /// How long each node is isolated; `None` if it is drained.
    fn hold(&self) -> Result<Option<Duration>, Failure> {
        match self.fault {
            Fault::Drain if self.hold.is_some() => Err(Failure::usage("--hold needs --fault isolate")),
            Fault::Drain => Ok(None),
            Fault::Isolate => Ok(Some(self.hold.unwrap_or(DEFAULT_HOLD))),
        }
    }

    /// The command that repeats this run: it asks first, and writes a new folder.
    fn repeated(&self, access: &[String]) -> String {
        let mut words = vec!["gameday".to_owned(), "rehearse".to_owned()];
        words.extend_from_slice(access);
        words.extend(self.all_namespaces.then(|| "-A".into()));
        words.extend(self.nodes.iter().map(|selector| format!("--nodes={selector}")));
        words.extend((self.fault == Fault::Isolate).then(|| "--fault=isolate".into()));
        words.extend(self.hold.map(|hold| format!("--hold={}", humantime::format_duration(hold))));
        words.extend(self.delete_emptydir_data.then(|| "--delete-emptydir-data".into()));
        words.extend(self.abort_gap.map(|gap| format!("--abort-gap={}", humantime::format_duration(gap))));
        words.extend((self.max_nodes > 1).then(|| format!("--max-nodes={}", self.max_nodes)));
        text::shell(&words)
    }
}
