//! Every workload that a fault harms is reported, target or not.

use apiserver::manifests::{namespaced, pod};

use super::*;
use crate::analysis::result::{GapKind, ImpactState, MeasuredBy};
use crate::model::{DoubtId, Objective, Verdict};
use crate::report;
use crate::tests::harness::{assert_says, doubts, seconds};

const JOB: &str = "Job default/migrate";

/// A drain of n1 fails no request.
fn sound() -> Estate {
    Estate::new().with(probed(deployment("backend", 3)))
}

fn limiting(max_down: &str) -> String {
    format!("{}, objectives: {{bystanders: {{max_down: {max_down}}}}}", drain("n1"))
}

/// Drains n1 under a Job, which ends with this condition once its pod is evicted.
async fn with_job_that_ends(condition: &str, changes: &str) -> RunResult {
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "migrate", "uid": "j", "controller": true}]);
    let once = json!({"metadata": {"ownerReferences": owner}, "spec": {"restartPolicy": "Never"}});
    let job = patched(namespaced("Job", "migrate", json!({"backoffLimit": 0})), json!({"status": {"active": 1}}));
    let world = sound().with(job).with(patched(pod("migrate-a", "n1"), once)).world();
    let runner = world.start(changes);
    runner.fault_has_lasted(seconds(1)).await;
    let ended =
        json!({"type": condition, "status": "True", "reason": "BackoffLimitExceeded", "message": "No more tries"});
    world.server.patch("jobs", "default/migrate", json!({"status": {"conditions": [ended]}}));
    runner.result().await
}

#[tokio::test(start_paused = true)]
async fn the_impact_has_every_displaced_workload_with_the_worst_first() {
    let result = Estate::new().drain("n1").await;
    let mut rows: Vec<_> =
        result.impact.iter().map(|it| (&*it.object, it.state, it.measured_by, it.recovered)).collect();
    rows.sort_by_key(|row| row.0);
    let down = |object, measured_by| (object, ImpactState::Down, measured_by, Some(true));
    assert_eq!(
        rows,
        [down(BACKEND, MeasuredBy::Pods), down(FRONTEND, MeasuredBy::Requests), down(REDIS, MeasuredBy::Pods)]
    );
    assert!(
        result.impact.iter().all(|row| (4.8..5.3).contains(&row.down_s) && row.nodes == ["n1"]),
        "{:#?}",
        result.impact
    );
    assert_eq!(row(&result, FRONTEND).cause.as_deref(), Some("default/backend: 2 of 2 pods on n1"));

    let report = report::run(&result).markdown();
    let places = ["FAIL", "## Impact", "(chart-impact.svg)", "## Likely causes"].map(|part| report.find(part).unwrap());
    assert!(places.is_sorted(), "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_bystanders_outage_is_told_and_fails_the_run_only_under_its_objective() {
    let result = sound().drain("n1").await;
    assert_eq!(result.verdict, Verdict::Pass);
    assert_says(&report::headline(&result), &format!("{REDIS} was down meanwhile"));
    assert_eq!(row(&result, BACKEND).state, ImpactState::Degraded);

    assert_eq!(sound().world().drill(&limiting("10s")).await.verdict, Verdict::Pass);
    let result = sound().world().drill(&limiting("2s")).await;
    let missed: Vec<_> = result.objectives.iter().filter(|it| it.met == Some(false)).map(|it| it.objective).collect();
    assert_eq!((result.verdict, missed), (Verdict::Fail, vec![Objective::MaxDown]));
    assert_says(&report::junit(&result), &format!("{REDIS} was down for 5"));
}

#[tokio::test(start_paused = true)]
async fn a_bystander_that_only_the_undo_brings_back_does_not_meet_the_objective() {
    let pinned =
        || sound().edit("redis", |it| with_pod_spec(it, json!({"nodeSelector": {"kubernetes.io/hostname": "n1"}})));
    assert_eq!(pinned().world().drill(&limiting("10s")).await.verdict, Verdict::Fail);
    let result = pinned().world().drill(&limiting("5m")).await;
    assert_eq!(result.verdict, Verdict::Inconclusive);
    assert_says(&row(&result, REDIS).obstacles[0], "no nodes are available");
}

#[tokio::test(start_paused = true)]
async fn bystanders_that_cannot_be_watched_are_said_to_be_so_and_meet_no_objective() {
    let is_of_all = |call: &apiserver::Call| call.path == "/api/v1/pods" && !call.query.contains_key("fieldSelector");
    let blind = |changes: String| async move {
        let world = sound().world();
        world.spoil(move |call| call.is("watch", "pods") && is_of_all(call), apiserver::Fate::Fail(500));
        world.drill(&changes).await
    };
    let result = blind(drain("n1")).await;
    assert_eq!((result.verdict, result.impact_is_whole), (Verdict::Pass, false));
    assert_says(&report::run(&result).markdown(), "were not watched throughout");
    let result = blind(limiting("1m")).await;
    assert!(result.verdict == Verdict::Inconclusive && doubts(&result).contains(&DoubtId::WatchLost));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_the_drain_destroys_is_in_the_headline_and_nothing_says_that_all_was_undone() {
    let result = with_job_that_ends("Failed", &drain("n1")).await;
    assert_eq!((result.verdict, row(&result, JOB).state), (Verdict::Pass, ImpactState::Lost));
    assert_says(&report::headline(&result), &format!("{JOB} is gone for good"));
    assert_says(&result.irreversible[0], "BackoffLimitExceeded");
    assert!(!report::run(&result).markdown().contains("Every change was undone"));
    assert_says(&fix(&result, JOB).advice, "podFailurePolicy");
    assert_eq!(with_job_that_ends("Failed", &limiting("1h")).await.verdict, Verdict::Fail);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_finishes_is_not_lost() {
    let result = with_job_that_ends("Complete", &limiting("1m")).await;
    assert!(result.verdict == Verdict::Pass && !row(&result, JOB).is_lasting() && result.irreversible.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_summary_fits_a_screen_however_many_come_to_harm() {
    let mut estate = Estate::new();
    let mut targets = vec![TARGET.trim_start_matches("targets: [").trim_end_matches(']').to_owned()];
    for index in 0..40 {
        let name = format!("team-{index}");
        estate =
            estate.with(probed(stacked(&name, 1, ["n1", "n2"][index % 2]))).with(service_at(&name, 10 + index as u8));
        targets.extend((index < 12).then(|| format!("{{service: {name}, rate: 2}}")));
    }
    let result = estate.world().drill(&format!("targets: [{}]", targets.join(", "))).await;
    let summary = report::terminal(&result);
    assert!(result.impact.iter().filter(|row| row.is_harmed()).count() > 20);
    assert!(summary.lines().map(|line| line.len().div_ceil(100).max(1)).sum::<usize>() <= 21, "{summary}");
    assert_says(&summary, "more in the report");
}

#[tokio::test(start_paused = true)]
async fn a_row_with_several_gaps_names_the_cause_of_each() {
    let result = Estate::new().world().drill(&drain("n1, n2")).await;
    let cause = row(&result, FRONTEND).cause.as_ref().unwrap();
    assert!(cause.contains("backend: 2 of 2 pods on n1") && cause.contains("coredns: only pod on n2"), "{cause}");
    // Its one pod was moved twice.
    assert_eq!(row(&result, REDIS).cause.as_deref(), Some("only pod on n1; only pod on n2"));
}

#[tokio::test(start_paused = true)]
async fn time_in_partial_gaps_is_not_told_as_time_down() {
    let kill = "kill: {nodes: [n3], command: [stop, n3], undo: [start, n3], ready_timeout: 10s}";
    let steps =
        format!("{TARGET}, safety: {{max_nodes: 2}}, steps: [drain: {{nodes: [n1], force: true}}, wait: 20s, {kill}]");
    let result = Estate::new().with(probed(deployment("traefik", 3))).world().drill(&steps).await;
    let length_s =
        |kind| result.targets[0].gaps.iter().filter(|it| it.kind == kind).map(|it| it.duration_s).sum::<f64>();
    let (total_s, partial_s) = (length_s(GapKind::Total), length_s(GapKind::Partial));
    assert!(total_s > 1.0 && partial_s > 1.0, "{}", report::terminal(&result));
    assert!((row(&result, FRONTEND).partly_down_s - partial_s).abs() < 1e-3);
    assert_says(&report::terminal(&result), &format!("down {total_s:.1} s and partly"));
}

#[tokio::test(start_paused = true)]
async fn a_bystander_that_someone_else_finishes_off_is_not_laid_to_the_fault() {
    let world = Estate::new().with(probed(deployment("redis", 3))).world();
    let runner = world.start(&drain("n1"));
    runner.fault_has_lasted(seconds(1)).await;
    for pod in world.server.list("pods").iter().filter(|pod| pod["metadata"]["labels"]["app"] == "redis") {
        world.server.delete("pods", &format!("default/{}", pod["metadata"]["name"].as_str().unwrap()));
    }
    let result = runner.result().await;
    let redis = row(&result, REDIS);
    assert_eq!((redis.state, redis.by_fault), (ImpactState::Down, false));
    assert_eq!((redis.cause.as_deref(), &redis.fix), (Some("not the run's doing"), &None));
}

#[tokio::test(start_paused = true)]
async fn a_service_for_one_pod_of_many_is_named_and_more_replicas_are_not_advised() {
    let primary = patched(service_at("primary", 7), json!({"spec": {"selector": {"app": "redis", "role": "primary"}}}));
    let world = Estate::new().with(probed(deployment("redis", 3))).with(primary).world();
    let is_primary = |pod: &Value| pod["metadata"]["labels"]["app"] == "redis" && pod["spec"]["nodeName"] == "n1";
    let pod = world.server.list("pods").into_iter().find(is_primary).unwrap();
    let name = format!("default/{}", pod["metadata"]["name"].as_str().unwrap());
    world.server.patch("pods", &name, json!({"metadata": {"labels": {"role": "primary"}}}));
    let result = world.drill(&drain("n1")).await;
    let redis = row(&result, REDIS);
    assert_eq!(redis.state, ImpactState::Lost, "{redis:#?}");
    assert_eq!(redis.cause.as_deref(), Some("none of its ready pods was behind Service default/primary"));
    assert_eq!(redis.fix, None);
}
