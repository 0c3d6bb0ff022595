//! The role in the manual, applied as it is written.

use std::fs;

use serde_json::json;

use crate::harness::{Lab, ROOT};
use crate::playbooks::*;

#[test]
fn a_drill_passes_under_the_documented_role_and_a_missing_verb_is_named_first() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    let manual = fs::read_to_string(format!("{ROOT}/docs/safety.md")).unwrap();
    let role = manual
        .split("```yaml\n")
        .find(|block| block.contains("kind: ClusterRole\n"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    lab.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "driller"}}).to_string());
    let bind = |kind: &str, role_kind: &str| {
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "driller", "namespace": "kube-system"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": "gameday"},
            "subjects": [{"kind": "ServiceAccount", "name": "driller", "namespace": "default"}],
        })
    };
    let bindings =
        format!("\n---\n{}\n---\n{}", bind("ClusterRoleBinding", "ClusterRole"), bind("RoleBinding", "Role"));
    let mut config: serde_json::Value = serde_json::from_str(&lab.kubectl(&["config", "view", "-o", "json"])).unwrap();
    config["users"][0]["user"]["token"] = json!(lab.kubectl(&["create", "token", "driller"]).trim());
    let (config, file) = (lab.write("driller.json", &config.to_string()), lab.write("drain.yaml", &playbook("")));
    let run = |out| lab.gameday(&["run", &file, "--yes", "--out", out, "--kubeconfig", &config]);

    lab.apply(&(role.replace("pods/eviction", "pods/log") + &bindings));
    run("refused").expect(3).says("you may not create pods/eviction");
    assert!(!lab.dir.path().join("refused").exists());
    lab.apply(&(role.to_owned() + &bindings));
    run("passed").expect(0);
    lab.kubectl(&["delete", "-f", "applied.yaml"]);
}
