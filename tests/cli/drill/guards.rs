//! The guards that look at this machine and at the process's environment.

use apiserver::Call;

use super::harness::{RUN, Site, finish};

/// `setup` is shell that goes before the command.
#[track_caller]
fn assert_refused(changes: &str, setup: &str, code: i32, says: &str) {
    let site = Site::new(changes);
    site.shell(&format!("{setup} gameday {RUN}")).expect(code).says(says);
    assert!(site.server.calls(Call::is_write).is_empty());
    assert!(!site.path("run").exists());
}

#[test]
fn the_node_that_gameday_runs_on_is_refused() {
    assert_refused("", "GAMEDAY_NODE=n1", 3, "safety.allow_own_node");
}

#[test]
fn too_few_file_descriptors_are_refused() {
    assert_refused("targets: [{url: 'http://SERVER/version', name: a, rate: 5000}]", "ulimit -n 300;", 3, "ulimit -Hn");
}

#[test]
fn an_undo_whose_program_is_missing_is_refused() {
    assert_refused("steps: [exec: {command: ['true'], undo: [no-such-program]}]", "", 3, "no such program");
}

#[test]
fn a_variable_that_is_not_set_is_named() {
    assert_refused("targets: [{service: checkout, url: {env: SHOP_URL}}]", "", 2, "SHOP_URL");
}

#[test]
fn a_target_that_cannot_be_reached_is_refused_with_the_ways_out() {
    assert_refused("targets: [{service: checkout}]", "", 3, "via: api-proxy");
}

#[test]
fn a_target_that_gives_the_wrong_answer_is_refused() {
    let target = "targets: [{service: checkout, url: 'http://SERVER/version', expect: {body_contains: paid}}]";
    assert_refused(target, "", 3, "baseline of target checkout is unhealthy");
}

#[test]
fn plan_forecasts_and_writes_nothing() {
    let site = Site::new("steps: [drain: {nodes: [n1]}]");
    site.shell("gameday plan playbook.yaml --json >plan.json").expect(0);
    let plan: serde_json::Value = serde_json::from_str(&site.read("plan.json")).unwrap();
    assert_eq!(plan["faults"][0]["forecast"]["services"][0]["removed"], 1);
    assert!(site.server.calls(Call::is_write).is_empty());
}

#[test]
fn with_no_terminal_and_no_yes_nothing_is_changed() {
    let site = Site::new("");
    finish(&mut site.gameday("run playbook.yaml")).expect(2).says("pass --yes");
    assert!(site.server.calls(Call::is_write).is_empty());
}
