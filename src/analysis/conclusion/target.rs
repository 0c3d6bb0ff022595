//! One target's figures, its rulings, and what each fault shows of it.

use std::collections::BTreeMap;

use crate::analysis::breakdown::RecoveryPhases;
use crate::analysis::causes::connections::{self, StaleRouting};
use crate::analysis::causes::{Inquiry, Suspect, may_be_on_purpose};
use crate::analysis::convergence::{self, EndpointRecovery};
use crate::analysis::evidence::{self, Measured};
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::log::{FaultId, RunLog, TargetLog};
use crate::analysis::objectives::{self, Ruling};
use crate::analysis::obstacles::Obstacle;
use crate::analysis::places::routing::{self, NodeRouting};
use crate::analysis::places::{self, ProbeConclusion};
use crate::analysis::result::{Backends, Convergence, EndpointsByNode, Gap, WindowResult};
use crate::analysis::traffic::{Tally, TrafficSummary};
use crate::analysis::verdict::Trial;
use crate::analysis::window::FaultWindow;
use crate::analysis::{backends, understated, watched};
use crate::model::{Link, Objective, Time};

/// All that the analysis makes of one target.
#[derive(Debug)]
pub struct TargetConclusion {
    pub traffic: TrafficSummary,
    /// The number of ready endpoints from each time on.
    pub ready: Vec<(f64, usize)>,
    pub convergence: Vec<Convergence<Obstacle, RecoveryPhases>>,
    /// One for each fault, unless the run is sparse.
    pub windows: Vec<WindowResult>,
    pub backends: Option<Backends>,
    pub placement_after: EndpointsByNode,
    /// For each of its gaps, the workloads that made it.
    pub suspects: Vec<Vec<Suspect>>,
    pub stale_routing: Vec<StaleRouting>,
    pub probes: Vec<ProbeConclusion>,
}

/// A target's part of the conclusion and of the grounds.
pub(super) struct Drawn {
    pub conclusion: TargetConclusion,
    pub rulings: Vec<Ruling>,
    pub trials: Vec<(FaultId, Trial)>,
    pub is_missed_with_no_fault: bool,
}

/// For each gap, by its start: the fault that it belongs to, and what made it.
type Owners = BTreeMap<Time, (FaultId, Vec<Suspect>)>;

/// `window_ends` has the end of each fault's window. `complete` says that the run came to its end.
pub(super) fn draw(log: &RunLog, target: &TargetLog, window_ends: &[(FaultId, Time)], complete: bool) -> Drawn {
    let mut traffic = target.traffic.summary();
    let mut gaps = std::mem::take(&mut traffic.gaps);
    for gap in &mut gaps {
        places::locate(log, target, gap);
        gap.interference = evidence::coinciding(log, target, gap);
        gap.at_least = log.fault_ids().any(|id| understated::is_gap(FaultOnTarget::new(log, id, target), gap));
    }
    let conclusion = TargetConclusion {
        traffic,
        ready: target.endpoints.levels.iter().map(|level| (level.at.seconds(), level.ready)).collect(),
        convergence: Vec::new(),
        windows: Vec::new(),
        backends: backends::of(log, target),
        placement_after: target.endpoints.placement(),
        suspects: Vec::new(),
        stale_routing: Vec::new(),
        probes: Vec::new(),
    };
    let mut drawn = Drawn { conclusion, rulings: Vec::new(), trials: Vec::new(), is_missed_with_no_fault: false };
    let mut owners = match log.is_watch() {
        true => drawn.add_watched_faults(log, target, &gaps, complete),
        false => drawn.add_own_faults(log, target, &gaps, window_ends, complete),
    };
    for gap in &mut gaps {
        let (owner, suspects) = owners.remove(&start_of(gap)).unzip();
        gap.fault = owner.map(|id| id.0);
        gap.step = owner.map(|id| log.fault(id).step);
        drawn.conclusion.suspects.push(suspects.unwrap_or_default());
    }
    drawn.is_missed_with_no_fault = log.is_watch() && watched::gaps::miss_objectives(target, &gaps);
    let of_fault = |id| routing::of(FaultOnTarget::new(log, id, target)).into_iter().map(move |routing| (id, routing));
    let routing: Vec<(FaultId, NodeRouting)> = log.fault_ids().flat_map(of_fault).collect();
    drawn.conclusion.probes = places::conclusions(log, target, &gaps, &routing);
    drawn.conclusion.traffic.gaps = gaps;
    if !target.sends_requests() {
        drawn.conclusion.forget_slots();
    }
    drawn
}

fn start_of(gap: &Gap) -> Time {
    Time::from_seconds(gap.start_s)
}

impl Drawn {
    /// A drill's faults come in turn, so each gap belongs to the first that it counts against.
    fn add_own_faults(
        &mut self,
        log: &RunLog,
        target: &TargetLog,
        gaps: &[Gap],
        window_ends: &[(FaultId, Time)],
        complete: bool,
    ) -> Owners {
        let mut owners = Owners::new();
        for &(id, end) in window_ends {
            let on = FaultOnTarget::new(log, id, target);
            let window = FaultWindow::new(on, end, gaps);
            let mut inquiry = None;
            for gap in &window.gaps {
                let owner = || (id, inquiry.get_or_insert_with(|| Inquiry::new(on)).suspects(gap));
                owners.entry(start_of(gap)).or_insert_with(owner);
            }
            self.add_fault(on, window, &owners, complete);
        }
        owners
    }

    fn add_watched_faults(&mut self, log: &RunLog, target: &TargetLog, gaps: &[Gap], complete: bool) -> Owners {
        let (mut owners, mut counted) = (Owners::new(), BTreeMap::<FaultId, Vec<&Gap>>::new());
        for (gap, attribution) in gaps.iter().zip(watched::gaps::attribute(log, target, gaps)) {
            attribution.faults.iter().for_each(|id| counted.entry(*id).or_default().push(gap));
            owners.extend(attribution.faults.first().map(|owner| (start_of(gap), (*owner, attribution.suspects))));
        }
        for id in log.fault_ids() {
            let on = FaultOnTarget::new(log, id, target);
            let window = FaultWindow::of_own_gaps(on, on.span_end(), counted.remove(&id).unwrap_or_default());
            // A watch that ends in the middle of a recovery has not waited for it in vain.
            let is_cut_short = EndpointRecovery::of(on).is_some_and(|it| it.is_pending() && !it.watch_lost);
            self.add_fault(on, window, &owners, complete && !is_cut_short);
        }
        owners
    }

    fn add_fault(&mut self, on: FaultOnTarget, window: FaultWindow, owners: &Owners, complete: bool) {
        let suspects_of = |gap: &Gap| owners[&start_of(gap)].1.as_slice();
        let blamed: Vec<_> = window.gaps.iter().flat_map(|gap| suspects_of(gap)).map(|it| it.object.as_str()).collect();
        let mut rulings = objectives::on_requests(on, &window);
        let mut said_unready = false;
        if !window.gaps.is_empty() && window.gaps.iter().all(|gap| may_be_on_purpose(suspects_of(gap))) {
            for ruling in rulings.iter_mut().filter(|it| it.is_missed() && it.objective != Objective::MaxP99) {
                (ruling.met, said_unready) = (None, true);
            }
        }
        let recovery = EndpointRecovery::of(on);
        let convergence = recovery.and_then(|recovery| convergence::figures(on, &recovery, complete));
        let drawn = &mut self.conclusion;
        if let (Some(recovery), Some(convergence)) = (&recovery, &convergence) {
            rulings.extend(objectives::on_endpoints(on, recovery, convergence));
            let mut own_gaps = window.gaps.clone();
            let is_own = |it: &Suspect| it.link == Some(Link::Own) && !it.is_node();
            own_gaps.retain(|gap| suspects_of(gap).iter().all(is_own));
            drawn.stale_routing.extend(connections::of(on, recovery, &own_gaps));
            drawn.stale_routing.extend(connections::without_goaway(on));
        }
        let measured = Measured {
            on,
            window: &window,
            recovery: recovery.as_ref(),
            unconverged: convergence.as_ref().and_then(|convergence| convergence.reason),
            missed: rulings.iter().any(Ruling::is_missed),
            said_unready,
            blamed: &blamed,
        };
        let trial = evidence::trial(measured);
        let is_eventless = trial.test.is_none()
            && trial.judged.shown().is_some()
            && !trial.missed
            && window.gaps.is_empty()
            && on.affected() == 0;
        // The first is kept, to show that the target was measured at all.
        if on.log.header.setting.sparse && is_eventless && !drawn.windows.is_empty() {
            return;
        }
        self.trials.push((on.id, trial));
        self.rulings.extend(rulings);
        drawn.convergence.extend(convergence);
        drawn.windows.push(window.figures);
    }
}

impl TargetConclusion {
    /// Takes out the counts of a target whose slots were only time, lest they be read as requests.
    fn forget_slots(&mut self) {
        (self.traffic.rate, self.traffic.tally) = (0.0, Tally::default());
        for gap in &mut self.traffic.gaps {
            (gap.sent, gap.failed, gap.errors) = (0, 0, BTreeMap::new());
        }
        for window in &mut self.windows {
            (window.sent, window.failed, window.unmeasured) = (0, 0, 0);
        }
    }
}
