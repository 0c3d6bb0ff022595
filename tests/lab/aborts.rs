//! One abort of a real drain. The other causes are tested on the scripted server.

use serde_json::json;

use crate::harness::Lab;
use crate::playbooks::*;

#[test]
fn gameday_abort_frees_the_node_within_two_seconds_and_its_events_tell_of_the_drill() {
    let lab = Lab::shared();
    lab.deploy(&immovable());
    let running = lab.start_drill(&playbook("steps: [drain: {nodes: [n1]}]"), "run");
    running.await_line("waits for budget");
    lab.gameday(&["abort"]).expect(0).says("Nothing is left changed");
    running.finish().expect(4);

    let result = lab.result("run");
    assert_eq!(json!([result["stopped"]["cause"], result["steps"][0]["outcome"]]), json!(["requested", "aborted"]));
    assert!(moment(&result, "Undone: cordoned n1") - moment(&result, "Stopping") < 2.0, "{}", result["timeline"]);
    assert!(!lab.cordoned("n1"));
    assert_eq!(lab.kubectl(&["get", "leases", "-A", "--field-selector", "metadata.name=gameday", "-o", "name"]), "");

    let run = result["setting"]["run"].as_str().unwrap();
    let described = lab.kubectl(&["describe", "node", "n1"]);
    let (_, events) = described.split_once("\nEvents:").unwrap();
    assert!(events.lines().any(|line| line.contains(run) && line.contains("drain")), "{events}");
}
