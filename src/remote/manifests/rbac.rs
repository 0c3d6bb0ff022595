//! A runner's ServiceAccount, and roles that allow what its playbook needs and no more.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{
    self as api, ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef,
};

use super::metadata;
use crate::k8s::client::Collection;
use crate::k8s::client::manifests::{Manifest, ObjectPath};
use crate::k8s::permissions::{Need, Needs, Subject};

const GROUP: &str = "rbac.authorization.k8s.io";

/// What a runner needs besides its drill: to archive its run, which it can never list or change.
pub fn to_archive(namespace: &str) -> Need {
    let namespace = Some(namespace.to_owned());
    Need { group: "", resource: "configmaps", verb: "create", namespace, name: None, optional: false }
}

/// What a runner needs to delete its own ClusterRole, and so all that this owns.
pub fn to_withdraw(name: &str, namespace: &str) -> Need {
    let name = Some(role_name(name, namespace));
    Need { group: GROUP, resource: "clusterroles", verb: "delete", namespace: None, name, optional: false }
}

/// What it takes to make a runner with these rights, to follow it and to remove it.
pub fn to_launch(namespace: &str, runners: &[Need]) -> Vec<Need> {
    const MAKE: &[&str] = &["create", "delete"];
    let mut needs = Needs::default();
    for need in runners {
        if let Some(namespace) = &need.namespace {
            needs.require(MAKE, Subject::new(GROUP, "roles").in_namespace(namespace));
            needs.require(MAKE, Subject::new(GROUP, "rolebindings").in_namespace(namespace));
        } else {
            needs.require(MAKE, Subject::new(GROUP, "clusterroles"));
            needs.require(MAKE, Subject::new(GROUP, "clusterrolebindings"));
        }
    }
    needs.require(MAKE, Subject::core("serviceaccounts").in_namespace(namespace));
    needs.require(MAKE, Subject::core("secrets").in_namespace(namespace));
    needs.require(&["create", "list", "delete"], Subject::core("configmaps").in_namespace(namespace));
    needs.require(&["get"], Subject::core("pods/log").in_namespace(namespace));
    needs.require(&["create", "get", "delete"], Subject::new("batch", "jobs").in_namespace(namespace));
    needs.into_vec()
}

/// The name of a runner's roles. They lie outside its namespace, and the same playbook may be scheduled from another.
fn role_name(name: &str, namespace: &str) -> String {
    format!("{name}.{namespace}")
}

pub fn cluster_role_path(name: &str, namespace: &str) -> ObjectPath {
    ObjectPath::new(&Collection::of::<ClusterRole>(), &role_name(name, namespace))
}

/// A runner's roles, their bindings and its ServiceAccount. The ClusterRole comes first.
pub fn manifests(name: &str, namespace: &str, needs: &[Need]) -> Vec<Box<dyn Manifest>> {
    let mut scopes = BTreeMap::<Option<&str>, Vec<&Need>>::new();
    for need in needs.iter().filter(|need| !is_implied(need, needs)) {
        scopes.entry(need.namespace.as_deref()).or_default().push(need);
    }

    let role = role_name(name, namespace);
    let role_ref = |kind: &str| RoleRef { api_group: GROUP.into(), kind: kind.into(), name: role.clone() };
    let account = api::Subject {
        kind: "ServiceAccount".into(),
        name: name.into(),
        namespace: Some(namespace.into()),
        api_group: None,
    };
    let mut manifests: Vec<Box<dyn Manifest>> = Vec::new();
    for (scope, needs) in scopes {
        let metadata = metadata(&role, scope, name);
        let rules = Some(rules(&needs));
        let subjects = Some(vec![account.clone()]);
        if scope.is_some() {
            manifests.push(Box::new(Role { metadata: metadata.clone(), rules }));
            manifests.push(Box::new(RoleBinding { metadata, role_ref: role_ref("Role"), subjects }));
        } else {
            manifests.push(Box::new(ClusterRole { metadata: metadata.clone(), rules, aggregation_rule: None }));
            manifests.push(Box::new(ClusterRoleBinding { metadata, role_ref: role_ref("ClusterRole"), subjects }));
        }
    }
    let metadata = metadata(name, Some(namespace), name);
    manifests.push(Box::new(ServiceAccount { metadata, ..ServiceAccount::default() }));
    manifests
}

/// Whether a narrow need is met by one of the others that holds for the whole cluster.
fn is_implied(need: &Need, all: &[Need]) -> bool {
    let everywhere = |it: &Need| it.namespace.is_none() && it.name.is_none();
    let same = |it: &Need| (it.group, it.resource, it.verb) == (need.group, need.resource, need.verb);
    !everywhere(need) && all.iter().any(|wide| everywhere(wide) && same(wide))
}

/// The rules of one role. Resources with the same verbs share a rule.
fn rules(needs: &[&Need]) -> Vec<PolicyRule> {
    let mut verbs = BTreeMap::<_, BTreeSet<String>>::new();
    for need in needs {
        verbs.entry((need.group, need.name.as_deref(), need.resource)).or_default().insert(need.verb.into());
    }
    let mut resources = BTreeMap::<_, Vec<String>>::new();
    for ((group, name, resource), verbs) in verbs {
        resources.entry((group, name, verbs)).or_default().push(resource.into());
    }
    let rules = resources.into_iter().map(|((group, name, verbs), resources)| PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(resources),
        resource_names: name.map(|name| vec![name.into()]),
        verbs: verbs.into_iter().collect(),
        non_resource_urls: None,
    });
    rules.collect()
}
