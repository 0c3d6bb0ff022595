//! A runner's ServiceAccount, and roles that allow what its playbook needs and no more.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::job::metadata;
use crate::k8s::permissions::Need;

const GROUP: &str = "rbac.authorization.k8s.io";

/// What a runner needs besides its drill: to file its run, which it can never read or change.
pub fn to_archive(namespace: &str) -> Need {
    let namespace = Some(namespace.to_owned());
    Need { group: "", resource: "configmaps", verb: "create", namespace, name: None, optional: false }
}

/// Lets a runner delete its own ClusterRole, and so all that this owns.
pub fn to_withdraw(name: &str, namespace: &str) -> Need {
    let name = Some(role_name(name, namespace));
    Need { group: GROUP, resource: "clusterroles", verb: "delete", namespace: None, name, optional: false }
}

/// What it takes to make a runner with these rights, to follow it and to remove it.
pub fn to_launch(namespace: &str, runners: &[Need]) -> Vec<Need> {
    let mut needs = BTreeSet::new();
    let mut add = |group, resource, verbs: &[&'static str], namespace: Option<&str>| {
        let namespace = namespace.map(str::to_owned);
        needs.extend(verbs.iter().map(|verb| Need {
            group,
            resource,
            verb,
            namespace: namespace.clone(),
            name: None,
            optional: false,
        }));
    };
    for scope in runners.iter().map(|need| need.namespace.as_deref()) {
        let resources =
            if scope.is_some() { ["roles", "rolebindings"] } else { ["clusterroles", "clusterrolebindings"] };
        resources.into_iter().for_each(|resource| add(GROUP, resource, &["create", "delete"], scope));
    }
    add("", "serviceaccounts", &["create", "delete"], Some(namespace));
    add("", "secrets", &["create", "delete"], Some(namespace));
    add("", "configmaps", &["create", "list", "delete"], Some(namespace));
    add("", "pods/log", &["get"], Some(namespace));
    add("batch", "jobs", &["create", "get", "delete"], Some(namespace));
    needs.into_iter().collect()
}

/// Roles lie outside the runner's namespace, where the same playbook may be scheduled from another.
fn role_name(name: &str, namespace: &str) -> String {
    format!("{name}.{namespace}")
}

pub fn cluster_role_path(name: &str, namespace: &str) -> String {
    format!("/apis/{GROUP}/v1/clusterroles/{}", role_name(name, namespace))
}

/// The ClusterRole comes first.
pub fn manifests(name: &str, namespace: &str, needs: &[Need]) -> Vec<Value> {
    let implied = |need: &Need| {
        let everywhere = |wide: &Need| wide.namespace.is_none() && wide.name.is_none();
        let same = |wide: &Need| (wide.group, wide.resource, wide.verb) == (need.group, need.resource, need.verb);
        !everywhere(need) && needs.iter().any(|wide| everywhere(wide) && same(wide))
    };
    let mut scopes = BTreeMap::<Option<&str>, Vec<&Need>>::new();
    for need in needs.iter().filter(|need| !implied(need)) {
        scopes.entry(need.namespace.as_deref()).or_default().push(need);
    }

    let (role, version) = (role_name(name, namespace), format!("{GROUP}/v1"));
    let mut manifests = Vec::new();
    for (scope, needs) in scopes {
        let (kind, metadata) = (if scope.is_some() { "Role" } else { "ClusterRole" }, metadata(&role, scope, name));
        manifests.push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules(&needs)}));
        manifests.push(json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }));
    }
    manifests
        .push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(name, Some(namespace), name)}));
    manifests
}

/// Resources with the same verbs share a rule.
fn rules(needs: &[&Need]) -> Vec<Value> {
    let mut verbs = BTreeMap::<_, BTreeSet<_>>::new();
    for need in needs {
        verbs.entry((need.group, need.name.as_deref(), need.resource)).or_default().insert(need.verb);
    }
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for ((group, name, resource), verbs) in verbs {
        resources.entry((group, name, verbs)).or_default().push(resource);
    }
    let rule = |((group, name, verbs), resources): ((_, Option<&str>, _), _)| {
        let mut rule = json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        if let Some(name) = name {
            rule["resourceNames"] = json!([name]);
        }
        rule
    };
    resources.into_iter().map(rule).collect()
}
