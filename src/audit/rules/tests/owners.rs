//! Pods that operators and other controllers own are audited, and get advice in place of a patch.

use super::{rules, web};
use crate::audit::fixture::Cluster;
use crate::model::Severity::{High, Low, Medium};

fn owned_by(api_version: &str, kind: &str, name: &str) -> String {
    format!(
        "metadata: {{ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: {name}, controller: true}}]}}"
    )
}

/// A database whose operator owns the pods itself, with a budget over the primary alone.
fn database(nodes: &str) -> Cluster {
    Cluster::of(3)
        .workload("StatefulSet", "db", nodes, "")
        .without("StatefulSet", "db")
        .edit("Pod", "*", &owned_by("postgresql.cnpg.io/v1", "Cluster", "db"))
        .edit("Pod", "db-0", "metadata: {labels: {role: primary}}")
        .budget("db", "minAvailable: 1, selector: {matchLabels: {role: primary}}")
}

#[test]
fn a_rollouts_pods_are_audited_as_its_own_and_not_as_those_of_a_deployment_with_their_selector() {
    let rollout = web("n1 n1 n1", "")
        .edit("ReplicaSet", "web", &owned_by("argoproj.io/v1alpha1", "Rollout", "web"))
        .edit("ReplicaSet", "web", "spec: {replicas: 3}");
    for cluster in
        [rollout.clone().without("Deployment", "web"), rollout.edit("Deployment", "web", "spec: {replicas: 0}")]
    {
        let audit = cluster.audit();
        assert_eq!(rules(&audit.findings)[..3], ["replicas-on-one-node", "replicas-in-one-zone", "no-pdb"]);
        assert!(audit.findings.iter().all(|it| it.object == "Rollout shop/web"), "{:#?}", audit.findings);
        assert_eq!((audit.findings[0].severity, &audit.findings[0].fix_yaml), (High, &None));
        assert_eq!(audit.nodes[0].outages, ["Rollout shop/web"]);
    }
}

#[test]
fn an_operators_budget_over_a_primary_is_a_remark_if_there_is_a_standby() {
    let found = database("n1 n2 n3").fires("pdb-blocks-drain", Low, "until it has moved the role");
    assert_eq!(found.fix_yaml, None);

    let alone = database("n1").edit("PodDisruptionBudget", "db", &owned_by("postgresql.cnpg.io/v1", "Cluster", "db"));
    assert_eq!(alone.fires("pdb-blocks-drain", Medium, "Cluster db keeps this budget").fix_yaml, None);
}

#[test]
fn a_workload_under_an_operator_gets_no_patch_that_the_operator_would_undo() {
    let cluster = web("n1", "").edit("Deployment", "web", &owned_by("example.test/v1", "Shop", "main"));
    assert_eq!(cluster.fires("single-replica", Medium, "Shop main").fix_yaml, None);
}
