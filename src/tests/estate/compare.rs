//! An improvement is certified only if what changed can account for it.

use apiserver::manifests::{budget, namespaced, one_on_each_node};

use super::*;
use crate::analysis::compare::ComparisonVerdict::{Better, NotComparable};
use crate::analysis::compare::{ComparisonVerdict, compare};
use crate::report;
use crate::tests::harness::assert_says;

/// The verdict on two drains of n1, and the comparison's report.
async fn compared(before: Estate, after: Estate, declared: &[String]) -> (ComparisonVerdict, String) {
    let (before, after) = (before.drain("n1").await, after.drain("n1").await);
    let comparison = compare(&before, &after, declared);
    (comparison.verdict, report::comparison(&before, &after, &comparison).markdown())
}

/// The backend has no rule at all, and is on n1 only since the other nodes were cordoned.
async fn huddled() -> RunResult {
    let mut estate = scattered();
    let backend = estate.manifests.pop().unwrap();
    let world = estate.world();
    for node in ["n2", "n3"] {
        world.set_cordon(node, true);
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    world.server.apply(backend);
    tokio::time::sleep(Duration::from_secs(6)).await;
    for node in ["n2", "n3"] {
        world.set_cordon(node, false);
    }
    world.drill(&drain("n1")).await
}

/// The same backend, where the scheduler puts it.
fn scattered() -> Estate {
    Estate::new().with(probed(deployment("backend", 2)))
}

fn tolerant(frontend: Value) -> Value {
    with_pod_spec(frontend, json!({"tolerations": [{"key": "spot", "operator": "Exists"}]}))
}

/// The backend starts in a fifth of the time, for no reason that shows.
fn quicker(mut estate: Estate) -> Estate {
    estate.timers.start_up = Duration::from_secs(1);
    estate
}

#[tokio::test(start_paused = true)]
async fn the_fix_of_the_hop_at_fault_is_certified() {
    let fixed = Estate::new().with(probed(one_on_each_node("backend", 2))).with(budget("backend", 1));
    let (verdict, report) = compared(Estate::new(), fixed, &[]).await;
    assert_eq!(verdict, Better, "{report}");
    assert_says(&report, &format!("**{BACKEND}**"));
}

#[tokio::test(start_paused = true)]
async fn a_hop_that_is_merely_scattered_is_no_fix_whatever_else_changed_or_is_declared() {
    let before = huddled().await;
    let (same, irrelevant) = (scattered().drain("n1").await, scattered().edit("frontend", tolerant).drain("n1").await);
    for (after, declared) in [(&irrelevant, vec![]), (&same, vec!["nothing at all".to_owned()])] {
        let comparison = compare(&before, after, &declared);
        assert_eq!((comparison.figures_say, comparison.verdict), (Better, NotComparable));
        let report = report::comparison(&before, after, &comparison).markdown();
        assert_says(&report, &format!("2 of 2 ready endpoints of {BACKEND} before and 1 of 2"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_cannot_account_for_a_shorter_gap_is_not_certified() {
    let new_image = |workload| with_container(workload, json!({"image": "app.invalid/app:2"}));
    let label = |workload| patched(workload, json!({"spec": {"template": {"metadata": {"labels": {"team": "a"}}}}}));
    for after in [
        Estate::new().edit("frontend", tolerant),
        Estate::new().with(budget("frontend", 1)),
        Estate::new().edit("backend", label),
        Estate::new().edit("redis", new_image),
    ] {
        let (verdict, report) = compared(Estate::new(), quicker(after), &[]).await;
        assert_eq!(verdict, NotComparable);
        assert_says(&report, "Nothing that changed can account for the better figures of shop");
    }
    assert_eq!(compared(Estate::new(), quicker(Estate::new().edit("backend", new_image)), &[]).await.0, Better);
}

#[tokio::test(start_paused = true)]
async fn a_change_to_a_mounted_config_map_is_shown_and_its_text_is_not() {
    let configured = |text: &str| {
        let map = patched(namespaced("ConfigMap", "nginx", Value::Null), json!({"data": {"nginx.conf": text}}));
        let volumes = json!({"volumes": [{"name": "conf", "configMap": {"name": "nginx"}}]});
        Estate::new().with(map).edit("frontend", |it| with_pod_spec(it, volumes))
    };
    let (_, report) = compared(configured("password one"), configured("password two"), &[]).await;
    assert_says(&report, "configmap.nginx.nginx.conf");
    assert!(!report.contains("password"));
    assert!(!serde_json::to_string(&configured("password one").drain("n1").await).unwrap().contains("password"));
}

#[tokio::test(start_paused = true)]
async fn a_spread_rule_that_keeps_nothing_apart_is_no_fix() {
    let before = huddled().await;
    let rule = |app, key, skew| {
        json!({"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor",
            "labelSelector": {"matchLabels": {"app": app}}})
    };
    let host = "kubernetes.io/hostname";
    for (rule, verdict) in [
        (rule("typo", host, 1), NotComparable),
        (rule("backend", "kubernetes.io/os", 1), NotComparable),
        (rule("backend", host, 2), NotComparable),
        (rule("backend", host, 1), Better),
    ] {
        let ruled = |backend| with_pod_spec(backend, json!({"topologySpreadConstraints": [rule]}));
        let after = scattered().edit("backend", ruled).drain("n1").await;
        let comparison = compare(&before, &after, &[]);
        let report = report::comparison(&before, &after, &comparison).markdown();
        assert_eq!((comparison.figures_say, comparison.verdict), (Better, verdict), "{rule}: {report}");
        assert_eq!(report.contains("keeps nothing apart"), verdict == NotComparable, "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_fix_of_a_named_workload_is_not_certified_if_a_rival_was_merely_spared() {
    let misleading = |estate: Estate| estate.edit("frontend", names_only_redis);
    let spared = Estate::new().with(probed(stacked("backend", 2, "n3"))).with(probed(one_on_each_node("redis", 2)));
    let (verdict, report) = compared(misleading(Estate::new()), misleading(spared), &[]).await;
    assert_eq!(verdict, NotComparable, "{report}");
    assert_says(&report, &format!("2 of 2 ready endpoints of {BACKEND} before"));
}
