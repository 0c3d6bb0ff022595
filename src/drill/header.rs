//! The first record of a run's journal.

use chrono::{DateTime, Utc};

use super::Prepared;
use crate::faults::{self, Fault};
use crate::journal::{AlertSetting, FORMAT, Header, Pace, Setting, StepInfo, TargetInfo};
use crate::model::Mode;
use crate::playbook::Selection;

/// The most pairs of a target and a fault for which a result has every one.
const MOST_PAIRS: usize = 2000;

pub fn header(
    prepared: &Prepared,
    started_at: DateTime<Utc>,
    mut targets: Vec<TargetInfo>,
    control: Option<Pace>,
) -> Header {
    let Prepared { plan, playbook, options, facts, redactor, .. } = prepared;
    let is_drawn =
        |selection: &Selection| matches!(selection, Selection::Matching(it) if it.random && it.seed.is_none());
    let draws = faults::all(playbook).filter_map(Fault::disrupted_nodes).any(is_drawn);
    let seed = draws.then_some(facts.circumstances.seed);
    let mut command = options.command.clone();
    if let (Some(seed), None) = (seed, options.seed) {
        command += &format!(" --seed {seed}");
    }
    for probe in targets.iter_mut().map(|target| &mut target.probe) {
        probe.url = redactor.scrub_written(&probe.url);
        probe.method = redactor.scrub_written(&probe.method);
        probe.expect = redactor.scrub_written(&probe.expect);
        if let Some(body) = probe.expectation.as_mut().and_then(|expectation| expectation.body_contains.as_mut()) {
            *body = redactor.scrub_written(body);
        }
    }
    let steps = plan.steps.iter().map(|step| StepInfo {
        kind: step.kind,
        nodes: step.nodes.clone(),
        subject: redactor.scrub_written(&step.subject),
    });
    let turns = plan.steps.iter().map(|step| step.turns().len()).sum::<usize>().saturating_mul(options.rounds as usize);
    Header {
        format: FORMAT,
        playbook: playbook.name.clone(),
        hypothesis: playbook.hypothesis.as_ref().map(|text| redactor.scrub_written(text)),
        started_at,
        setting: Setting {
            run: options.id.clone().unwrap_or_else(|| run_id(started_at)),
            operator: options.operator.clone(),
            context: facts.cluster.context.clone().or(options.checked_context.clone()).unwrap_or_default(),
            server: facts.cluster.server.clone(),
            cluster_uid: facts.cluster.uid.clone().unwrap_or_default(),
            kubernetes: facts.cluster.kubernetes.clone(),
            gameday: env!("CARGO_PKG_VERSION").to_owned(),
            in_cluster: facts.cluster.context.is_none(),
            seed,
            rounds: options.rounds,
            mode: playbook.mode(),
            sparse: targets.len().saturating_mul(turns) > MOST_PAIRS || playbook.mode() == Mode::Watch,
            with_fix: options.enclosing_run().is_some(),
            command,
        },
        recovery: playbook.recovery,
        targets,
        control,
        probes: plan.probes.iter().flat_map(|probes| probes.places.clone()).collect(),
        steps: steps.collect(),
        max_bystander_down: playbook.max_bystander_down,
        left_out: options.left_out.clone(),
        alerts: playbook.prometheus.as_ref().map(|prometheus| AlertSetting {
            matching: prometheus.matching.to_string(),
            max_time_to_alert: prometheus.max_time_to_alert,
        }),
    }
}

/// A new id for a run that starts at this time.
pub fn run_id(started_at: DateTime<Utc>) -> String {
    format!("{}-{:04x}", started_at.format("%Y%m%d-%H%M%S"), fastrand::u16(..))
}

/// Who holds the Lease, in words.
pub fn holder(header: &Header) -> String {
    let since = header.started_at.format("%Y-%m-%d %H:%M:%S UTC");
    format!("{}, run by {} since {since}", header.playbook, header.setting.operator)
}
