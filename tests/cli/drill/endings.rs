//! How the process ends: signals, `gameday abort`, a full disk, and the exit codes.

use std::fs::File;
use std::process::Stdio;

use apiserver::Fate;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;

use super::harness::{RUN, Running, Site, finish};

#[track_caller]
fn assert_stopped_and_restored(site: &Site, running: Running, cause: &str) {
    running.finish().expect(4);
    let result = site.result();
    assert_eq!(json!([result["stopped"]["cause"], result["restored"]]), json!([cause, true]));
    assert!(!site.is_cordoned());
    assert_eq!(site.server.get("leases", "kube-system/gameday"), None);
}

#[track_caller]
fn assert_stops_on(signal: Signal) {
    let site = Site::new("");
    let running = site.start_until_cordoned(&mut site.gameday(RUN));
    running.signal(signal);
    assert_stopped_and_restored(&site, running, "signal");
}

#[test]
fn sigint_stops_and_restores() {
    assert_stops_on(Signal::INT);
}

#[test]
fn sigterm_stops_and_restores() {
    assert_stops_on(Signal::TERM);
}

#[test]
fn sighup_stops_and_restores() {
    assert_stops_on(Signal::HUP);
}

#[test]
fn sigquit_stops_and_restores() {
    assert_stops_on(Signal::QUIT);
}

#[test]
fn gameday_abort_returns_once_the_cluster_is_restored() {
    let site = Site::new("");
    let running = site.start_until_cordoned(&mut site.gameday(RUN));
    finish(&mut site.gameday("abort")).expect(0).says("Nothing is left changed");
    assert!(!site.is_cordoned());
    assert_stopped_and_restored(&site, running, "requested");
}

#[test]
fn a_check_url_that_fails_stops_and_restores() {
    let site = Site::new("abort: {check: {url: 'http://SERVER/api/v1/namespaces/calm', every: 100ms, timeout: 30s}}");
    site.server.apply(json!({"kind": "Namespace", "metadata": {"name": "calm"}}));
    let running = site.start_until_cordoned(&mut site.gameday(RUN));
    site.server.delete("namespaces", "calm");
    assert_stopped_and_restored(&site, running, "check");
}

#[test]
fn a_second_ctrl_c_leaves_at_once_with_the_command_that_finishes_the_job() {
    let site =
        Site::new("steps: [exec: {command: [touch, changed], undo: [sh, undo.sh]}, cordon: {nodes: [n1]}, wait: 5m]");
    site.write("undo.sh", "touch undoing; until [ -e go ] || [ ! -e undo.sh ]; do sleep 0.05; done; rm -f changed");
    let running = site.start_until_cordoned(&mut site.gameday(RUN));
    running.signal(Signal::INT);
    running.wait_until("the cordon is lifted during the slow undo", || {
        site.path("undoing").exists() && !site.is_cordoned()
    });
    running.signal(Signal::INT);
    let left = running.finish().expect(6).says("NOT UNDONE");
    assert!(site.path("changed").exists());

    site.write("go", "");
    site.server.patch("leases", "kube-system/gameday", json!({"spec": {"leaseDurationSeconds": 0}}));
    site.shell(left.restore_command()).expect(0);
    assert!(!site.path("changed").exists());
    finish(&mut site.gameday("restore")).expect(0).says("Nothing to restore");
}

#[test]
fn a_full_disk_and_closed_outputs_do_not_prevent_the_restore() {
    let site = Site::new("");
    let full = File::options().write(true).open("/dev/full").unwrap();
    let mut child = site.gameday(RUN).stdout(full).stderr(Stdio::piped()).spawn().unwrap();
    child.stderr = None;
    let running = Running::adopt(child);
    running.wait_until("n1 is cordoned", || site.is_cordoned());

    let nothing = Rlimit { current: Some(0), maximum: Some(0) };
    prlimit(Some(Pid::from_child(&running.child)), Resource::Fsize, nothing).unwrap();
    running.finish().expect(4);
    assert!(site.read("run/journal.jsonl").contains(r#""kind":"cordon","node":"n1""#));
    assert!(!site.is_cordoned());
    finish(&mut site.gameday("restore")).expect(0).says("Nothing to restore");
}

#[test]
fn an_undo_that_is_refused_gives_exit_6_and_a_command_that_works() {
    let site = Site::new("");
    let running = site.start_until_cordoned(&mut site.gameday(RUN));
    site.server.script(|call| if call.is("patch", "nodes") { Fate::Fail(403) } else { Fate::Serve });
    running.signal(Signal::TERM);
    let left = running.finish().expect(6).says("NOT UNDONE");
    assert!(site.is_cordoned() && site.result()["restored"] == false);

    site.server.script(|_| Fate::Serve);
    site.shell(left.restore_command()).expect(0);
    assert!(!site.is_cordoned());
}

#[test]
fn an_outage_gives_exit_1_and_reports_that_the_journal_alone_can_remake() {
    let site = Site::new("abort: {gap: 200ms}, steps: [scale: {workload: deployment/checkout, replicas: 0}, wait: 5m]");
    finish(&mut site.gameday(RUN)).expect(1).says("FAIL");
    assert_eq!(site.server.get("deployments", "default/checkout").unwrap()["spec"]["replicas"], 3);
    assert!(site.read("run/junit.xml").contains("<failure"));
    let (result, report) = (site.read("run/result.json"), site.read("run/report.md"));
    site.shell("rm run/result.json run/report.md; gameday report run >remade.md").expect(0);
    assert_eq!((site.read("run/result.json"), site.read("remade.md")), (result, report));
}
