//! What a pod is told to do, and where it finds it.

use std::path::{Path, PathBuf};

use anyhow::Context;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::k8s::client::manifests::ObjectPath;
use crate::playbook::{self, Playbook};
use crate::terminal::exit::Failure;

/// Where the files below are mounted.
pub const FOLDER: &str = "/etc/gameday";
pub const ASSIGNMENT: &str = "assignment.json";
pub const PLAYBOOK: &str = "playbook.yaml";

/// A runner's orders. This is a stored format: a CronJob outlives the gameday that printed it. An older image
/// refuses a field that it does not know, since that may be a guard.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub operator: String,
    /// The command that repeats the run.
    pub command: String,
    /// Stands in for `safety.context`, since a pod has no context.
    pub cluster_uid: Option<String>,
    pub occasion: Occasion,
}

/// Whether a drill was started by hand or by a CronJob, with what each has to say.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Occasion {
    Once {
        rounds: u32,
        seed: u64,
        /// The context that it was started from.
        context: Option<String>,
        /// Those of the plan that the user said yes to.
        nodes: Vec<String>,
        /// The object that owns all the others, for the runner to delete when it ends.
        owner: ObjectPath,
    },
    Scheduled {
        cron: String,
        timezone: Tz,
    },
}

impl Assignment {
    pub fn text(&self) -> String {
        serde_json::to_string_pretty(self).expect("it has only string keys") + "\n"
    }

    /// Reads the one that is mounted in this pod.
    pub fn read() -> Result<Self, Failure> {
        let path = Path::new(FOLDER).join(ASSIGNMENT);
        let text = std::fs::read(&path).with_context(|| {
            format!("this command is for the pods of `schedule` and `run --in-cluster`, which have {}", path.display())
        });
        serde_json::from_slice(&text.map_err(Failure::usage)?).map_err(|error| {
            let version = env!("CARGO_PKG_VERSION");
            Failure::usage(format!("this image's gameday {version} cannot read its Job ({error}); use a newer image"))
        })
    }

    /// Reads the playbook that is mounted in this pod, with its files and its guard as they are here.
    pub fn playbook(&self) -> Result<Playbook, Failure> {
        let path = Path::new(FOLDER).join(PLAYBOOK);
        let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()));
        let mut playbook = playbook::parse(&text.map_err(Failure::usage)?, &path)?;
        for file in tls_files(&mut playbook) {
            *file.path = Path::new(FOLDER).join(file.name);
        }
        playbook.safety.cluster_uid = playbook.safety.cluster_uid.or(self.cluster_uid.clone());
        Ok(playbook)
    }
}

/// A file that a playbook names.
pub struct TlsFile<'a> {
    /// In the pod.
    pub name: String,
    pub path: &'a mut PathBuf,
    pub private: bool,
}

impl TlsFile<'_> {
    pub fn content(&self) -> Result<String, Failure> {
        let content = std::fs::read_to_string(&self.path);
        content.map_err(|error| Failure::usage(format!("cannot read {} as PEM: {error}", self.path.display())))
    }
}

/// The certificates and keys that a playbook's targets name.
pub fn tls_files(playbook: &mut Playbook) -> Vec<TlsFile<'_>> {
    let mut files = Vec::new();
    for (index, target) in playbook.targets.iter_mut().enumerate() {
        let file = |role, path| TlsFile { name: format!("target-{index}-{role}.pem"), path, private: role == "key" };
        files.extend(target.tls.ca.as_mut().map(|ca| file("ca", ca)));
        if let Some((cert, key)) = &mut target.tls.identity {
            files.extend([file("cert", cert), file("key", key)]);
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_assignment_of_a_cronjob_printed_by_version_0_1_is_still_read() {
        let printed = r#"{"operator": "CronJob shop/gameday-x", "command": "again", "cluster_uid": null,
            "occasion": {"scheduled": {"cron": "0 11 * * TUE#1", "timezone": "Europe/Berlin"}}}"#;
        let occasion = Occasion::Scheduled { cron: "0 11 * * TUE#1".into(), timezone: chrono_tz::Europe::Berlin };
        assert_eq!(serde_json::from_str::<Assignment>(printed).unwrap().occasion, occasion);
    }

    #[test]
    fn the_assignment_of_a_single_run_is_written_as_version_0_1_reads_it() {
        let owner = crate::remote::manifests::rbac::cluster_role_path("gameday-1", "shop");
        let occasion = Occasion::Once { rounds: 2, seed: 7, context: None, nodes: vec!["n1".into()], owner };
        let written = serde_json::json!({"once": {"rounds": 2, "seed": 7, "context": null, "nodes": ["n1"],
            "owner": "/apis/rbac.authorization.k8s.io/v1/clusterroles/gameday-1.shop"}});
        assert_eq!(serde_json::to_value(&occasion).unwrap(), written);
        assert_eq!(serde_json::from_value::<Occasion>(written).unwrap(), occasion);
    }
}
