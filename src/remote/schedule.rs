//! The manifests of a recurring drill.

use serde_json::{Map, Value, json};

use super::assignment::{self, ASSIGNMENT, Assignment, Occasion, PLAYBOOK};
use super::job::{Image, Template, metadata};
use super::placement::Placement;
use super::{Calendar, rbac};
use crate::k8s::objects::Service;
use crate::plan::permissions;
use crate::playbook::Playbook;
use crate::report::slug;
use crate::terminal::exit::Failure;
use crate::text::shell;

/// A CronJob's name leaves room for the 11 characters that it adds to its Jobs'.
pub const LONGEST_NAME: usize = 52;
/// A drill that could not start within this long is left out, since nobody expects it any more.
const START_DEADLINE_S: u32 = 300;

pub struct Schedule<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub calendar: &'a Calendar,
    pub image: &'a str,
    pub pull_secret: Option<&'a str>,
    pub secret: &'a str,
    pub cluster_uid: Option<String>,
    /// Those of the targets' Services that could be read.
    pub services: &'a [Service],
}

pub struct Printed {
    pub yaml: String,
    /// The command that makes the Secret, if the drill needs one.
    pub secret_command: Option<String>,
}

/// A name that loses letters on the way gets a digest, or applying one drill could replace another.
pub fn default_name(playbook: &Playbook) -> String {
    let mut name = format!("gameday-{}", slug(&playbook.name));
    if name.len() > LONGEST_NAME || !playbook.name.is_ascii() {
        let digest = ring::digest::digest(&ring::digest::SHA256, playbook.name.as_bytes());
        let digits: String = digest.as_ref()[..3].iter().map(|byte| format!("{byte:02x}")).collect();
        name.truncate(LONGEST_NAME - digits.len() - 1);
        name = format!("{}-{digits}", name.trim_end_matches('-'));
    }
    name
}

impl Schedule<'_> {
    pub fn print(&self, mut playbook: Playbook) -> Result<Printed, Failure> {
        let Self { name, namespace, secret, .. } = *self;
        if !playbook.literal_secrets().is_empty() {
            return Err(Failure::usage(
                "the playbook holds a credential (in a header, a URL or a webhook's address), which a ConfigMap would \
                 expose; write `{env: NAME}` in its place, and it will be read from a Secret",
            ));
        }
        let mut data = Map::new();
        data.insert(PLAYBOOK.into(), playbook.source.reveal().map_err(Failure::usage)?.into());
        data.insert(ASSIGNMENT.into(), self.assignment().text().into());

        let variable = |name| format!("--from-literal={name}=\"${name}\"");
        let mut secrets: Vec<_> = playbook.variables().into_iter().map(variable).collect();
        let mut keys = Vec::new();
        for file in assignment::tls_files(&mut playbook) {
            let content = file.content()?;
            // A certificate and its key often share a file.
            if file.private || content.contains("PRIVATE KEY") {
                secrets.push(shell(&[format!("--from-file={}={}", file.name, file.path.display())]));
                keys.push(json!({"key": file.name, "path": file.name}));
            } else {
                data.insert(file.name, content.into());
            }
        }
        let mut files = vec![json!({"configMap": {"name": name}})];
        files.extend((!keys.is_empty()).then(|| json!({"secret": {"name": secret, "items": keys, "optional": true}})));

        let mut needs = permissions::needs(&playbook, namespace);
        needs.push(rbac::to_archive(namespace));
        let mut manifests = rbac::manifests(name, namespace, &needs);
        let metadata = metadata(name, Some(namespace), name);
        manifests.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));

        let (image, placement) = (Image { name: self.image, pull_secret: self.pull_secret }, self.placement(&playbook));
        let job = Template { name, playbook: &playbook, image, secret, files, placement }.spec();
        manifests.push(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": {
            "schedule": self.calendar.for_kubernetes(),
            "timeZone": self.calendar.zone().name(),
            "concurrencyPolicy": "Forbid",
            "startingDeadlineSeconds": START_DEADLINE_S,
            "successfulJobsHistoryLimit": 3,
            "failedJobsHistoryLimit": 3,
            "jobTemplate": {"metadata": {"labels": metadata["labels"]}, "spec": job},
        }}));

        let secret_command = (!secrets.is_empty())
            .then(|| format!("kubectl -n {namespace} create secret generic {secret} {}", secrets.join(" ")));
        Ok(Printed { yaml: self.yaml(&manifests)?, secret_command })
    }

    fn assignment(&self) -> Assignment {
        let Self { name, namespace, calendar, .. } = self;
        Assignment {
            operator: format!("CronJob {namespace}/{name}"),
            command: format!("kubectl -n {namespace} create job gameday-again --from=cronjob/{name}"),
            cluster_uid: self.cluster_uid.clone(),
            occasion: Occasion::Scheduled { cron: calendar.expression().to_owned(), timezone: calendar.zone() },
        }
    }

    /// The nodes are chosen anew on the day, so the best guess is wherever the targets' pods are then.
    fn placement(&self, playbook: &Playbook) -> Placement {
        let mut placement = Placement::of(playbook);
        for wanted in playbook.targets.iter().filter_map(|target| target.service.as_ref()) {
            let namespace = wanted.namespace.as_deref().unwrap_or(self.namespace);
            let service = self.services.iter().find(|it| it.metadata.key() == format!("{namespace}/{}", wanted.name));
            placement.away_from_pods(namespace, service.map(|it| it.spec.selector.clone()).unwrap_or_default());
        }
        placement
    }

    fn yaml(&self, manifests: &[Value]) -> Result<String, Failure> {
        let mut yaml = format!(
            "# A gameday drill. {}, in {}.\n\
             # A drill is never retried: a Job's second pod only undoes what a killed first pod left.\n\
             # `gameday fetch -n {}` copies the reports.\n",
            self.calendar.in_words(),
            self.calendar.zone(),
            self.namespace
        );
        for manifest in manifests {
            yaml += "---\n";
            yaml += &for_kubectl(manifest).map_err(Failure::usage)?;
        }
        Ok(yaml)
    }
}

/// kubectl reads YAML 1.1, in which a bare `yes` or `on` is not text, and the emitter writes 1.2.
fn for_kubectl(manifest: &Value) -> Result<String, serde_yaml::Error> {
    // The emitter quotes what starts with `*`, which no name or label does.
    const GUARD: &str = "*text:";
    fn guarded(value: &Value) -> Value {
        let guard = |text: &String| {
            let is_flag = ["y", "n", "yes", "no", "on", "off"].iter().any(|flag| text.eq_ignore_ascii_case(flag));
            let is_number = !text.is_empty() && text.chars().all(|c| c.is_ascii_digit() || "_.".contains(c));
            if is_flag || is_number { format!("{GUARD}{text}") } else { text.clone() }
        };
        match value {
            Value::String(text) => guard(text).into(),
            Value::Array(items) => items.iter().map(guarded).collect(),
            Value::Object(entries) => entries.iter().map(|(key, value)| (guard(key), guarded(value))).collect(),
            other => other.clone(),
        }
    }
    Ok(serde_yaml::to_string(&guarded(manifest))?.replace(&format!("'{GUARD}"), "'"))
}
