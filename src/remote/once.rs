//! `run --in-cluster`: makes a Job, follows it, and brings its run home.
//!
//! The runner's ClusterRole owns everything else, so deleting that one object removes all. The runner
//! does so itself when it ends, in case this machine has gone.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::assignment::{self, ASSIGNMENT, Assignment, Occasion, PLAYBOOK};
use super::follow::{Followed, Interrupts, POD_REMOVAL, follow};
use super::job::{self, Image, Template, metadata};
use super::kept::Run;
use super::placement::Placement;
use super::{Flags, rbac};
use crate::drill::Options;
use crate::k8s::client::archive::{Kept, Shelf};
use crate::k8s::client::jobs::{self, Job};
use crate::k8s::client::{ApiError, Cluster, identity};
use crate::k8s::objects::Node;
use crate::k8s::permissions::Need;
use crate::plan::{Plan, permissions};
use crate::playbook::{Playbook, Secret};
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::{print, say};
use crate::text::{printable, shell, some_of};
use crate::{local, report, runs};

pub async fn run(
    playbook: Playbook,
    cluster: Cluster,
    options: Options,
    flags: &Flags,
    yes: bool,
    out: Option<&Path>,
) -> Result<Exit, Failure> {
    let prepared =
        local::prepare(playbook.clone(), cluster.clone(), Options { remote: true, ..options.clone() }).await?;
    let name = format!("gameday-{:08x}", fastrand::u32(..));
    let launch =
        Launch { name: &name, cluster: &cluster, playbook: &playbook, plan: &prepared.plan, options: &options };
    // The plan's own refusals come first, and `confirm` gives them.
    let manifests = if prepared.plan.refusals.is_empty() { launch.manifests(flags).await? } else { Vec::new() };
    local::confirm(&prepared, yes).await?;

    let mut interrupts = Interrupts::catch()?;
    let uid = match create(&cluster, &manifests).await {
        Ok(uid) => uid,
        Err(error) => {
            remove(&cluster, &manifests).await;
            return Err(Failure::refused(format!("cannot make the drill's Job: {error}")));
        }
    };
    let fetch = fetch_command(&cluster, &options.access);
    say(&format!(
        "Started Job {}/{name}. If this machine drops, it finishes alone; then run `{fetch}`.",
        cluster.namespace
    ));

    let job = Job { cluster: &cluster, name: &name, uid: &uid };
    let later = |failure: Failure| {
        Failure::new(failure.exit, format!("{failure}; `{fetch}` gets its report once it has ended"))
    };
    let followed =
        follow(&job, &options.operator, job::time_to_restore(&playbook), &mut interrupts).await.map_err(later)?;
    let ending = async {
        remove(&cluster, &manifests).await;
        job.await_no_pods(POD_REMOVAL).await;
        let shelf = Shelf { cluster: cluster.clone(), run: uid.clone() };
        let kept = shelf.read().await.map_err(|error| later(Failure::new(Exit::Inconclusive, error)))?;
        bring_home(&cluster, kept, followed, out, &fetch).await
    };
    tokio::select! {
        outcome = ending => outcome,
        () = interrupts.next() => Err(later(Failure::new(Exit::Aborted, "interrupted"))),
    }
}

fn fetch_command(cluster: &Cluster, access: &[String]) -> String {
    let mut words = [&["gameday".to_owned(), "fetch".to_owned()], access].concat();
    if !access.iter().any(|word| word == "-n") {
        words.extend(["-n".to_owned(), cluster.namespace.clone()]);
    }
    shell(&words)
}

struct Launch<'a> {
    name: &'a str,
    cluster: &'a Cluster,
    playbook: &'a Playbook,
    plan: &'a Plan,
    options: &'a Options,
}

impl Launch<'_> {
    /// In the order of their making: the ClusterRole first, and the Job last.
    async fn manifests(&self, flags: &Flags) -> Result<Vec<Value>, Failure> {
        let Self { name, cluster, playbook, plan, .. } = *self;
        let namespace = &cluster.namespace;
        let mut needs = permissions::needs(playbook, namespace);
        // Nobody can grant what they lack.
        needs.retain(|need| !plan.missing_permissions.contains(need));
        needs.extend([rbac::to_archive(namespace), rbac::to_withdraw(name, namespace)]);
        self.check_rights(&needs).await?;

        let mut placement = Placement::of(playbook);
        let nodes: Vec<Node> = cluster.list("/api/v1/nodes", &[]).await?.items;
        placement.off(&plan.nodes(), &nodes).map_err(Failure::refused)?;
        for service in plan.services.iter().flatten().map(|found| &found.service).filter(|it| it.selector().is_some()) {
            placement.away_from_pods(&service.metadata.namespace, service.spec.selector.clone());
        }

        let mut content = self.files()?;
        let items: Vec<_> = content.keys().map(|file| json!({"key": file, "path": file})).collect();
        for variable in playbook.variables() {
            content.insert(variable.into(), Secret::Env(variable.into()).reveal().map_err(Failure::usage)?.into());
        }
        let image =
            Image { name: flags.image.as_deref().unwrap_or_default(), pull_secret: flags.image_pull_secret.as_deref() };
        let files = vec![json!({"secret": {"name": name, "items": items}})];
        let spec = Template { name, playbook, image, secret: name, files, placement }.spec();

        let metadata = metadata(name, Some(namespace), name);
        let mut manifests = rbac::manifests(name, namespace, &needs);
        manifests.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": content}));
        manifests.push(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}));
        Ok(manifests)
    }

    /// These go in the Secret too, since a playbook may hold credentials.
    fn files(&self) -> Result<Map<String, Value>, Failure> {
        let Self { name, cluster, plan, options, .. } = *self;
        let assignment = Assignment {
            operator: options.operator.clone(),
            command: options.command.clone(),
            cluster_uid: None,
            occasion: Occasion::Once {
                rounds: options.rounds,
                seed: plan.seed,
                context: cluster.context.clone(),
                nodes: plan.nodes(),
                owner: rbac::cluster_role_path(name, &cluster.namespace),
            },
        };
        let mut files = Map::new();
        files.insert(ASSIGNMENT.into(), assignment.text().into());
        files.insert(PLAYBOOK.into(), self.playbook.source.reveal().map_err(Failure::usage)?.into());
        for file in assignment::tls_files(&mut self.playbook.clone()) {
            files.insert(file.name.clone(), file.content()?.into());
        }
        Ok(files)
    }

    async fn check_rights(&self, runners: &[Need]) -> Result<(), Failure> {
        let denied = identity::denied(self.cluster, rbac::to_launch(&self.cluster.namespace, runners)).await?;
        if denied.is_empty() {
            return Ok(());
        }
        Err(Failure::refused(format!(
            "--in-cluster makes a Job with a role of its own, and you may not {}; give the targets a `url`, or have \
             an administrator apply what `gameday schedule` prints",
            some_of(denied, 20)
        )))
    }
}

/// Returns the last one's UID.
async fn create(cluster: &Cluster, manifests: &[Value]) -> Result<String, ApiError> {
    let (mut owner, mut uid) = (None, String::new());
    for mut manifest in manifests.iter().cloned() {
        manifest["metadata"]["ownerReferences"] = owner.iter().cloned().collect();
        uid = match jobs::create(cluster, &manifest).await? {
            Some(uid) => uid,
            // An earlier attempt arrived, although its answer did not.
            None => cluster.get::<Value>(&jobs::path_of(&manifest)).await?["metadata"]["uid"]
                .as_str()
                .unwrap_or_default()
                .into(),
        };
        let (version, kind, name) = (&manifest["apiVersion"], &manifest["kind"], &manifest["metadata"]["name"]);
        owner.get_or_insert_with(|| json!({"apiVersion": version, "kind": kind, "name": name, "uid": uid}));
    }
    Ok(uid)
}

/// One by one, so that they are gone when this command ends.
async fn remove(cluster: &Cluster, manifests: &[Value]) {
    for manifest in manifests.iter().rev() {
        if let Err(error) = jobs::delete(cluster, &jobs::path_of(manifest)).await {
            let role = manifests[0]["metadata"]["name"].as_str().unwrap_or_default();
            return say(&format!("gameday: {error}; `kubectl delete clusterrole {role}` removes all that the Job had"));
        }
    }
}

async fn bring_home(
    cluster: &Cluster,
    kept: Option<Kept>,
    Followed { tail, withdrawn }: Followed,
    out: Option<&Path>,
    fetch: &str,
) -> Result<Exit, Failure> {
    let Some(kept) = kept else {
        if tail.analysis.is_some() {
            let why =
                "the drill ran, but its run has been removed from the cluster, perhaps by `gameday fetch --delete`";
            return Err(Failure::new(Exit::Inconclusive, why));
        }
        return Err(
            withdrawn.unwrap_or_else(|| Failure::refused("the Job was removed, or failed, before its drill began"))
        );
    };
    let unsaved =
        |error| Failure::new(Exit::Inconclusive, format!("{error:#}; the run is still in the cluster, for `{fetch}`"));
    let (filed, ending) = (kept.journal().map_err(unsaved)?, kept.ending());
    // A killed runner's log goes further than what it had filed.
    let journal = if tail.journal.starts_with(&filed) { tail.journal } else { filed };
    let message = ending.as_ref().map(|ending| ending.message.clone()).filter(|message| !message.is_empty());
    let (mut exit, mut has_report) = (ending.as_ref().map(|ending| ending.exit), false);
    if !journal.is_empty() {
        let run = Run::new(journal, ending.as_ref()).map_err(unsaved)?;
        let _ = print(&format!("\n{}", report::terminal(&run.result)));
        // Without the runner's own word, the journal decides, as long as it shows all that was changed.
        let is_settled = run.result.complete || exit.is_some_and(|exit| exit != Exit::NotRestored);
        if is_settled && ending.as_ref().is_none_or(|ending| ending.by_successor) {
            exit = Some(Exit::of(&run.result));
        }
        let saved = runs::create(out, &run.result.playbook, run.result.started_at)
            .map_err(|failure| anyhow::anyhow!(failure.message));
        match saved.and_then(|folder| run.save(&folder, kept.playbook()).map(|()| folder)) {
            Ok(folder) => drop(print(&printable(&format!("\nReport: {}\n", folder.join(runs::REPORT).display())))),
            // A pass that left no evidence is none.
            Err(error) if exit == Some(Exit::Pass) => return Err(unsaved(error)),
            Err(error) => return Err(Failure { exit: exit.unwrap_or(Exit::NotRestored), ..unsaved(error) }),
        }
        has_report = true;
    }
    for warning in tail.warnings.iter().filter(|warning| !message.as_ref().is_some_and(|it| it.starts_with(*warning))) {
        say(&format!("gameday: {warning}"));
    }
    if let Err(error) = kept.delete(cluster).await {
        say(&format!("gameday: {error}; `{fetch} --delete` removes the cluster's copy of the run"));
    }
    match (exit, message) {
        (Some(exit), Some(message)) => Err(Failure::new(exit, message)),
        (Some(exit), None) if has_report => Ok(exit),
        _ => {
            let why = withdrawn.map(|failure| format!(" ({failure})")).unwrap_or_default();
            Err(Failure::new(
                Exit::NotRestored,
                format!("the runner died and no pod took over{why}; run `gameday restore`"),
            ))
        }
    }
}
