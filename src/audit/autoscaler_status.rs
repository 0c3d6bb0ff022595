//! Cluster Autoscaler's status, which is text up to 1.29 and YAML from 1.30.

use serde_yaml::Value;

use crate::k8s::objects::Snapshot;

/// The health of the whole cluster, and of each node group.
#[derive(Debug, Default, PartialEq)]
pub struct AutoscalerStatus {
    pub cluster: NodeGroup,
    pub groups: Vec<NodeGroup>,
}

/// What the autoscaler says of one node group, or of the whole cluster.
#[derive(Debug, Default, PartialEq)]
pub struct NodeGroup {
    pub name: String,
    pub is_unhealthy: bool,
    pub is_backing_off: bool,
    /// The cloud's code and message for the last failure. The text form has none.
    pub error: String,
    pub target: Option<u64>,
    pub min_size: Option<u64>,
    pub max_size: Option<u64>,
}

impl AutoscalerStatus {
    /// Reads a snapshot's status. `None` if there is none, or none in a known form.
    pub fn of(snapshot: &Snapshot) -> Option<Self> {
        let written = snapshot.autoscaler_status.as_ref()?.data.get("status")?;
        if written.lines().any(|line| line.trim() == "Cluster-wide:") {
            Some(from_text(written))
        } else {
            from_yaml(written)
        }
    }
}

impl NodeGroup {
    /// The last part of its name, since GKE names a group by its whole URL.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or(&self.name)
    }

    pub fn is_at_maximum(&self) -> bool {
        self.target.zip(self.max_size).is_some_and(|(target, most)| target >= most && most > 0)
    }

    pub fn is_at_minimum(&self) -> bool {
        self.target.zip(self.min_size).is_some_and(|(target, least)| target <= least && target > 0)
    }
}

fn from_yaml(written: &str) -> Option<AutoscalerStatus> {
    let status: Value = serde_yaml::from_str(written).ok()?;
    let group = |group: &Value| {
        let (health, backoff) = (&group["health"], &group["scaleUp"]["backoffInfo"]);
        let error: Vec<_> = ["errorCode", "errorMessage"].into_iter().filter_map(|key| backoff[key].as_str()).collect();
        NodeGroup {
            name: group["name"].as_str().unwrap_or_default().into(),
            is_unhealthy: health["status"] == "Unhealthy",
            is_backing_off: group["scaleUp"]["status"] == "Backoff",
            error: error.join(": "),
            target: health["cloudProviderTarget"].as_u64(),
            min_size: health["minSize"].as_u64(),
            max_size: health["maxSize"].as_u64(),
        }
    };
    let groups = status["nodeGroups"].as_sequence().into_iter().flatten().map(group).collect();
    let is_known = ["autoscalerStatus", "clusterWide", "nodeGroups"].iter().any(|key| status.get(key).is_some());
    is_known.then(|| AutoscalerStatus { cluster: group(&status["clusterWide"]), groups })
}

fn from_text(written: &str) -> AutoscalerStatus {
    let mut status = AutoscalerStatus::default();
    for (label, rest) in written.lines().filter_map(|line| line.trim().split_once(':')) {
        let rest = rest.trim();
        let number = |key| rest.split([' ', '(', ')', ',']).find_map(|word| word.strip_prefix(key)?.parse().ok());
        let group = status.groups.last_mut().unwrap_or(&mut status.cluster);
        match label {
            "Name" => status.groups.push(NodeGroup { name: rest.into(), ..NodeGroup::default() }),
            "Health" => {
                group.is_unhealthy = rest.starts_with("Unhealthy");
                group.target = number("cloudProviderTarget=");
                group.min_size = number("minSize=");
                group.max_size = number("maxSize=");
            }
            "ScaleUp" => group.is_backing_off = rest.starts_with("Backoff"),
            _ => {}
        }
    }
    status
}
