//! Prints the manifests for a recurring drill, and says what they will do. It changes nothing.

use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;

use super::{print, say};
use crate::k8s::client::{Access, Cluster, identity};
use crate::k8s::objects::Service;
use crate::playbook::{self, Playbook, Window};
use crate::remote::schedule::{LONGEST_NAME, Schedule, default_name};
use crate::remote::{Calendar, image_name, object_name};
use crate::terminal::exit::{Exit, Failure};
use crate::text::some_of;

const TIMES_SHOWN: usize = 5;
/// Over a month of every minute, and centuries of a monthly drill.
const TIMES_TRIED: usize = 50_000;
/// The cluster only refines the manifests, so it is not worth a long wait.
const CLUSTER_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Example, for 11:00 on the first Tuesday of each month:\n  \
    gameday schedule checkout.yaml --cron '0 11 * * TUE#1' --image IMAGE | kubectl apply -f -")]
pub struct Args {
    /// The playbook file
    playbook: PathBuf,
    /// Minute, hour, day, month and weekday. TUE#1 is the first Tuesday, and FRI#L the last Friday
    #[arg(long, value_name = "EXPR")]
    cron: String,
    /// An image whose entrypoint is gameday
    #[arg(long, value_parser = image_name)]
    image: String,
    /// The IANA time zone of --cron [default: that of safety.window, or else UTC]
    #[arg(long, value_name = "ZONE", value_parser = playbook::time_zone)]
    timezone: Option<Tz>,
    /// The name of the CronJob and its objects [default: gameday-<the playbook's name>]
    #[arg(long, value_parser = cron_job_name)]
    name: Option<String>,
    /// The Secret that holds the playbook's variables and client keys [default: the CronJob's name]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    secret: Option<String>,
    /// The Secret with which to pull the image
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    image_pull_secret: Option<String>,
}

fn cron_job_name(text: &str) -> Result<String, String> {
    let name = object_name(text)?;
    (name.len() <= LONGEST_NAME)
        .then_some(name)
        .ok_or(format!("a CronJob's name has at most {LONGEST_NAME} characters"))
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let playbook = super::validate::load(&args.playbook)?;
    let window = playbook.safety.window.as_ref();
    let zone = args.timezone.or(window.map(|window| window.timezone)).unwrap_or(Tz::UTC);
    let calendar = Calendar::new(&args.cron, zone).map_err(Failure::usage)?;
    let mut notes = next_runs(&calendar, window, Utc::now())?;

    let cluster = access.connect().await.ok();
    let namespace =
        access.namespace.as_deref().or(cluster.as_ref().map(|it| it.namespace.as_str())).unwrap_or("default");
    let namespace = &object_name(namespace).map_err(|why| Failure::usage(format!("namespace {namespace:?}: {why}")))?;
    let look = async { look(cluster.as_ref()?, &playbook).await };
    let seen = tokio::time::timeout(CLUSTER_PATIENCE, look).await.ok().flatten();
    if seen.is_none() {
        notes.push(format!(
            "The playbook's cluster was not read, so the pod will avoid all pods of the targets' namespaces, not just \
             the Services' own. The manifests are for namespace {namespace}."
        ));
    }
    let (uid, services) = seen.unwrap_or_default();
    let cluster_uid = match (&playbook.safety.context, &playbook.safety.cluster_uid) {
        (Some(context), None) => Some(uid.ok_or_else(|| {
            Failure::refused(format!(
                "a pod cannot check safety.context; pass --context {context} from where that cluster can be reached, \
                 or set safety.cluster_uid to the UID of its kube-system namespace"
            ))
        })?),
        _ => None,
    };
    notes.extend(commands_note(&playbook));

    let name = &args.name.unwrap_or_else(|| default_name(&playbook));
    let schedule = Schedule {
        name,
        namespace,
        calendar: &calendar,
        image: &args.image,
        pull_secret: args.image_pull_secret.as_deref(),
        secret: args.secret.as_ref().unwrap_or(name),
        cluster_uid,
        services: &services,
    };
    let printed = schedule.print(playbook)?;
    print(&printed.yaml)?;
    notes.extend(printed.secret_command.map(|command| format!("The drill needs a Secret:\n  {command}")));
    notes.push(format!(
        "Once applied, try it with `kubectl -n {namespace} create job gameday-try --from=cronjob/{name}`.\n\
         `gameday fetch -n {namespace}` copies the reports."
    ));
    say(&notes.join("\n"));
    Ok(Exit::Pass)
}

fn next_runs(calendar: &Calendar, window: Option<&Window>, now: DateTime<Utc>) -> Result<Vec<String>, Failure> {
    let shown = |at: DateTime<Tz>| at.format("%a %Y-%m-%d %H:%M %Z").to_string();
    let is_open = |at: &DateTime<Tz>| window.is_none_or(|window| window.is_open(at.to_utc()));
    if !calendar.times_after(now).take(TIMES_TRIED).any(|at| is_open(&at)) {
        return Err(Failure::usage(format!(
            "--cron {:?} never falls inside safety.window ({}), so every drill would be refused; it is next due on {}",
            calendar.expression(),
            some_of(window, 1),
            some_of(calendar.times_after(now).take(2).map(shown), 2),
        )));
    }
    let mut lines = vec![format!("{}, in {}. The next drills:", calendar.in_words(), calendar.zone())];
    lines.extend(calendar.times_after(now).take(TIMES_SHOWN).map(|at| {
        format!("  {}{}", shown(at), if is_open(&at) { "" } else { " (will be refused: outside safety.window)" })
    }));
    if calendar.fires_in_vain() {
        let schedule = calendar.for_kubernetes();
        lines.push(format!(
            "A CronJob cannot say that, so it fires at \"{schedule}\", and on other days its pod ends at once."
        ));
    }
    Ok(lines)
}

/// The cluster's UID and the targets' Services, if this is the cluster that the playbook is for.
async fn look(cluster: &Cluster, playbook: &Playbook) -> Option<(Option<String>, Vec<Service>)> {
    let safety = &playbook.safety;
    if safety.context.is_some() && safety.context != cluster.context {
        return None;
    }
    let uid = identity::identify(cluster).await.ok()?.uid;
    if safety.cluster_uid.is_some() && safety.cluster_uid != uid {
        return None;
    }
    let mut services = Vec::new();
    for wanted in playbook.targets.iter().filter_map(|target| target.service.as_ref()) {
        let (namespace, name) = (wanted.namespace.as_ref().unwrap_or(&cluster.namespace), &wanted.name);
        match cluster.find(&format!("/api/v1/namespaces/{namespace}/services/{name}")).await.ok()? {
            Some(service) => services.push(service),
            None => say(&format!("There is no Service {namespace}/{name} now; without it, a drill will be refused.")),
        }
    }
    Some((uid, services))
}

fn commands_note(playbook: &Playbook) -> Option<String> {
    let programs = std::collections::BTreeSet::from_iter(crate::faults::programs(playbook));
    (!programs.is_empty())
        .then(|| format!("The image must also hold {}, and the pod any credentials for that.", some_of(programs, 5)))
}
