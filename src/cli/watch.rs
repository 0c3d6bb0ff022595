//! `gameday watch`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::image_flags::{self, ImageFlags};
use super::{say, survey};
use crate::discovery::survey::Scope;
use crate::drill::Options;
use crate::k8s::client::Access;
use crate::playbook::surveyed::{self, SurveyedTarget};
use crate::playbook::{self, Purpose, ServiceRef};
use crate::terminal::exit::{Exit, Failure};
use crate::{local, runs, text};

const AFTER_HELP: &str = "\
Exit codes:
  0  there were faults, and every objective was met
  1  an objective was missed, with a fault or without
  2  bad usage or input
  3  refused
  4  the journal could not be written
  5  there was no fault, or the measurement cannot support a pass";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// A playbook whose targets, objectives and webhooks to use. Its steps are not run [default: the namespace's Services]
    #[arg(conflicts_with_all = ["service", "all_namespaces", "notify"])]
    playbook: Option<PathBuf>,
    /// A Service to watch. May be repeated
    #[arg(long, value_name = "[NS/]NAME[:PORT]", conflicts_with = "all_namespaces")]
    service: Vec<ServiceRef>,
    /// Watch the Services of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// End after this long [default: at Ctrl-C]
    #[arg(long, value_name = "DURATION", value_parser = playbook::positive_span)]
    duration: Option<Duration>,
    /// Post JSON to this webhook when a gap opens
    #[arg(long, value_name = "URL", value_parser = webhook)]
    notify: Option<String>,
    /// The run's folder, which must be new or empty [default: reports/<UTC time>-<name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    image: ImageFlags,
}

fn webhook(text: &str) -> Result<String, &'static str> {
    let is_web = url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    is_web.then(|| text.to_owned()).ok_or("expected an http:// or https:// URL")
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let mut written = args.playbook.as_deref().map(|path| playbook::load_for(Purpose::Watch, path)).transpose()?;
    if let Some(playbook) = &written {
        playbook.warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
        playbook.check_variables().map_err(Failure::usage)?;
    }
    let image = match &mut written {
        Some(playbook) => args.image.for_pods(playbook)?,
        None => args.image.image()?,
    };
    runs::check(args.out.as_deref())?;
    let cluster = access.connect().await?;
    let flags = access.flags(&cluster);
    let command = args.repeated(&[flags.clone(), image_flags::repeated(image.as_ref())].concat());
    let options = Options { command, access: flags, image, ..Options::default() };
    let ready = match written {
        Some(playbook) => local::start_probes(local::prepare(playbook, cluster, options).await?).await?,
        None => {
            let has_probes = options.image.is_some();
            let found = survey::find(&cluster, args.scope(&cluster.namespace), Purpose::Watch, has_probes).await?;
            let nodes = has_probes.then(|| survey::nodes_for_probes(&found));
            let write = |targets: &[SurveyedTarget]| surveyed::watch(targets, nodes, args.notify.as_deref());
            let playbook =
                playbook::parse_for(Purpose::Watch, &write(&found.targets), Path::new("the watch's playbook"))?;
            let options = Options { left_out: found.left_out, ..options };
            let prepared = local::prepare_from(Some(found.snapshot), playbook, cluster, options).await?;
            survey::start_probes(prepared, found.targets, Purpose::Watch, write).await?
        }
    };
    local::watch(ready, args.duration, args.out.as_deref()).await
}

impl Args {
    fn scope<'a>(&'a self, namespace: &'a str) -> Scope<'a> {
        match self.service.as_slice() {
            [] if self.all_namespaces => Scope::Cluster,
            [] => Scope::Namespace(namespace),
            named => Scope::Named(named),
        }
    }

    /// The command that watches the same again. A webhook's URL is a secret, and is left out.
    fn repeated(&self, access: &[String]) -> String {
        let mut words = vec!["gameday".to_owned(), "watch".to_owned()];
        words.extend(self.playbook.iter().map(|path| path.to_string_lossy().into_owned()));
        words.extend_from_slice(access);
        words.extend(self.all_namespaces.then(|| "-A".into()));
        for ServiceRef { namespace, name, port } in &self.service {
            let namespace = namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
            words.push(format!(
                "--service={namespace}{name}{}",
                port.as_ref().map(|it| format!(":{it}")).unwrap_or_default()
            ));
        }
        text::shell(&words)
    }
}
