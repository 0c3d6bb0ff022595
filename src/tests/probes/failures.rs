//! Probes that die, stall or are cut off, and a runner that does.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{KILL, hurt, probe, start};
use crate::analysis::result::RunResult;
use crate::journal::{ProbeNews, Record};
use crate::model::{DoubtId, StopCause, Verdict};
use crate::tests::harness::{Ending, Stream, World, assert_says, doubts, seconds, stop_cause};

const LONG_DRAIN: &str = "steps: [drain: {nodes: [n1]}, wait: 20s]";

fn count(result: &RunResult, line: &str) -> usize {
    result.timeline.iter().filter(|moment| moment.text == line).count()
}

#[tokio::test(start_paused = true)]
async fn a_sound_drain_passes_from_every_node_and_the_probes_are_removed() {
    let world = World::new();
    let result = start(&world, "").result().await;
    assert_eq!(result.verdict, Verdict::Pass, "{:?}", result.doubts);
    let target = &result.targets[0];
    assert_eq!(Vec::from_iter(target.probes.iter().map(|probe| probe.node.as_str())), ["n1", "n2", "n3"]);
    assert!(target.probes.iter().all(|probe| probe.unmeasured == 0 && probe.sent.abs_diff(target.sent / 3) <= 1));
    assert_eq!(target.probes.iter().map(|probe| probe.sent).sum::<u64>(), target.sent);
    assert!(world.probes.are_removed.load(SeqCst));
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_lost_for_good_is_blind_and_holds_up_no_recovery() {
    let sound = start(&World::new(), "").result().await;
    for stream in [Stream::Cut, Stream::Dead] {
        let world = World::new();
        let runner = start(&world, "");
        runner.fault_has_lasted(seconds(0)).await;
        world.probes.set("n2", stream);
        let result = runner.result().await;
        assert_eq!((result.verdict, doubts(&result)), (Verdict::Inconclusive, vec![DoubtId::Unmeasured]));
        assert_says(&result.doubts[0], "unmeasured from n2");
        assert!(probe(&result, "n2").unmeasured > 10 && probe(&result, "n3").unmeasured == 0);
        assert!(result.restored && result.duration_s < sound.duration_s + 6.0, "{}", result.duration_s);
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_lost_amid_the_others_failures_is_still_named() {
    let world = World::new();
    let runner = start(&world, "");
    runner.fault_has_lasted(seconds(0)).await;
    world.probes.set("n2", Stream::Dead);
    world.network.failing_nodes.lock().extend(["n1", "n3"]);
    sleep(seconds(3)).await;
    world.network.failing_nodes.lock().clear();
    let result = runner.result().await;
    assert_eq!((result.verdict, doubts(&result)), (Verdict::Fail, vec![DoubtId::Unmeasured]));
    assert_says(&result.doubts[0], "unmeasured from n2");
}

#[tokio::test(start_paused = true)]
async fn with_every_probe_lost_the_drill_stops() {
    let world = World::new();
    let runner = start(&world, "");
    runner.fault_has_lasted(seconds(0)).await;
    ["n1", "n2", "n3"].iter().for_each(|node| world.probes.set(node, Stream::Cut));
    let result = runner.result().await;
    assert_eq!((stop_cause(&result), result.restored, result.targets[0].failed), (Some(StopCause::Blind), true, 0));
}

#[tokio::test(start_paused = true)]
async fn a_lost_probe_holds_up_no_abort() {
    let world = World::new();
    let runner = start(&world, "steps: [cordon: {nodes: [n1]}, wait: 5m], abort: {gap: 2s}");
    runner.step_began(2).await;
    world.probes.set("n2", Stream::Cut);
    world.network.failing_nodes.lock().insert("n3");
    let began = Instant::now();
    runner.recorded(|record| matches!(record, Record::Undone { .. })).await;
    assert!(began.elapsed() < seconds(3), "{:?}", began.elapsed());
    assert_eq!(stop_cause(&runner.result().await), Some(StopCause::Gap));
}

#[tokio::test(start_paused = true)]
async fn what_a_probe_measured_while_it_was_cut_off_arrives_afterwards() {
    let world = World::new();
    let runner = start(&world, LONG_DRAIN);
    runner.fault_has_lasted(seconds(1)).await;
    world.probes.set("n2", Stream::Cut);
    sleep(seconds(2)).await;
    world.network.failing_nodes.lock().insert("n2");
    sleep(seconds(3)).await;
    world.network.failing_nodes.lock().clear();
    sleep(seconds(5)).await;
    world.probes.set("n2", Stream::Sound);
    let result = runner.result().await;
    let n2 = probe(&result, "n2");
    assert_eq!((result.verdict, n2.failed, n2.unmeasured), (Verdict::Fail, 30, 0));
    assert_eq!(count(&result, "The probe on n2 is heard again"), 1);
}

#[tokio::test(start_paused = true)]
async fn streams_that_keep_breaking_lose_nothing_and_count_nothing_twice() {
    let world = World::new();
    let runner = start(&world, "steps: [drain: {nodes: [n1]}, wait: 1m, wait: 5s]");
    let batches = Arc::new(Mutex::new(Vec::new()));
    let seen = batches.clone();
    runner.journal.on_record(move |record| {
        if let Record::Probe { place, news: ProbeNews::Requests(batch) } = record {
            seen.lock().push((*place, batch.first));
        }
    });
    runner.step_began(1).await;
    ["n1", "n2", "n3"].iter().for_each(|node| world.probes.set(node, Stream::Brittle));
    world.network.failing_nodes.lock().insert("n3");
    sleep(seconds(30)).await;
    world.network.failing_nodes.lock().clear();
    runner.step_began(3).await;
    ["n1", "n2", "n3"].iter().for_each(|node| world.probes.set(node, Stream::Sound));
    let result = runner.result().await;
    assert!(count(&result, "The probe on n3 fell silent") >= 3, "the streams did not break");
    let target = &result.targets[0];
    assert_eq!((target.failed, target.unmeasured), (300, 0));
    // The probes are told of the end with the next ping, and what they send until then is left out.
    assert!((0..=15).contains(&(world.network.sent.load(SeqCst) - target.sent)));
    // A slot keeps its first outcome, so a frame that came twice would show only in the latencies.
    let batches = batches.lock();
    assert_eq!(BTreeSet::from_iter(batches.iter()).len(), batches.len());
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_restarts_takes_up_its_slots_and_the_hole_is_a_doubt() {
    let world = World::new();
    let runner = start(&world, LONG_DRAIN);
    runner.fault_has_lasted(seconds(1)).await;
    world.probes.set("n2", Stream::Dead);
    sleep(seconds(3)).await;
    world.probes.set("n2", Stream::Sound);
    let result = runner.result().await;
    assert_eq!((result.verdict, doubts(&result)), (Verdict::Inconclusive, vec![DoubtId::Unmeasured]));
    let (n2, n3) = (probe(&result, "n2"), probe(&result, "n3"));
    assert!((30..40).contains(&n2.unmeasured) && (n2.sent + n2.unmeasured).abs_diff(n3.sent) <= 1, "{n2:?}");
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_the_fault_takes_down_is_no_doubt() {
    let world = World::new();
    let result = start(&world, &format!("{KILL}, objectives: {{max_gap: 5s}}")).result().await;
    assert_eq!((result.verdict, doubts(&result)), (Verdict::Pass, vec![]));
    assert_eq!(hurt(&result), ["n2", "n3"]);
    assert!(probe(&result, "n1").unmeasured > 10);
}

#[tokio::test(start_paused = true)]
async fn the_failures_of_a_probe_on_a_partitioned_node_are_no_users() {
    let world = World::new();
    let partition = "kill: {nodes: [n1], command: [set, cut], undo: [unset, cut], hold: 10s}";
    let runner = start(&world, &format!("steps: [{partition}]"));
    runner.fault_has_lasted(seconds(0)).await;
    world.probes.set("n1", Stream::Cut);
    world.network.failing_nodes.lock().insert("n1");
    sleep(seconds(10)).await;
    world.network.failing_nodes.lock().clear();
    world.probes.set("n1", Stream::Sound);
    let result = runner.result().await;
    assert_eq!((count(&result, "The probe on n1 is heard again"), result.targets[0].failed), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_death_that_takes_the_only_probe_does_not_pass() {
    let world = World::new();
    let alone = "probes: {node_selector: {kubernetes.io/hostname: n1}}";
    let result = start(&world, &format!("{alone}, {KILL}, objectives: {{max_gap: 5s}}")).result().await;
    assert_eq!((result.targets[0].probes.len(), result.verdict), (1, Verdict::Aborted));
}

#[tokio::test(start_paused = true)]
async fn the_probes_stop_sending_within_30_s_of_their_runners_death() {
    let world = World::new();
    let runner = start(&world, "steps: [wait: 10m]");
    runner.step_began(1).await;
    runner.kill();
    let mut sent = Vec::new();
    for wait in [20, 10, 60] {
        sleep(seconds(wait)).await;
        sent.push(world.network.sent.load(SeqCst));
    }
    assert!(sent[0] < sent[1] && sent[1] == sent[2], "{sent:?}");
}

#[tokio::test(start_paused = true)]
async fn a_probe_of_another_version_is_named_before_any_fault() {
    let world = World::new();
    world.probes.set("n3", Stream::Foreign);
    let Ending::NoPlan(why) = start(&world, "").ending().await else { panic!("it ran") };
    assert_says(&why, "cannot use the probe on n3: its image has the version gameday 9.9.9");
    assert_eq!(world.writes(), [""; 0]);
}
