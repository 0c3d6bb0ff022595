//! What a playbook needs to be allowed.

use std::fmt;

use serde::Serialize;

use crate::playbook::{Playbook, Step};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Need {
    pub group: &'static str,
    /// With its subresource, as in `pods/eviction`.
    pub resource: &'static str,
    pub verb: &'static str,
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// Without it the drill runs, and explains less.
    pub optional: bool,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        if let Some(name) = &self.name {
            write!(f, " {name}")?;
        }
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}

const LEASES: &str = "coordination.k8s.io";
const SLICES: &str = "discovery.k8s.io";

pub fn needs(playbook: &Playbook, default_namespace: &str) -> Vec<Need> {
    let mut needs = Needs(Vec::new());
    needs.require("", "nodes", &["get", "list", "watch"], None, None);
    needs.require("", "pods", &["list"], None, None);
    needs.require(LEASES, "leases", &["create"], Some("kube-system"), None);
    needs.require(LEASES, "leases", &["get", "patch", "delete"], Some("kube-system"), Some("gameday"));
    needs.add("", "namespaces", &["get"], None, Some("kube-system"), playbook.safety.cluster_uid.is_none());
    needs.wish("", "events", &["create"], Some("default"));
    // For the plan's prediction and the findings.
    for (group, resource) in [
        ("", "endpoints"),
        ("", "events"),
        ("", "persistentvolumeclaims"),
        ("", "persistentvolumes"),
        ("apps", "daemonsets"),
        ("apps", "deployments"),
        ("apps", "replicasets"),
        ("apps", "statefulsets"),
        ("autoscaling", "horizontalpodautoscalers"),
        ("policy", "poddisruptionbudgets"),
    ] {
        needs.wish(group, resource, &["list"], None);
    }
    needs.add("", "configmaps", &["get"], Some("kube-system"), Some("cluster-autoscaler-status"), true);
    needs.wish("", "events", &["watch"], Some("kube-system"));

    for target in &playbook.targets {
        let Some(service) = &target.service else { continue };
        let namespace = Some(service.namespace.as_deref().unwrap_or(default_namespace));
        needs.require("", "services", &["list"], None, None);
        needs.require(SLICES, "endpointslices", &["list"], None, None);
        needs.require(SLICES, "endpointslices", &["watch"], namespace, None);
        needs.require("", "pods", &["watch"], namespace, None);
        needs.wish("", "events", &["watch"], namespace);
        needs.wish("", "endpoints", &["watch"], namespace);
        needs.wish("apps", "deployments", &["get", "watch"], namespace);
        needs.wish("apps", "statefulsets", &["get", "watch"], namespace);
        if target.via_api_proxy {
            needs.require("", "services/proxy", &[proxy_verb(&target.method)], namespace, None);
        }
    }
    playbook.steps.iter().for_each(|step| needs.for_step(step, default_namespace));

    // Of two that differ only in being optional, the required one sorts first and is kept.
    let mut needs = needs.0;
    needs.sort();
    needs.dedup_by(|later, first| Need { optional: first.optional, ..later.clone() } == *first);
    needs
}

fn proxy_verb(method: &http::Method) -> &'static str {
    match method.as_str() {
        "POST" => "create",
        "PUT" => "update",
        "PATCH" => "patch",
        "DELETE" => "delete",
        _ => "get",
    }
}

struct Needs(Vec<Need>);

type Verbs<'a> = &'a [&'static str];

impl Needs {
    fn for_step(&mut self, step: &Step, default_namespace: &str) {
        match step {
            Step::Cordon(_) => self.require("", "nodes", &["patch"], None, None),
            Step::Drain { .. } => {
                self.require("", "nodes", &["patch"], None, None);
                self.require("", "pods", &["get", "watch"], None, None);
                self.require("", "pods/eviction", &["create"], None, None);
                self.require("apps", "daemonsets", &["list"], None, None);
                self.require("policy", "poddisruptionbudgets", &["list", "watch"], None, None);
            }
            Step::DeleteNode { .. } => self.require("", "nodes", &["delete"], None, None),
            Step::Kill { .. } => {
                self.require(LEASES, "leases", &["get", "list", "watch"], Some("kube-node-lease"), None)
            }
            Step::Scale { workload, allow_hpa, .. } => {
                let namespace = Some(workload.namespace.as_deref().unwrap_or(default_namespace));
                let scale = if workload.resource == "deployments" { "deployments/scale" } else { "statefulsets/scale" };
                self.require("apps", workload.resource, &["list"], None, None);
                self.require("apps", scale, &["get", "patch"], namespace, Some(&workload.name));
                self.add("autoscaling", "horizontalpodautoscalers", &["list"], None, None, *allow_hpa);
            }
            Step::Uncordon(_) | Step::Exec(_) | Step::Wait(_) | Step::WaitRecovered { .. } => {}
        }
    }

    fn require(
        &mut self,
        group: &'static str,
        resource: &'static str,
        verbs: Verbs,
        namespace: Option<&str>,
        name: Option<&str>,
    ) {
        self.add(group, resource, verbs, namespace, name, false);
    }

    fn wish(&mut self, group: &'static str, resource: &'static str, verbs: Verbs, namespace: Option<&str>) {
        self.add(group, resource, verbs, namespace, None, true);
    }

    fn add(
        &mut self,
        group: &'static str,
        resource: &'static str,
        verbs: Verbs,
        namespace: Option<&str>,
        name: Option<&str>,
        optional: bool,
    ) {
        let (namespace, name) = (namespace.map(str::to_owned), name.map(str::to_owned));
        let need = |&verb| Need { group, resource, verb, namespace: namespace.clone(), name: name.clone(), optional };
        self.0.extend(verbs.iter().map(need));
    }
}
