//! What `plan` foresees, and what a run then exits with.

use serde_json::{Value, json};

use super::harness::{RUN, Site, finish};

#[test]
fn plan_names_the_doubt_that_makes_the_run_exit_5() {
    let site = Site::new("steps: [drain: {nodes: [n1]}], objectives: {max_gap: 30s}");
    site.server.patch("services", "default/checkout", json!({"spec": {"sessionAffinity": "ClientIP"}}));
    let plan = finish(&mut site.gameday("plan playbook.yaml"));
    plan.expect(0).says("sessionAffinity: ClientIP").says("accept: [confined-routing]");

    let printed = finish(&mut site.gameday("plan playbook.yaml --json")).expect(0).printed;
    let foreseen = &serde_json::from_str::<Value>(&printed).unwrap()["doubt_details"][0];
    finish(&mut site.gameday(RUN)).expect(5);
    let result = site.result();
    let raised = result["doubt_details"].as_array().unwrap().iter().find(|doubt| doubt["id"] == "confined-routing");
    for field in ["id", "target", "fault", "way_out"] {
        assert_eq!(raised.unwrap()[field], foreseen[field]);
    }
}
