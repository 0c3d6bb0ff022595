//! What a plan with a `covering` step comes to, for someone who has a few lines to decide by.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Plan, PlannedFault};
use crate::faults;
use crate::model::{Expected, Uncovered};
use crate::playbook::Playbook;

/// Of a turn, besides its pods' time and `settle`: reading the cluster, and the quiet after the uncordon.
const TURNAROUND: Duration = Duration::from_secs(3);

/// The gist of a plan.
#[derive(Debug, Default)]
pub struct Outlook {
    pub nodes: Vec<String>,
    /// They are cut off, and not drained.
    pub isolates: bool,
    pub duration: Duration,
    /// How many targets are sent requests, at what rate in all, and how many are only watched.
    pub probed: usize,
    pub rate: f64,
    pub watched: usize,
    /// The Services that are predicted to come to harm, each with the first such node.
    pub outages: BTreeMap<String, String>,
    pub stranded: BTreeMap<String, String>,
    /// The same for the budgets that are predicted to block a drain.
    pub blocking: BTreeMap<String, String>,
    pub bystanders: Vec<String>,
    pub scratch_pods: Vec<String>,
    /// By the target's name.
    pub uncovered: Vec<(String, Uncovered)>,
    pub abort_gap: Option<Duration>,
}

pub(super) fn of(playbook: &Playbook, plan: &Plan) -> Outlook {
    let (probed, watched): (Vec<_>, Vec<_>) = playbook.targets.iter().partition(|target| target.sends_requests());
    let uncovered = plan.steps.iter().flat_map(|step| &step.uncovered);
    let mut outlook = Outlook {
        duration: playbook.baseline.duration.saturating_add(playbook.recovery.settle),
        isolates: playbook.isolates(),
        probed: probed.len(),
        rate: probed.iter().fold(0.0, |sum, target| sum + target.rate),
        watched: watched.len(),
        uncovered: uncovered.map(|(target, why)| (plan.targets[*target].clone(), why.clone())).collect(),
        abort_gap: playbook.abort.gap,
        ..Outlook::default()
    };
    plan.faults.iter().for_each(|fault| outlook.add(fault, playbook));
    outlook
}

impl Outlook {
    fn add(&mut self, fault: &PlannedFault, playbook: &Playbook) {
        let (forecast, node) = (&fault.forecast, || fault.nodes.join(", "));
        self.nodes.extend_from_slice(&fault.nodes);
        let step = faults::all(playbook).nth(fault.step);
        let taking = step.map_or(forecast.duration, |step| step.time_for_turn(forecast, playbook));
        self.duration =
            [taking, playbook.recovery.settle, TURNAROUND].into_iter().fold(self.duration, Duration::saturating_add);
        for impact in &forecast.services {
            let harmed = match impact.expected {
                Expected::Outage => &mut self.outages,
                Expected::Stranded => &mut self.stranded,
                Expected::Unaffected | Expected::Drains | Expected::Blocked => continue,
            };
            harmed.entry(impact.service.clone()).or_insert_with(node);
        }
        for budget in forecast.budgets.iter().filter(|budget| budget.blocks) {
            self.blocking.entry(budget.budget.clone()).or_insert_with(node);
        }
        self.bystanders.extend_from_slice(&forecast.bystanders);
        self.scratch_pods.extend_from_slice(&forecast.scratch_pods);
    }
}
