//! Drills beside a real Prometheus, which scrapes `checkout`.

use serde_json::Value;

use crate::harness::{Lab, ROOT, Running, succeed, unix_time, wait_until, workload};
use crate::playbooks::list;

const URL: &str = "http://127.0.0.1:9090";
const EVALUATION_S: f64 = 2.0;
const RULES: &str = "
groups:
  - name: checkout
    rules:
      - {alert: Quick, expr: up == 0, for: 2s, labels: {severity: warning}}
      - {alert: Patient, expr: up == 0, for: 15m, labels: {severity: critical}}
      - {alert: Watchdog, expr: vector(1)}
";

fn start_prometheus(lab: &Lab) -> Running {
    let address = lab.get(&["service", "checkout"])["spec"]["clusterIP"].clone();
    lab.write("rules.yaml", RULES);
    let config = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: {EVALUATION_S}s}}\nrule_files: [rules.yaml]\n\
         scrape_configs: [{{job_name: checkout, static_configs: [targets: [{address}]]}}]"
    );
    let mut command = lab.exec(&format!("{ROOT}/target/tools/bin/prometheus"));
    command.args(["--config.file", &lab.write("prometheus.yaml", &config), "--storage.tsdb.path", "data"]);
    let running = Running::spawn(command.args(["--web.listen-address", "127.0.0.1:9090"]));
    running.await_line("ready to receive web requests");
    wait_until("checkout to be scraped", 60, || query(lab, "up == 1 and on () ALERTS")[0].is_object());
    running
}

fn query(lab: &Lab, expression: &str) -> Value {
    let (url, query) = (format!("{URL}/api/v1/query"), format!("query={expression}"));
    let answer = succeed(lab.exec("curl").args(["-sS", "--noproxy", "*", "-m", "5", &url, "--data-urlencode", &query]));
    serde_json::from_str::<Value>(&answer).unwrap()["data"]["result"].take()
}

fn playbook(prometheus: &str) -> String {
    format!(
        "version: 1\nname: paged\ntargets: [service: checkout]\nbaseline: 2s\nsteps: [drain: {{nodes: n1}}]\n\
         recovery: {{settle: 2s}}\nobjectives: {{max_gap: 1m, max_time_to_alert: 12s}}\nprometheus: {{url: '{URL}'{prometheus}}}"
    )
}

#[test]
fn an_alerts_time_is_right_and_an_outage_shorter_than_its_for_is_unnoticed() {
    let lab = Lab::shared();
    lab.deploy(&workload("stacked"));
    let _prometheus = start_prometheus(&lab);

    let result = lab.drill(&playbook(""), "noticed", 0);
    let alert = |name: &str| list(&result["alerts"]).iter().find(|alert| alert["name"] == name).unwrap();
    for (state, field) in [("pending", "pending_s"), ("firing", "fired_s")] {
        let samples = query(&lab, &format!(r#"ALERTS{{alertname="Quick", alertstate="{state}"}}[5m]"#));
        let late_s = unix_time(&result, &alert("Quick")[field]) - samples[0]["values"][0][0].as_f64().unwrap();
        println!("{state} was seen {late_s:.3} s after the evaluation that made it so");
        assert!((0.0..EVALUATION_S).contains(&late_s), "{state}: {late_s}");
    }
    assert!(alert("Watchdog")["before_fault"] == true && alert("Patient")["fired_s"].is_null());

    lab.kubectl(&["scale", "deployment/checkout", "--replicas=0"]);
    wait_until("the pods to go", 60, || lab.kubectl(&["get", "pods", "-o", "name"]).is_empty());
    lab.deploy(&workload("stacked"));
    wait_until("the alerts to end", 60, || query(&lab, r#"ALERTS{job="checkout"}"#)[0].is_null());
    let result = lab.drill(&playbook(", match: {severity: critical}"), "unnoticed", 1);
    let sentence = result["alerting"]["sentence"].as_str().unwrap();
    assert!(
        sentence.ends_with("and no matching alert fired; Patient was pending, and would have fired after 15 min."),
        "{sentence}"
    );
}
