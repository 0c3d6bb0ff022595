use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::affinity::RunnerAffinity;
use super::*;
use crate::k8s::client::manifests::Manifest;
use crate::k8s::objects::Node;
use crate::pods::template::map;

fn affinity_for(steps: &str) -> RunnerAffinity {
    let text = format!("{{version: 1, name: x, targets: [service: a], steps: [{steps}]}}");
    RunnerAffinity::of(&crate::playbook::parse(&text, "p.yaml".as_ref()).unwrap())
}

fn node(name: &str, labels: Value) -> Node {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}, "status": status})).unwrap()
}

#[test]
fn a_runner_is_kept_off_named_nodes_and_whole_zones_and_shuns_labels_and_pods() {
    let mut affinity = affinity_for(
        "cordon: {nodes: [n1, n2]}, drain: {nodes: {zone: a, count: all}}, drain: {nodes: {labels: 'pool=x,spot', count: 1}}",
    );
    affinity.away_from_pods("shop", map([("app", "web")]));
    let not = |key, value| json!({"key": key, "operator": "NotIn", "values": [value]});
    let prefer = |requirement| json!({"weight": 100, "preference": {"matchExpressions": [requirement]}});
    let wanted = json!({
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{
                "matchExpressions": [not("topology.kubernetes.io/zone", "a")],
                "matchFields": [not("metadata.name", "n1"), not("metadata.name", "n2")],
            }]},
            "preferredDuringSchedulingIgnoredDuringExecution": [
                prefer(not("pool", "x")),
                prefer(json!({"key": "spot", "operator": "DoesNotExist", "values": []})),
            ],
        },
        "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": {
            "namespaces": ["shop"],
            "labelSelector": {"matchLabels": {"app": "web"}},
            "topologyKey": "kubernetes.io/hostname",
        }}]},
    });
    assert_eq!(json!(affinity.affinity()), wanted);
    // An empty term would match no node at all.
    assert_eq!(json!(affinity_for("drain: {nodes: {hosting: a}}").affinity()), json!({}));
}

#[test]
fn the_control_plane_is_a_runners_last_resort() {
    let role = "node-role.kubernetes.io/control-plane";
    let nodes = [node("cp", json!({role: ""})), node("n1", json!({})), node("n2", json!({}))];
    let tolerates_it = |disrupted: &[&str]| {
        let mut affinity = RunnerAffinity::default();
        affinity.rule_out(&disrupted.iter().map(|name| name.to_string()).collect::<Vec<_>>(), &nodes).ok()?;
        Some(affinity.tolerations().iter().any(|it| it.key.as_deref() == Some(role)))
    };
    assert_eq!(tolerates_it(&["n1"]), Some(false));
    assert_eq!(tolerates_it(&["n1", "n2"]), Some(true));
    assert_eq!(tolerates_it(&["cp", "n1", "n2"]), None);
}

/// A ConfigMap that has this text as a key and as a value, and its YAML.
fn printed(text: &str) -> (Value, String) {
    let config_map = ConfigMap { data: Some(map([("value", text), (text, "key")])), ..ConfigMap::default() };
    (config_map.to_json(), yaml::documents(&[Box::new(config_map)]).unwrap())
}

#[test]
fn text_that_yaml_1_1_takes_for_something_else_is_quoted() {
    let texts = "y N yes No ON off true null ~ 0 007 0x1F 0b11 1_000 1.0 1. .5 1e3 12:30 2027-01-01 .inf <<";
    for text in texts.split(' ') {
        let (_, yaml) = printed(text);
        let quoted = yaml.matches(&format!("\"{text}\"")).count() + yaml.matches(&format!("'{text}'")).count();
        assert_eq!(quoted, 2, "{yaml}");
    }
}

/// The reader here is libyaml's, from which kubectl's descends.
#[test]
fn any_text_of_a_playbook_is_read_back_as_it_was() {
    let long = "word ".repeat(20);
    let parts = [
        " ", "  ", "\n", "\n", "\r\n", "\r", "\t", "#", ": ", "- ", "---", "...", "'", "\"", "\\", "*text:", "|", ">",
        "a", "é", "\u{85}", "\u{2028}", "\u{feff}", "\u{7f}", "\u{1b}", &long,
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text: String = (0..random.usize(..8)).map(|_| parts[random.usize(..parts.len())]).collect();
        let (object, yaml) = printed(&text);
        assert_eq!(serde_yaml::from_str::<Value>(&yaml).ok(), Some(object), "{text:?} as\n{yaml}");
    }
}
