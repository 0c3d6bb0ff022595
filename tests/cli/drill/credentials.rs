//! Credentials from an exec plugin.

use apiserver::Fate;
use rustix::process::Signal;
use serde_json::json;

use super::harness::{RUN, Site};

const API_VERSION: &str = "client.authentication.k8s.io/v1";

/// Has the plugin give this token from now on, and the server reject any other.
fn issue(site: &Site, token: &str) {
    let credential = json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": {"token": token}});
    site.write("credential.json", &credential.to_string());
    let bearer = format!("Bearer {token}");
    site.server.script(move |call| {
        let is_valid = call.headers.get("authorization").is_some_and(|given| given == bearer.as_str());
        if is_valid || call.path.starts_with("/services/") { Fate::Serve } else { Fate::Fail(401) }
    });
}

#[test]
fn credentials_that_are_rejected_in_mid_drill_are_renewed_for_the_undo() {
    let site = Site::new("");
    let arguments = ["-c", "cat credential.json"];
    let plugin = json!({"apiVersion": API_VERSION, "interactiveMode": "Never", "command": "sh", "args": arguments});
    site.write("kubeconfig", &site.server.kubeconfig(&json!({"exec": plugin})));
    issue(&site, "first");
    let running = site.start_until_cordoned(&mut site.gameday(RUN));
    issue(&site, "second");
    running.signal(Signal::TERM);
    running.finish().expect(4);
    assert!(!site.is_cordoned());
}
