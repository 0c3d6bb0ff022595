//! The question and the live view, on a terminal that `script` provides.

use std::io::Write;
use std::process::Stdio;

use apiserver::Call;

use super::harness::{GAMEDAY, Running, Site};

const CTRL_C: &str = "\x03";
const GREEN: &str = "\x1b[32m";

/// Starts a drill on a terminal, and answers its question.
fn answered(site: &Site, answer: &str, environment: &[(&str, &str)]) -> Running {
    let line = format!("stty cols 100 rows 40; exec {GAMEDAY} run playbook.yaml");
    let mut script = site.command("script");
    script.args(["-qec", &line, "/dev/null"]).env("TERM", "xterm").envs(environment.iter().copied());
    let mut running = Running::spawn(script.stdin(Stdio::piped()));
    running.await_text("Run this drill on scripted?");
    press(&mut running, answer);
    running
}

fn press(running: &mut Running, keys: &str) {
    running.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
}

/// All that a drill draws, up to a Ctrl-C in its second step.
fn screen(environment: &[(&str, &str)]) -> String {
    let site = Site::new("");
    let mut running = answered(&site, "y\n", environment);
    running.await_text("step 2: wait");
    running.await_text("3 endpoints ready");
    press(&mut running, CTRL_C);
    running.finish().expect(4).printed
}

#[test]
fn a_no_changes_nothing() {
    let site = Site::new("");
    answered(&site, "n\n", &[]).finish().expect(3).says("not confirmed");
    assert!(site.server.calls(Call::is_write).is_empty());
}

#[test]
fn a_yes_draws_a_live_view_in_colour() {
    assert!(screen(&[]).contains(GREEN));
}

#[test]
fn no_color_leaves_the_live_view_plain() {
    let screen = screen(&[("NO_COLOR", "1")]);
    assert!(!screen.contains(GREEN) && !screen.contains("\x1b[1m"), "{screen}");
}
