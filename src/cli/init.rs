//! `gameday init`.

use std::path::Path;

use super::{print, say};
use crate::discovery::{self, DiscoveryError, TriedWay, Way, WayKind};
use crate::k8s::client::Access;
use crate::playbook::{self, ServiceRef};
use crate::terminal::exit::{Exit, Failure};
use crate::text::some_of;

#[derive(clap::Args)]
#[command(after_help = "Example: gameday init --service shop/checkout > checkout.yaml")]
pub struct Args {
    /// The Service to drill
    #[arg(long, value_name = "[NS/]NAME[:PORT]")]
    service: ServiceRef,
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let cluster = access.connect().await?;
    let found = discovery::discover(&cluster, &args.service).await.map_err(|error| match error {
        DiscoveryError::Api(error) => Failure::from(error),
        error => Failure::refused(error),
    })?;
    if !found.has_pods {
        say(&format!("Service {} selects no pod now, so a drill would be refused.", found.service.metadata.key()));
    }
    let tried: Vec<_> = found.tried.iter().map(TriedWay::describe).collect();
    say(&format!("From this machine to {}:\n  {}", found.reference, tried.join("\n  ")));
    let text = found.playbook();
    playbook::parse(&text, Path::new("the playbook for this Service"))?;
    if !found.scratch_pods.is_empty() {
        say(&format!(
            "The drain LOSES the emptyDir data of {}. If that matters, remove `delete_emptydir_data`, and it is refused.",
            some_of(&found.scratch_pods, 5)
        ));
    }
    say(&advice(found.working()));
    print(&text)?;
    Ok(Exit::Pass)
}

fn advice(working: Option<&Way>) -> String {
    match working {
        Some(way) if way.kind == WayKind::ApiProxy => {
            "The playbook goes through the API server, which bypasses kube-proxy: it can prove an \
            outage, but not its absence. For a full measurement, remove `via` and either set a `url` or use \
            `gameday run --in-cluster --image IMAGE`."
                .into()
        }
        Some(way) if way.kind == WayKind::Endpoints => {
            "The playbook sends nothing, and times the Service's endpoints. To measure what its clients see, set its \
            `protocol`, with a `url` or `gameday run --in-cluster --image IMAGE` if it cannot be reached from here."
                .into()
        }
        Some(way) => {
            format!("The playbook uses {}. Next: `gameday plan FILE`, then `gameday run FILE`.", way.description)
        }
        None => {
            "No way works from here as it stands. If the Service answered, set the playbook's `path`, `headers` or \
            `expect`. If not, set a `url`, or use `gameday run --in-cluster --image IMAGE`."
                .into()
        }
    }
}
