//! `gameday restore`, after a real SIGKILL.

use std::fs;

use serde_json::json;

use super::harness::{RUN, Running, Site, finish};

const CHANGE_THEN_CORDON: &str =
    "steps: [exec: {command: [touch, changed], undo: [rm, changed]}, cordon: {nodes: [n1]}, wait: 5m]";

#[test]
fn a_killed_run_is_restored_in_part_from_the_cluster_and_wholly_from_its_folder() {
    let site = Site::new(CHANGE_THEN_CORDON);
    let running = site.start_until_cordoned(&mut site.gameday(RUN));
    finish(&mut site.gameday("restore --yes")).expect(3).says("gameday abort");
    site.kill(running);

    finish(&mut site.gameday("restore")).expect(2).says("--yes");
    assert!(site.is_cordoned());
    finish(&mut site.gameday("restore --yes")).expect(6).says("commands are never taken from the cluster");
    assert!(!site.is_cordoned() && site.path("changed").exists());
    finish(&mut site.gameday("restore run --yes")).expect(0);
    assert!(!site.path("changed").exists());
    finish(&mut site.gameday("restore run --yes")).expect(0).says("Nothing to restore");

    finish(&mut site.gameday("report run")).expect(0);
    assert_eq!(site.result()["complete"], false);
}

#[test]
fn a_run_of_another_cluster_is_not_restored_here() {
    let site = Site::new(CHANGE_THEN_CORDON);
    site.kill(site.start_until_cordoned(&mut site.gameday(RUN)));
    site.server.delete("namespaces", "kube-system");
    site.server.apply(json!({"kind": "Namespace", "metadata": {"name": "kube-system"}}));
    finish(&mut site.gameday("restore run --yes")).expect(3).says("another cluster");
    assert!(site.is_cordoned() && site.path("changed").exists());
}

/// Kills the runner while a step's command is waiting to make its change, and restores.
#[track_caller]
fn assert_an_orphan_cannot_act_after_the_restore(step: &str) {
    let site = Site::new(&format!("steps: [{step}]"));
    // The change is made by a child of the command, and the loop ends with the test's folder.
    let slow = "until [ -e go ] || [ ! -e slow.sh ]; do sleep 0.05; done; touch changed";
    site.write("slow.sh", &format!("sh -c 'echo $$ >pid; touch started; {slow}'; true"));
    let running = Running::spawn(&mut site.gameday(RUN));
    running.wait_until("the command has started", || site.path("started").exists());
    site.kill(running);

    finish(&mut site.gameday("restore run --wait --yes")).expect(0);
    let status = fs::read_to_string(format!("/proc/{}/status", site.read("pid").trim())).unwrap_or_default();
    assert!(status.is_empty() || status.contains("zombie"), "the command lives on:\n{status}");
    assert!(site.path("undone").exists() && !site.path("changed").exists());
}

#[test]
fn a_dead_runs_kill_command_cannot_act_after_the_restore() {
    assert_an_orphan_cannot_act_after_the_restore(
        "kill: {nodes: [n1], command: [sh, slow.sh], undo: [touch, undone], timeout: 2s}",
    );
}

#[test]
fn a_dead_runs_exec_command_cannot_act_after_the_restore() {
    assert_an_orphan_cannot_act_after_the_restore("exec: {command: [sh, slow.sh], undo: [touch, undone]}");
}

#[test]
fn an_undo_that_outlives_a_killed_restore_is_waited_for_and_two_restores_do_not_overlap() {
    let site = Site::new("steps: [exec: {command: ['true'], undo: [sh, undo.sh]}, cordon: {nodes: [n1]}, wait: 5m]");
    site.write(
        "undo.sh",
        "echo began >>log; until [ -e go ] || [ ! -e undo.sh ]; do sleep 0.05; done; echo ended >>log",
    );
    site.kill(site.start_until_cordoned(&mut site.gameday(RUN)));
    let first = Running::spawn(&mut site.gameday("restore run --yes"));
    let is_running = || fs::read_to_string(site.path("run/restored.txt")).is_ok_and(|it| it.contains("running"));
    first.wait_until("its undo is running", is_running);
    finish(&mut site.gameday("restore run --yes")).expect(3).says("another `gameday restore`");
    first.signal(rustix::process::Signal::KILL);
    first.finish();

    let second = Running::spawn(&mut site.gameday("restore run --yes"));
    second.await_text("still running");
    site.write("go", "");
    second.finish().expect(0);
    assert_eq!(site.read("log"), "began\nended\nbegan\nended\n");
}
