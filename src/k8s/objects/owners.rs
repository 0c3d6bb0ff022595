//! Which workload a pod belongs to. Owner references alone say so: a selector may match another controller's pods.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use super::{Meta, ObjectRef, Owner, Pod, PodTemplate, Snapshot, Workload, WorkloadSpec};

/// A chain of owners that is longer than this has a loop in it.
pub const MOST_OWNERS: usize = 8;
/// The label that a ReplicaSet's name ends in, by the kind that makes the set.
const REVISION_LABELS: [(&str, &str); 2] =
    [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")];

mirror! {
    /// An owner of any kind, of which only the metadata is read.
    pub struct OwnerObject {
        pub kind: String,
        pub metadata: Meta,
    }
}

/// An object by its kind, namespace and name. It is shown as `Deployment shop/checkout`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectName<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> ObjectName<'a> {
    pub fn new(kind: &'a str, object: &'a Meta) -> Self {
        Self { kind, namespace: &object.namespace, name: &object.name }
    }

    fn of_owner(owner: &'a Owner, namespace: &'a str) -> Self {
        Self { kind: &owner.kind, namespace, name: &owner.name }
    }
}

impl fmt::Display for ObjectName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// The controller of each workload and owner that a snapshot holds, by the object's name in words.
#[derive(Debug, Clone, Default)]
pub struct Owners(HashMap<String, Option<Owner>>);

impl Owners {
    pub fn new(snapshot: &Snapshot) -> Self {
        let workloads = snapshot.workloads.iter().filter(|it| !it.is_inferred).map(|it| (&it.kind, &it.metadata));
        let all = workloads.chain(snapshot.owners.iter().map(|it| (&it.kind, &it.metadata)));
        Self(all.map(|(kind, meta)| (ObjectName::new(kind, meta).to_string(), meta.controller().cloned())).collect())
    }

    /// The controller whose replica a pod is, or else the pod itself. A ReplicaSet with an owner is only a revision of it.
    ///
    /// Anything higher may own several unlike workloads, as an operator does, and one of them can be down by itself.
    pub fn workload_of<'a>(&'a self, pod: &'a Pod) -> ObjectName<'a> {
        let namespace = &pod.metadata.namespace;
        let Some(owner) = pod.metadata.controller().filter(|_| !pod.is_mirror()) else {
            return ObjectName::new("Pod", &pod.metadata);
        };
        let direct = ObjectName::of_owner(owner, namespace);
        if owner.kind != "ReplicaSet" {
            return direct;
        }
        // A set that is newer than the snapshot, or was not read, is named after its owner.
        let by_name = |(kind, label): (&'a str, &str)| {
            let name = owner.name.strip_suffix(pod.metadata.label(label)?)?.strip_suffix('-')?;
            Some(ObjectName { kind, namespace, name })
        };
        match self.0.get(&direct.to_string()) {
            Some(above) => above.as_ref().map_or(direct, |above| ObjectName::of_owner(above, namespace)),
            None => REVISION_LABELS.into_iter().find_map(by_name).unwrap_or(direct),
        }
    }

    /// The workload that an Event's object is, or is a revision of. A pod's is not known from its name.
    pub fn workload_named(&self, object: &ObjectRef) -> String {
        let name = ObjectName { kind: &object.kind, namespace: &object.namespace, name: &object.name };
        match (name.kind, self.0.get(&name.to_string()), name.name.rsplit_once('-')) {
            ("ReplicaSet", Some(Some(owner)), _) => ObjectName::of_owner(owner, name.namespace).to_string(),
            ("ReplicaSet", None, Some((owner, _))) => {
                ObjectName { kind: "Deployment", name: owner, ..name }.to_string()
            }
            _ => name.to_string(),
        }
    }

    /// What stands at the top of an object's chain of owners, as far as that was read. An owner may have no namespace,
    /// which its reference does not tell, so it is given as `Kind name`.
    pub fn top_above(&self, object: ObjectName<'_>) -> Option<String> {
        let above = |object: ObjectName<'_>| self.0.get(&object.to_string())?.as_ref();
        let chain = std::iter::successors(above(object), |owner| above(ObjectName::of_owner(owner, object.namespace)));
        chain.take(MOST_OWNERS).last().map(|top| format!("{} {}", top.kind, top.name))
    }
}

impl Owner {
    /// Whether it is of a kind that Kubernetes itself controls.
    pub fn is_built_in(&self) -> bool {
        matches!(self.api_version.as_str(), "" | "apps/v1" | "batch/v1")
    }
}

impl Snapshot {
    /// Adds a workload for each controller of a kind that is not read, made from its pods, and notes who manages each.
    pub fn resolve_owners(&mut self) {
        self.workloads.retain(|workload| !workload.is_inferred);
        let owners = Owners::new(self);
        let inferred = self.inferred_workloads(&owners);
        self.workloads.extend(inferred);
        for workload in &mut self.workloads {
            workload.managed_by = owners.top_above(workload.name());
        }
    }

    fn inferred_workloads(&self, owners: &Owners) -> Vec<Workload> {
        let known: BTreeSet<_> = self.workloads.iter().map(Workload::name).collect();
        let mut pods_of: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
        for pod in self.pods.iter().filter(|pod| pod.is_active()) {
            let (Some(controller), name) = (pod.metadata.controller(), owners.workload_of(pod)) else { continue };
            let is_custom =
                if name.kind == controller.kind { !controller.is_built_in() } else { name.kind != "Deployment" };
            if is_custom && !pod.is_mirror() && !known.contains(&name) {
                pods_of.entry(name).or_default().push(pod);
            }
        }
        let mut sets_replicas = BTreeMap::new();
        for set in self.workloads.iter().filter(|workload| workload.kind == "ReplicaSet") {
            if let Some(owner) = set.metadata.controller() {
                let sum = sets_replicas.entry(ObjectName::of_owner(owner, &set.metadata.namespace)).or_insert(0u32);
                *sum = sum.saturating_add(set.replicas());
            }
        }
        let infer = |(name, pods): (ObjectName<'_>, Vec<&Pod>)| {
            let read = self.owners.iter().find(|it| ObjectName::new(&it.kind, &it.metadata) == name);
            // Where the owner itself cannot be read, its pods can accept a finding for it.
            let annotations = read.map_or(&pods[0].metadata, |it| &it.metadata).annotations.clone();
            let template = PodTemplate { metadata: pods[0].metadata.clone(), spec: pods[0].spec.clone() };
            let replicas = sets_replicas.get(&name).copied().unwrap_or(pods.len() as u32);
            Workload {
                kind: name.kind.into(),
                metadata: Meta {
                    name: name.name.into(),
                    namespace: name.namespace.into(),
                    annotations,
                    ..Meta::default()
                },
                spec: WorkloadSpec { replicas: Some(replicas), template, ..WorkloadSpec::default() },
                is_inferred: true,
                ..Workload::default()
            }
        };
        pods_of.into_iter().map(infer).collect()
    }
}
