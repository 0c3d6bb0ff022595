//! The help, and the first mistakes that anyone makes.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Runs in a home of its own, where `config` is a kubeconfig for a closed port. Returns all that it printed.
#[track_caller]
fn gameday(args: &str, user: &Value, code: i32) -> String {
    let home = TempDir::new().unwrap();
    let config = json!({
        "current-context": "shop",
        "contexts": [{"name": "shop", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "http://127.0.0.1:1"}}],
        "users": [{"name": "u", "user": user}],
    });
    std::fs::write(home.path().join("config"), config.to_string()).unwrap();
    std::fs::write(home.path().join("empty"), "{}").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_gameday"));
    command.args(args.split(' ')).current_dir(&home).env("HOME", home.path());
    let output = command.env_remove("KUBECONFIG").env_remove("KUBERNETES_SERVICE_HOST").output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{args}: {printed}");
    printed
}

#[test]
fn each_first_mistake_gets_its_object_and_a_way_out() {
    let cases = [
        ("audit", 3, "/.kube/config: No such file or directory (os error 2); name one with --kubeconfig"),
        ("audit --kubeconfig nope", 3, "cannot read the kubeconfig nope: "),
        ("audit --kubeconfig empty", 3, "the kubeconfig has no contexts; name another with --kubeconfig"),
        ("audit --kubeconfig config --context prod", 3, "no context \"prod\"; pass --context with one of: shop"),
        ("restore nope", 2, "nope"),
        ("history", 2, "there is no folder reports; name the one that holds the runs"),
        ("report nope", 2, "; a run is a folder that `gameday run` wrote"),
    ];
    for (args, code, says) in cases {
        let printed = gameday(args, &json!({}), code);
        assert!(printed.contains(says), "{args}: {printed}");
    }
}

#[test]
fn a_failing_credential_plugin_is_named_with_its_complaint_and_never_its_output() {
    let cases = [
        ("sh", "echo hunter2; echo log in first >&2; exit 1", "plugin failed (exit status: 1): log in first"),
        ("sh", "echo 'status: [hunter2'", "plugin printed no ExecCredential"),
        ("./absent", "", "plugin cannot be started: No such file"),
    ];
    for (program, script, says) in cases {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
                          "command": program, "args": ["-c", script]});
        let printed = gameday("audit --kubeconfig config", &json!({"exec": exec}), 3);
        let named = printed.contains(&format!("{program}: the credential plugin"));
        assert!(named && printed.contains(says) && !printed.contains("hunter2"), "{printed}");
    }
}

#[test]
fn the_cluster_flags_are_taken_everywhere_and_shown_only_where_they_count() {
    let help = |command| gameday(&format!("{command} --help"), &json!({}), 0);
    assert!(help("run").contains("--kubeconfig") && help("run").contains("inconclusive"));
    assert!(!help("probe").contains("--kubeconfig"));
    gameday("--context shop schema -n shop", &json!({}), 0);
}
