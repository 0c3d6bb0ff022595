//! A refusal that nobody is there to read still reaches the webhooks, `history` and the metrics.

use apiserver::Fate;
use serde_json::{Value, json};

use super::harness::{RUN, Site, finish};
use super::webhooks::{events, posts, site};

const HOOK: &str = "notify: {url: 'http://SERVER/hooks/a'}";

#[test]
fn an_unattended_refusal_is_told_and_has_a_row_and_a_metric() {
    let site = site(&format!("{HOOK}, steps: [delete_node: {{nodes: n1}}]"));
    finish(&mut site.gameday("run playbook.yaml")).expect(3);
    assert!(posts(&site, "/hooks").is_empty() && !site.path("reports").exists(), "someone was there to read it");

    finish(&mut site.gameday("run playbook.yaml --yes")).expect(3);
    let told = posts(&site, "/hooks");
    assert_eq!(events(&told), json!(["refused"]));
    let text = told[0]["text"].as_str().unwrap();
    assert!(text.starts_with("Game day test on scripted was refused") && text.contains("allow_delete"), "{text}");
    finish(&mut site.gameday("history")).expect(0).says("△ refused").says("allow_delete");
    let metrics = finish(&mut site.gameday("history --format prometheus")).expect(0);
    let metrics = metrics.says(r#"gameday_drill_outcome{playbook="test",context="scripted",outcome="refused"} 1"#);
    assert!(!metrics.printed.contains("gameday_drill_judged_timestamp_seconds{"), "{}", metrics.printed);

    finish(&mut site.gameday(RUN)).expect(3);
    assert!(posts(&site, "/hooks").len() == 2 && !site.path("run").exists());
}

#[test]
fn a_refusal_after_the_baseline_is_not_told_as_an_abort() {
    let site = site(&format!("{HOOK}, abort: {{check: {{url: 'http://SERVER/broken'}}}}"));
    finish(&mut site.gameday(RUN)).expect(3).says("REFUSED: The drill was refused");
    let told = posts(&site, "/hooks");
    assert_eq!(events(&told), json!(["started", "refused", "ended"]));
    assert!(!Value::from_iter(told.iter().map(|post| post["text"].clone())).to_string().contains("undoing"));
}

#[test]
fn prometheus_is_asked_under_its_own_path_with_its_headers_before_anything_begins() {
    const RULES: &str = r#"{"data": {"groups": [{"rules": [{"type": "alerting", "name": "Down"}]}]}}"#;
    const FIRING: &str =
        r#"{"data": {"alerts": [{"labels": {"alertname": "Down", "severity": "page"}, "state": "firing"}]}}"#;
    let cases = [
        (Fate::Answer(200, RULES), "abort.alerts matches Down"),
        (Fate::Answer(200, r#"{"data": {"groups": []}}"#), "has no alerting rule"),
        (Fate::Answer(200, "<html>Log in</html>"), "its answer is not Prometheus's"),
        (Fate::Answer(401, ""), "401 Unauthorized"),
    ];
    for (rules, words) in cases {
        let site = Site::new(
            "prometheus: {url: 'http://SERVER/prom/', headers: {Authorization: Bearer s3cret-token}}, \
             abort: {alerts: {severity: page}}",
        );
        site.server.script(move |call| match call.path.as_str() {
            "/prom/api/v1/rules" if call.headers["authorization"] == "Bearer s3cret-token" => rules,
            "/prom/api/v1/alerts" => Fate::Answer(200, FIRING),
            _ => Fate::Serve,
        });
        let refused = finish(&mut site.gameday("run playbook.yaml --yes")).expect(3).says(words);
        let kept = site.shell("gameday history; cat reports/*/*").expect(0);
        assert!(!(refused.printed + &kept.printed).contains("s3cret") && !site.is_cordoned());
    }
}

#[test]
fn prove_touches_nothing_without_consent_or_with_a_fix_that_it_may_not_apply() {
    let site = Site::new("");
    finish(&mut site.gameday("prove playbook.yaml --yes")).expect(3).says("safety.allow_fix");
    let site = Site::new("safety: {allow_fix: true}");
    site.write("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: db}}");
    finish(&mut site.gameday("prove playbook.yaml --yes --fix secret.yaml")).expect(2).says("may not change Secret db");
    site.write("typo.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: chekout}, spec: {replicas: 4}}");
    finish(&mut site.gameday("prove playbook.yaml --yes --fix typo.yaml")).expect(3).says("no such object");
    assert!(site.server.calls(apiserver::Call::is_write).is_empty() && !site.path("reports").exists());
}

#[test]
fn a_refusal_for_a_dead_runs_leftovers_does_not_make_it_seem_restored() {
    let site = Site::new("");
    site.kill(site.start_until_cordoned(&mut site.gameday("run playbook.yaml --yes")));
    finish(&mut site.gameday("run playbook.yaml --yes")).expect(3).says("a dead run left changes behind");
    let metrics = finish(&mut site.gameday("history --format prometheus")).expect(0).says(r#"outcome="refused"} 1"#);
    metrics.says(r#"gameday_drill_restored{playbook="test",context="scripted"} 0"#);
}
