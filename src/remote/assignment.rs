//! What a pod is told to do, and where it finds it.

use std::path::Path;

use anyhow::Context;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::k8s::client::manifests::ObjectPath;
use crate::playbook::{self, Playbook};
use crate::pods::Image;
use crate::pods::files::{self, FOLDER, PLAYBOOK};
use crate::terminal::exit::Failure;

pub const ASSIGNMENT: &str = "assignment.json";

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
    /// Set if the playbook has `probes`, or an `isolate` step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe_image: Option<Image>,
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
        files::relocate(&mut playbook, Path::new(FOLDER));
        playbook.safety.cluster_uid = playbook.safety.cluster_uid.or(self.cluster_uid.clone());
        Ok(playbook)
    }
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
