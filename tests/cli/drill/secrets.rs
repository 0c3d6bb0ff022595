//! Secrets reach no file and no output, and hiding them breaks no undo.

use std::fs;

use apiserver::Call;

use super::harness::{RUN, Site, finish};

/// Runs and plans a drill whose step fails. Returns all that was printed, stored in the run's folder, or written to
/// the cluster.
fn everything_written(site: &Site, variable: &str, value: &str) -> String {
    let ran = finish(site.gameday(&format!("{RUN} -v")).env(variable, value)).expect(4);
    let planned = finish(site.gameday("plan playbook.yaml --json").env(variable, value)).expect(0);
    let files = fs::read_dir(site.path("run")).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let mut written: Vec<_> = files.collect();
    assert!(written.len() >= 5, "the run's folder has only {} files", written.len());
    written.extend(site.server.calls(Call::is_write).iter().map(|logged| logged.call.body.to_string()));
    written.extend([ran.printed, planned.printed]);
    written.join("\n")
}

#[track_caller]
fn assert_no_secret(text: &str) {
    assert_eq!(text.lines().find(|line| line.contains("s3cret")), None);
}

#[test]
fn headers_and_the_private_parts_of_a_url_are_hidden() {
    let site = Site::new(
        "targets: [{service: checkout, url: 'http://user:s3cret-url@SERVER/version?token=s3cret-query',
                    headers: {X-Token: {env: SHOP_TOKEN}, Cookie: 'id=s3cret-cookie'}}],
         steps: [exec: {command: [sh, -c, 'echo $SHOP_TOKEN s3cret-cookie; exit 1'], undo: [echo, s3cret-cookie]}]",
    );
    let written = everything_written(&site, "SHOP_TOKEN", "s3cret-env");
    assert_no_secret(&written);
    assert_eq!(site.result()["commands"][0]["output"], "REDACTED REDACTED\n");
}

/// In `url`, `SERVER` stands for the server's host and port.
#[track_caller]
fn assert_nothing_shows_of(url: &str) {
    let site = Site::new("targets: [{service: checkout, url: {env: SHOP_URL}}], steps: [exec: {command: ['false']}]");
    let url = url.replace("SERVER", site.server.url.trim_start_matches("http://"));
    assert_no_secret(&everything_written(&site, "SHOP_URL", &url));
    assert!(!site.server.calls(|call| call.path.contains("s3cret-path")).is_empty());
}

#[test]
fn nothing_shows_of_a_url_from_the_environment_that_has_a_query() {
    assert_nothing_shows_of("http://SERVER/services/default/checkout/s3cret-path/x?a=1");
}

#[test]
fn nothing_shows_of_a_url_from_the_environment_that_has_a_user() {
    assert_nothing_shows_of("http://s3cret-user@SERVER/services/default/checkout/s3cret-path");
}

#[test]
fn nothing_shows_of_a_url_from_the_environment_that_is_not_in_normal_form() {
    assert_nothing_shows_of("HTTP://SERVER/services/default/checkout/./s3cret-path");
}

/// A drill with a header from `VALUE` and this undo, killed after its command.
fn killed_with(undo: &str, value: &str) -> Site {
    let site = Site::new(&format!(
        "targets: [{{service: checkout, url: 'http://SERVER/version', headers: {{X-Value: {{env: VALUE}}}}}}],
         steps: [exec: {{command: ['true'], undo: {undo}}}, cordon: {{nodes: [n1]}}, wait: 5m]"
    ));
    site.kill(site.start_until_cordoned(site.gameday(RUN).env("VALUE", value)));
    site
}

#[test]
fn an_undo_that_happens_to_contain_a_variables_value_is_still_run_whole() {
    let site = killed_with("[touch, prod-eu]", "prod");
    finish(site.gameday("restore run --yes").env("VALUE", "prod")).expect(0);
    assert!(site.path("prod-eu").exists());
}

#[test]
fn restore_hides_a_secret_that_a_failing_undo_prints() {
    let site = killed_with("[sh, -c, 'echo denied for $VALUE; exit 1']", "s3cret-env");
    let restored = finish(site.gameday("restore run --yes").env("VALUE", "s3cret-env")).expect(6);
    assert_no_secret(&restored.says("denied for REDACTED").printed);
}
