//! One change for each implicated workload, and advice where a patch could do harm.

use serde::Deserialize;

use super::*;
use crate::analysis::result::ImpactState;
use crate::report;
use crate::tests::harness::assert_says;

/// The objects of `fixes.yaml`.
fn documents(result: &RunResult) -> Vec<Value> {
    let file = report::fixes(result);
    let documents = serde_yaml::Deserializer::from_str(&file).map(|document| Value::deserialize(document).unwrap());
    documents.filter(|document| !document.is_null()).collect()
}

/// Its pods exit at once, and requests follow the endpoints this much later.
fn slow_routing(routing: Duration) -> Estate {
    let mut estate = Estate::new().with(probed(deployment("backend", 3))).with(probed(stacked("redis", 1, "n2")));
    (estate.timers.termination, estate.timers.routing) = (Duration::ZERO, routing);
    estate.needs = &[];
    estate.edit("backend", |it| with_pod_spec(it, json!({"nodeSelector": {"kubernetes.io/hostname": "n2"}})))
}

#[tokio::test(start_paused = true)]
async fn a_workload_gets_one_change_with_all_that_it_lacks() {
    let result = Estate::new().drain("n1").await;
    let documents = documents(&result);
    let names: Vec<_> =
        documents.iter().map(|it| format!("{} {}", it["kind"], it["metadata"]["name"]).replace('"', "")).collect();
    assert_eq!(
        names,
        ["Deployment backend", "PodDisruptionBudget backend", "Deployment redis", "PodDisruptionBudget redis"]
    );
    let (backend, redis) = (&documents[0]["spec"], &documents[2]["spec"]);
    assert_eq!((&backend["replicas"], &redis["replicas"]), (&Value::Null, &json!(2)));
    assert_eq!(backend["template"]["spec"]["topologySpreadConstraints"][0]["whenUnsatisfiable"], "DoNotSchedule");
    assert_eq!(backend["template"]["spec"]["containers"][0]["name"], "app");
    assert!(report::fixes(&result).starts_with("# kubectl "));

    // No finding has a patch of its own that would undo a part of it.
    let about_backend = result.findings.iter().filter(|it| it.object == BACKEND && it.rule != "slow-node-failover");
    assert!(about_backend.clone().count() > 0);
    about_backend.for_each(|finding| assert_eq!(finding.fix_yaml, fix(&result, BACKEND).yaml, "{}", finding.rule));
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_keeps_data_or_has_an_operator_gets_advice_and_no_patch() {
    let claim = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let owner =
        json!([{"apiVersion": "cache.test/v1", "kind": "Cache", "name": "main", "uid": "c", "controller": true}]);
    let stateful = Estate::new().edit("redis", |it| with_pod_spec(it, claim));
    let operated = Estate::new().edit("redis", |it| patched(it, json!({"metadata": {"ownerReferences": owner}})));
    for (estate, words) in [(stateful, "keeps data"), (operated, "make the change in Cache main")] {
        let result = estate.drain("n1").await;
        assert_eq!(fix(&result, REDIS).yaml, None);
        assert_says(&report::fixes(&result), words);
        assert!(documents(&result).iter().all(|it| it["metadata"]["name"] == "backend"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pre_stop_is_as_long_as_requests_were_seen_to_reach_the_pod_and_a_margin() {
    for (routing_ms, sleep_s) in [(700, 4), (6_700, 10)] {
        let estate = slow_routing(Duration::from_millis(routing_ms));
        let result = estate.edit("frontend", |it| with_container(it, json!({"lifecycle": null}))).drain("n1").await;
        let pod = &documents(&result)[0]["spec"]["template"]["spec"];
        assert_eq!(pod["containers"][0]["lifecycle"], pre_stop(sleep_s));
        assert_eq!(pod["terminationGracePeriodSeconds"], 30 + sleep_s);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pre_stop_that_is_there_is_never_advised() {
    let result = slow_routing(Duration::from_millis(400)).drain("n1").await;
    assert_eq!(cause(&result).rule, "no-graceful-shutdown");
    assert_says(&fix(&result, FRONTEND).advice, "has a preStop hook already");
    assert!(documents(&result).is_empty() && !report::run(&result).markdown().contains("add a preStop"));
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_only_the_template_has_is_not_said_to_be_there() {
    let held = json!({"metadata": {"annotations": {"outdated-pod": ""}}, "spec": {"paused": true}});
    let result = slow_routing(Duration::from_millis(400)).edit("frontend", |it| patched(it, held)).drain("n1").await;
    assert_eq!(fix(&result, FRONTEND).summary, "finish its rollout");
    assert!(!report::run(&result).markdown().contains("has a preStop hook already"));
}

#[tokio::test(start_paused = true)]
async fn an_old_kubelet_gets_no_field_that_it_lacks() {
    let old = patched(node("n2"), json!({"status": {"nodeInfo": {"kubeletVersion": "v1.26.9"}}}));
    let result = Estate::new().with(old).drain("n1").await;
    let yaml = fix(&result, BACKEND).yaml.as_ref().unwrap();
    assert_says(yaml, "exec");
    assert!(
        !yaml.contains("seconds: ") && !yaml.contains("matchLabelKeys") && !yaml.contains("unhealthyPod"),
        "{yaml}"
    );
}

#[tokio::test(start_paused = true)]
async fn no_name_can_break_out_of_a_comment() {
    let mut result = Estate::new().drain("n1").await;
    let expected = documents(&result);
    let hostile = "x\n---\nkind: Secret\r---\u{2028}kind: Secret\u{85}a: b";
    result.setting.context = hostile.into();
    result.fixes.iter_mut().for_each(|fix| fix.advice = hostile.into());
    assert_eq!(documents(&result), expected);
}

#[tokio::test(start_paused = true)]
async fn hops_that_stop_together_are_rivals_and_no_hook_is_lengthened_for_that() {
    let hooked = |name| with_container(probed(deployment(name, 3)), json!({"lifecycle": pre_stop(1)}));
    let dns = patched(hooked("coredns"), json!({"metadata": {"namespace": "kube-system"}}));
    let mut estate = slow_routing(Duration::from_millis(6_700)).with(hooked("backend")).with(dns);
    estate.needs = &["kube-system/coredns", "default/backend"];
    let result = estate.drain("n1").await;
    assert_says(&cause(&result).message, "the evidence does not tell which");
    assert!(cause(&result).objects.iter().any(|object| object == DNS), "{:?}", cause(&result));
    assert_says(result.impact[0].cause.as_ref().unwrap(), "one of");
    assert!(result.findings.iter().all(|finding| finding.rule != "no-graceful-shutdown"));
    assert_eq!(documents(&result), [] as [Value; 0]);
    assert_says(&fix(&result, DNS).advice, "It may have made requests to shop fail");
    assert_says(&fix(&result, DNS).advice, "`lameduck`");
}

#[tokio::test(start_paused = true)]
async fn a_target_whose_budget_blocks_the_drain_is_not_tested_and_its_fix_mends_the_budget() {
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "tight", "namespace": "default"},
        "spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "backend"}}},
    });
    let playbook = "targets: [{name: backend, service: backend, url: 'http://127.0.0.4:1/', rate: 20}], \
        steps: [drain: {nodes: [n1], timeout: 20s}]";
    let result = Estate::new().with(budget).world().drill(playbook).await;
    let row = row(&result, BACKEND);
    assert_eq!((row.state, row.cause.as_deref()), (ImpactState::NotTested, Some("its budget blocked the drain")));
    assert!(result.objectives.iter().all(|objective| objective.met != Some(true)));

    let mended = documents(&result).into_iter().find(|it| it["metadata"]["name"] == "tight").unwrap();
    let selector = json!({"matchLabels": {"app": "backend"}});
    assert_eq!(mended["spec"], json!({"minAvailable": null, "maxUnavailable": 1, "selector": selector}));
    let finding = result.findings.iter().find(|finding| finding.rule == "pdb-blocks-drain").unwrap();
    assert_eq!(finding.fix_yaml, fix(&result, BACKEND).yaml);
}

#[tokio::test(start_paused = true)]
async fn no_budget_is_written_that_would_take_in_another_workloads_pods() {
    let labels = json!({"app": "backend", "track": "canary"});
    let own_labels =
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
    let estate = Estate::new().with(patched(probed(stacked("canary", 1, "n1")), own_labels));
    let result = estate.drain("n1").await;
    let is_its_budget = |it: &Value| it["kind"] == "PodDisruptionBudget" && it["metadata"]["name"] == "backend";
    assert!(!documents(&result).iter().any(is_its_budget), "{}", report::fixes(&result));
    assert_says(&fix(&result, BACKEND).advice, "leaves out the pods of Deployment default/canary");
}

#[tokio::test(start_paused = true)]
async fn a_paused_workload_is_told_to_resume() {
    let result = Estate::new().edit("backend", |it| patched(it, json!({"spec": {"paused": true}}))).drain("n1").await;
    assert_says(&fix(&result, BACKEND).advice, "until `kubectl rollout resume`");
}
